"""`difftest.record`: a corpus from the user's own model."""

import logging
import os
import re
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from difftest.core.errors import UsageError
from difftest.corpus import stored
from difftest.corpus.readers import text
from difftest.corpus.recorder import dynamic, subgraphs
from difftest.corpus.recorder.functions import watching_functions
from difftest.corpus.recorder.modes import watching_operators
from difftest.corpus.recorder.recording import Recording

_log = logging.getLogger(__name__)
# How many earlier recordings a new one is compared with. Dynamic dimensions carry over, so a few are enough.
COMPARED = 4


@contextmanager
def record(
    folder: str | os.PathLike[str],
    *,
    model: str | None = None,
    functions: Iterable[Callable[..., Any]] = (),
) -> Iterator[None]:
    """Records the operator calls made inside the block, forward and backward, for `--corpus FOLDER`.

        with difftest.record("mine"):
            model(x).sum().backward()

    Each block adds one file to the folder. It holds shapes, strides, dtypes, the other arguments and which call
    feeds which, and no tensor's values. Record a model again at other sizes, and the dimensions that differ are
    stored as dynamic. A block that raises stores nothing.

    `model` is the name that `--model` matches, by default the folder's. Calls of the plain Python
    `functions` are recorded too, as `module.qualname`.
    """
    home = Path(folder).expanduser().absolute()  # the block may change directory
    recording = Recording(model or home.resolve().name)
    _check_writable(home)
    named = [functions] if callable(functions) else functions
    with watching_functions(recording, named), watching_operators(recording.wiring, recording):
        yield
    if recording.left_out:
        reasons = ", ".join(f"{op} (takes {what})" for op, what in recording.left_out.items())
        warnings.warn(f"difftest.record left out calls that it cannot store: {reasons}", stacklevel=3)
    if recording.entries:
        _store(home, recording)
    else:
        warnings.warn(f"difftest.record saw no calls, and stored nothing in {home}", stacklevel=3)


def _check_writable(folder: Path) -> None:
    """Called before the model runs, so that a long run is not lost at its end."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise UsageError(f"cannot record into {folder}: {nearest} is a file. Name a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"cannot record into {folder}: {nearest} is not writable")


def _store(folder: Path, recording: Recording) -> None:
    # Every recording has a file of its own, so processes that record at once cannot lose each other's calls.
    folder.mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", recording.model)[:100]
    entries, changed = list(recording.entries.values()), []
    for path in sorted(folder.glob(f"model-{stem}.*.jsonl"))[-COMPARED:]:
        try:
            contents = stored.read(path, text.decode(path, text.contents(path)))
            earlier = contents.entries()
        except UsageError as error:  # damaged, or from a newer difftest
            _log.info("an earlier recording is left as it is: %s", error)
            continue
        if all(entry.counts.keys() == {recording.model} for entry in earlier) and dynamic.mark(earlier, entries):
            changed.append((path, earlier, contents.subgraphs))
    name = f"model-{stem}.{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:6]}.jsonl"
    for path, calls, graphs in [(folder / name, entries, subgraphs.cut(recording.model, recording.wiring)), *changed]:
        stored.write(path, calls, graphs)
