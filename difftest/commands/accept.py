"""`difftest accept`."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from difftest.commands.replay import find
from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.engine import store, stored
from difftest.report.overview import count


def accept(paths: Sequence[Path], known: Path, link: str, cause: str, console: Console) -> int:
    """Everything is read before anything is written, so that a mistake changes nothing."""
    if known.exists() and not known.is_dir():
        raise UsageError(f"{known} is a file; --known takes a folder")
    if (known / store.REPORT).exists():
        raise UsageError(f"{known} is a campaign's folder. Keep known findings in a folder of their own.")
    chosen: dict[Path, Finding] = {}
    refused: list[str] = []
    for path in map(find, paths):
        single = (path.is_file() and path.name != store.REPORT) or (path / stored.FILE).exists()
        for file in [path / stored.FILE if path.is_dir() else path] if single else _within(path):
            finding = stored.load(file)
            if finding.triggers is not None:
                chosen[file] = finding
            elif single:
                raise UsageError(_refusal(finding))
            else:
                refused.append(_refusal(finding))
    if refused and not chosen:
        raise UsageError(refused[0])
    said = {name: text for name, text in (("link", link), ("cause", cause)) if text}
    held = {file: stored.load(file) for file in (stored.files_in(known) if known.exists() else ())}
    try:
        for file, finding in chosen.items():
            console.print(Text(_keep(file, finding, known, said, held)), soft_wrap=True)
    except OSError as error:
        raise UsageError(f"cannot write to {known}: {error.strerror}") from error
    for line in refused:
        console.print(Text(line, "yellow"), soft_wrap=True)
    console.print(Text(f"{known} holds {count(len(held), 'known finding')}. Run with --known {known}"), soft_wrap=True)
    return 0


def _within(path: Path) -> list[Path]:
    folder = path.parent if path.is_file() else path
    files = stored.files_in(folder)
    if not files and not (folder / store.REPORT).exists():
        raise UsageError(f"{path} holds no finding. Give a campaign's folder, or DIR/findings/ID.")
    return files


def _refusal(finding: Finding) -> str:
    why = "it is flaky" if finding.flaky else "its campaign ended first; --resume with more --time tries again"
    return (
        f"{finding.id} cannot be accepted: its triggers are not learnt ({why}), "
        "so its failures could not be told from new ones."
    )


def _keep(file: Path, finding: Finding, known: Path, said: dict[str, str], held: dict[Path, Finding]) -> str:
    for there, other in held.items():
        if other.triggers == finding.triggers and other.resembles(finding.backend, finding.stem, finding.verdict):
            if not (changed := [name for name, text in said.items() if text != getattr(other, name)]):
                return f"already known: {other.id}"
            store.copy_finding(there, there.parent, **said)
            replaced = [f", in place of {old}" for name in changed if (old := getattr(other, name))]
            return f"{'linked' if 'link' in changed else 'described'} {other.id}" + "".join(replaced)
    # An id stands for the first case that failed, which two causes can share.
    names = itertools.chain([finding.id], (f"{finding.id}-{number}" for number in itertools.count(2)))
    name = next(name for name in names if not (known / name).exists())
    store.copy_finding(file, known / name, id=name, **said)
    held[known / name / stored.FILE] = stored.load(known / name)
    return f"accepted {name}"
