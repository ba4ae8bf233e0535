"""Short cuts for AOTInductor's builds of a batch. Findings are always confirmed without them."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from difftest.backends.inductor import batching

_log = logging.getLogger(__name__)
_WRAPPER = ".wrapper"


@contextlib.contextmanager
def short_cuts() -> Iterator[None]:
    from torch._inductor import config

    # The wrapper only calls the kernels, which keep their own flags.
    quick = {"fx_graph_cache": False, "aot_inductor.compile_wrapper_opt_level": "O0"}
    with config.patch(quick), _shared_interface(), batching.quick_indices():
        yield


@contextlib.contextmanager
def _shared_interface() -> Iterator[None]:
    """Every wrapper starts with the same C interface, which takes most of a small build. Here it is compiled once."""
    import torch
    from torch._inductor import codecache, codegen

    file = Path(codegen.__file__).parent / "aoti_runtime" / "interface.cpp"
    if not (file.is_file() and hasattr(codecache, "_worker_compile_cpp")):
        _log.info("each build compiles AOTInductor's whole runtime, since this torch has changed")
        yield
        return
    interface, usual = file.read_text().strip(), codecache.CppBuilder  # type: ignore[attr-defined]
    objects: dict[str, str] = {}  # the interface's object file, by that of the wrapper which was parted from it

    class Builder(usual):  # type: ignore[misc, valid-type]
        """Inductor's own, but it leaves the interface out of a wrapper and links it in again."""

        def __init__(self, name: str, sources: Any, BuildOption: Any, output_dir: str = "") -> None:
            compiled = ""
            if isinstance(sources, list):
                sources = [*sources, *(objects[source] for source in sources if source in objects)]
            elif name.endswith(_WRAPPER) and interface in (text := Path(sources).read_text()):
                head, _, rest = text.partition(interface)
                includes = "".join(re.findall(r"(?m)^#include <\w+>\n", interface))  # the standard library's
                compiled = compile_once(head + interface, BuildOption)
                sources = codecache.write(f"{head}{includes}{rest}", "cpp")[1]
            super().__init__(name, sources, BuildOption, output_dir)
            if compiled:
                objects[self.get_target_file_path()] = compiled

    def compile_once(text: str, options: Any) -> str:
        flags = usual("name", "source", options).get_command_line()
        key, path = codecache.write(text, "cpp", extra=f"{torch.__version__} {flags}")
        builder = usual(key, path, options, os.path.dirname(path))
        codecache._worker_compile_cpp(f"{path}.lock", [builder])
        return builder.get_target_file_path()

    with mock.patch.object(codecache, "CppBuilder", Builder):
        yield
