"""A kernel that Inductor has written, in the place of the autotuner that would time it and launch it on a GPU."""

import copy
from typing import Any

from torch._inductor.codecache import PyCodeCache
from torch._inductor.runtime.triton_heuristics import GridExpr

from difftest.backends.triton import frontend, launches
from difftest.backends.triton.interpreter import Kernel

# Smaller blocks make a small case cross the edges of programs and of loops, as a large one does with the usual blocks.
_SHRUNK_BY = (2, 8)
_MOST_STEPS = 512  # of a reduction's loop, and of programs along an axis that a grid keeps short


class Generated:
    """Inductor's wrapper calls `run`. The sizes of the first call choose one of the configurations."""

    def __init__(self, name: str, text: str, other_blocks: bool) -> None:
        with frontend.compiling():
            self._tuner = tuner = getattr(PyCodeCache.load(text), name)
        usual = list(tuner.configs)
        others = [self._shrunk(config, factor) for config in usual for factor in _SHRUNK_BY] if other_blocks else []
        self._configs = list({str(config): config for config in (*usual, *others)}.values())
        self._chosen: tuple[Any, Kernel, list[str]] | None = None
        # On a GPU this is where a kernel that Triton rejects would fail.
        meta, options = self._settings(usual[0])
        frontend.assemble(tuner.fn, meta["signature"], meta["constants"], meta["configs"][0], options)

    def _settings(self, config: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        meta = self._tuner._create_compile_meta(config)
        return meta, self._tuner._create_compile_options(config, meta)

    def _shrunk(self, config: Any, factor: int) -> Any:
        """A configuration that coordinate descent tuning could arrive at."""
        search, config = self._tuner.coordesc_tuner, copy.deepcopy(config)
        if self._tuner.heuristic_type.name not in ("POINTWISE", "REDUCTION", "PERSISTENT_REDUCTION"):
            return config
        for name in (name for name in search.tunable_fields if name.endswith("BLOCK") and name in config.kwargs):
            size, length = config.kwargs[name] // factor, self._tuner.size_hints[name.removesuffix("BLOCK").lower()]
            if not search.value_too_small(name, size) and (name == "XBLOCK" or length <= size * _MOST_STEPS):
                config.kwargs[name] = size
        return config

    def run(self, *arguments: Any, stream: None) -> None:
        tuner = self._tuner
        if self._chosen is None:
            config = frontend.by_sizes(self._configs, arguments)[0]
            meta, options = self._settings(config)
            kernel = frontend.kernel_of(tuner.fn, meta["signature"], meta["constants"], options)
            self._chosen = config, kernel, list(meta["constants"])
        config, kernel, constants = self._chosen
        names = [parameter.name for parameter in tuner.fn.params if parameter.name not in config.kwargs]
        given = dict(zip([*names, *tuner.inductor_meta.get("extra_launcher_args", ())], arguments, strict=True))
        grid = GridExpr.from_meta(tuner.inductor_meta, config).eval_slow(given | config.kwargs)
        launches.launch(kernel, grid, [(name, given[name]) for name in names if name not in constants])
