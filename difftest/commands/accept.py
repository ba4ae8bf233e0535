"""`difftest accept`: copies findings into a folder of known ones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from difftest.commands.replay import find
from difftest.core.errors import UsageError
from difftest.core.finding import Finding, unused_id
from difftest.engine.storage import finding_files, finding_format, report_file
from difftest.engine.storage.files import writing_to
from difftest.engine.triage.matching import same_record
from difftest.report.overview import count


def accept(paths: Sequence[Path], known: Path, standing: Mapping[str, str], console: Console) -> None:
    """Sets the fields of `standing` that are not empty. All is read first, so that a mistake changes nothing."""
    if known.exists() and not known.is_dir():
        raise UsageError(f"{known} is a file; --known takes a folder")
    if (known / report_file.FILE).exists():
        raise UsageError(f"{known} is a campaign's folder. Keep known findings in a folder of their own.")
    chosen: dict[Path, Finding] = {}
    refused: list[str] = []
    for path in map(find, paths):
        single = (path.is_file() and path.name != report_file.FILE) or (path / finding_format.FILE).exists()
        for file in [path] if single and path.is_file() else _within(path):
            finding = finding_files.load(file)
            if finding.analysis.triggers is not None:
                chosen[file] = finding
            elif single:
                raise UsageError(_refusal(finding))
            else:
                refused.append(_refusal(finding))
    if refused and not chosen:
        raise UsageError(refused[0])
    changes = {name: text for name, text in standing.items() if text}
    held = {file: finding_files.load(file) for file in (finding_files.files_in(known) if known.exists() else ())}
    with writing_to(known):
        for file, finding in chosen.items():
            console.print(Text(_keep(file, finding, known, changes, held)), soft_wrap=True)
    for line in refused:
        console.print(Text(line, "yellow"), soft_wrap=True)
    console.print(Text(f"{known} holds {count(len(held), 'known finding')}. Run with --known {known}"), soft_wrap=True)


def _within(path: Path) -> list[Path]:
    folder = path.parent if path.is_file() else path
    files = finding_files.files_in(folder)
    if not files and not (folder / report_file.FILE).exists():
        raise UsageError(f"{path} holds no finding. Give a campaign's folder, or DIR/findings/ID.")
    return files


def _refusal(finding: Finding) -> str:
    why = "it is flaky" if finding.analysis.flaky else "its campaign ended first; --resume with more --time tries again"
    return (
        f"{finding.id} cannot be accepted: its triggers are not learnt ({why}), "
        "so its failures could not be told from new ones."
    )


def _keep(file: Path, finding: Finding, known: Path, changes: dict[str, str], held: dict[Path, Finding]) -> str:
    """Copy a finding into `known`, or apply `changes` to its twin among those `held` there. Says what it did."""
    for there, other in held.items():
        if same_record(other, finding):
            if not (changed := [name for name, text in changes.items() if text != getattr(other.standing, name)]):
                return f"already known: {other.id}"
            finding_files.copy(there, there.parent, **changes)
            replaced = [f", in place of {old}" for name in changed if (old := getattr(other.standing, name))]
            return f"{'linked' if 'link' in changed else 'described'} {other.id}" + "".join(replaced)
    name = unused_id(finding.id, lambda name: (known / name).exists())
    finding_files.copy(file, known / name, id=name, **changes)
    held[known / name / finding_format.FILE] = finding_files.load(known / name)
    return f"accepted {name}"
