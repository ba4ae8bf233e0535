"""The command line. It imports nothing heavy, so that `--help` answers at once."""

import sys
import traceback
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from difftest.commands import config, options
from difftest.core import amounts
from difftest.core.errors import UsageError
from difftest.core.version import VERSION

if TYPE_CHECKING:
    from rich.console import Console

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
Many = list[str] | None
Corpus = Annotated[
    Many,
    typer.Option("--corpus", metavar="PATH", help="Traces or recordings, in place of the shipped corpus."),
]
Models = Annotated[Many, typer.Option("--model", metavar="GLOB", help="Only what these models call.")]
Imports = Annotated[
    Many, typer.Option("--import", metavar="MODULE", help="A plug-in to load in workers and reproducers.")
]


def _option(name: str, metavar: str | None, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


Baseline = Annotated[
    str | None, _option("--baseline", "REPORT", "Fail if a dtype that this report judged no longer is.")
]
Precision = Annotated[Many, _option("--precision", "[FOR=]NAME", "Allow rounding as in tf32, float16 or bfloat16.")]
ExitZero = Annotated[bool, _option("--exit-zero", None, "Exit with 0 even if there are new findings.")]


def _version(asked: bool) -> None:
    if asked:
        print(f"difftest {VERSION}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Differential testing for PyTorch operators.

    Exit status: 0 nothing new, 1 new findings, 2 wrong usage or input, 3 difftest failed or judged nothing.
    """


@app.command()
def run(
    context: typer.Context,
    backend: Annotated[
        Many, _option("--backend", "NAME|FILE.py:NAME", "What to test. Default: compiled and onnx.")
    ] = None,
    op: Annotated[Many, _option("--op", "GLOB", "Operators to test, such as 'aten.add.*'. Default: all.")] = None,
    exclude_op: Annotated[Many, _option("--exclude-op", "GLOB", "Operators to leave out.")] = None,
    model: Models = None,
    dtype: Annotated[Many, _option("--dtype", "NAME", "Only these dtypes.")] = None,
    layout: Annotated[Many, _option("--layout", "NAME", "Only these layouts. 'far' crosses 2^31 elements.")] = None,
    corpus: Corpus = None,
    device: Annotated[str | None, _option("--device", "DEVICE", "Any torch.device string. Default: cpu.")] = None,
    imports: Imports = None,
    time: Annotated[
        str | None, _option("--time", "90s|10m|8h", "For the whole campaign. Default: 10m, unless --cases.")
    ] = None,
    cases: Annotated[int | None, _option("--cases", "N", "Signatures for each operator and backend.")] = None,
    seed: Annotated[int | None, _option("--seed", "N", "Default: a new one.")] = None,
    min_calls: Annotated[
        int | None, _option("--min-calls", "N", "Above 1, test only programs, of N calls or more. Default: 1.")
    ] = None,
    max_calls: Annotated[
        int | None, _option("--max-calls", "N", "Also test programs of up to N calls. Default: 1.")
    ] = None,
    jobs: Annotated[int | None, _option("--jobs", "N", "Workers. Default: one for each core.")] = None,
    timeout: Annotated[str | None, _option("--timeout", "30s", "For one run, after which it is a hang.")] = None,
    memory: Annotated[
        str | None, _option("--memory", "8G", "For one worker. Default: a share of the machine's.")
    ] = None,
    full_size: Annotated[bool, _option("--full-size", None, "Replay records at their recorded size.")] = False,
    precision: Precision = None,
    slack: Annotated[
        Many, _option("--slack", "[FOR=]FACTOR", "Widen the budget. FOR is a dtype, or 'gradients'.")
    ] = None,
    values: Annotated[Many, _option("--values", "[FOR=]KIND", "Only 'finite' values, or 'no-subnormals'.")] = None,
    strict: Annotated[
        bool, _option("--strict", None, "Also judge output strides, signed zeros and bitwise reruns.")
    ] = False,
    rtol: Annotated[float | None, _option("--rtol", "X", "A flat relative tolerance, in place of the budget.")] = None,
    atol: Annotated[float | None, _option("--atol", "X", "A flat absolute tolerance, in place of the budget.")] = None,
    oracle: Annotated[
        str | None, _option("--oracle", "FILE.py:NAME", "Your own function of (actual, expected).")
    ] = None,
    out: Annotated[Path | None, _option("--out", "DIR", "Default: a new folder under difftest-out/.")] = None,
    resume: Annotated[bool, _option("--resume", None, "Carry on the campaign in --out.")] = False,
    known: Annotated[Many, _option("--known", "DIR", "Known findings, in place of the shipped ones.")] = None,
    no_known: Annotated[bool, _option("--no-known", None, "Treat every finding as new.")] = False,
    baseline: Baseline = None,
    shard: Annotated[
        str | None, _option("--shard", "I/N", "Only this share of the cases, from 0/N. Needs --seed.")
    ] = None,
    scheduler: Annotated[str | None, _option("--scheduler", "ADDRESS", "Run on this Dask cluster's workers.")] = None,
    no_config: Annotated[bool, _option("--no-config", None, "Ignore [tool.difftest].")] = False,
    exit_zero: ExitZero = False,
) -> None:
    """Run a campaign. Options take their defaults from [tool.difftest] in pyproject.toml."""
    named = {name.replace("_", "-"): value for name, value in context.params.items()} | {"import": imports}
    typed = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in named.items()
        if name in options.KINDS and value is not False and value not in (None, (), [])
    }
    defaults = {} if no_config else config.load()
    if resume:  # it keeps the settings that it began with
        defaults = {"exit-zero": defaults.get("exit-zero", False)}
    chosen = options.combine(defaults, typed)
    given = options.settings(chosen)
    from difftest.commands import run as command

    _exit(command.run(given, out, resume, chosen.get("exit-zero", False), _console()))


@app.command()
def merge(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The folders of a campaign's shards.")],
    out: Annotated[Path, _option("--out", "DIR", "A new folder.")],
    baseline: Baseline = None,
    exit_zero: ExitZero = False,
) -> None:
    """Merge campaigns into one, with one finding for each cause."""
    from difftest.commands import merge as command

    _exit(command.merge(folders, out, Path(baseline) if baseline else None, exit_zero, _console()))


@app.command()
def replay(
    finding: Annotated[
        Path, typer.Argument(metavar="FINDING", help="A finding's folder, or its id under difftest-out/.")
    ],
    backend: Annotated[
        Many, _option("--backend", "NAME|FILE.py:NAME", "In place of the one that it was found on.")
    ] = None,
    device: Annotated[str | None, _option("--device", "DEVICE", "In place of the one that it was found on.")] = None,
    timeout: Annotated[str, _option("--timeout", "30s", "For one run, after which it is a hang.")] = "30s",
    sanitize: Annotated[
        bool, _option("--sanitize", None, "Run its repro.py under NVIDIA's compute-sanitizer.")
    ] = False,
) -> None:
    """Run a finding's case again. Exits with 1 while it stands, and 0 once it is fixed."""
    if sanitize:
        if backend or device:
            raise UsageError("--sanitize runs repro.py as it is, so it takes no --backend or --device")
        from difftest.commands import sanitizer

        _exit(sanitizer.sanitize(finding, _console()))
    seconds = amounts.seconds("--timeout", timeout)
    from difftest.commands import replay as command

    _exit(command.replay(finding, backend or [], device, seconds, _console()))


@app.command()
def reduce(
    name: Annotated[
        str,
        typer.Argument(metavar="FILE.py:NAME", help="(model, args[, kwargs]), or a function that returns that."),
    ],
    backend: Annotated[str, _option("--backend", "NAME|FILE.py:NAME|FILE.onnx", "Default: compiled.")] = "compiled",
    device: Annotated[str | None, _option("--device", "DEVICE", "Default: where the arguments are.")] = None,
    autocast: Annotated[str | None, _option("--autocast", "DTYPE", "Run it under autocast.")] = None,
    no_grad: Annotated[bool, _option("--no-grad", None, "Build it for inference, as under torch.no_grad().")] = False,
    isolate: Annotated[bool, _option("--isolate", None, "Run it in a worker, to survive a crash.")] = False,
    precision: Precision = None,
    slack: Annotated[Many, _option("--slack", "[FOR=]FACTOR", "Widen the budget.")] = None,
    imports: Imports = None,
    time: Annotated[str, _option("--time", "90s|10m|8h", "For the search. Default: 5m.")] = "5m",
    out: Annotated[Path | None, _option("--out", "DIR", "Default: difftest-out/compare.")] = None,
) -> None:
    """Say whether a model's difference is rounding or a bug, and reduce a bug to a few lines."""
    seconds = amounts.seconds("--time", time)
    leeway = options.settings({"precision": precision or [], "slack": slack or []}).get("leeway", {})
    from difftest.commands import reduce as command

    how = (device, autocast, no_grad, isolate, leeway, imports or [], seconds, out)
    _exit(command.reduce(name, backend, *how, _console()))


@app.command()
def accept(
    findings: Annotated[
        list[Path], typer.Argument(metavar="FINDING...", help="Findings' folders or ids, or whole campaigns.")
    ],
    known: Annotated[
        Path | None, _option("--known", "DIR", "Default: the first in [tool.difftest], or difftest-known.")
    ] = None,
    link: Annotated[str, _option("--link", "URL", "Where the bug is tracked.")] = "",
    cause: Annotated[str, _option("--cause", "TEXT", "What is wrong. The ledger has one row for each.")] = "",
) -> None:
    """Make findings known, so that they no longer fail a run."""
    known = known or Path((config.load().get("known") or ["difftest-known"])[0])
    from difftest.commands import accept as command

    _exit(command.accept(findings, known, link, cause, _console()))


@app.command()
def ledger(
    known: Annotated[Path | None, _option("--known", "DIR", "In place of the shipped findings.")] = None,
) -> None:
    """Print known findings as a Markdown page, with one row for each cause."""
    from difftest.engine import settings, stored
    from difftest.report import ledger as page

    folder = known or settings.shipped_folder()
    print(page.render(stored.load_all(folder), folder))


@app.command("corpus")
def show_corpus(corpus: Corpus = None, model: Models = None) -> None:
    """Show what a corpus holds, by operator and by model."""
    from difftest.commands import listing

    listing.corpus(corpus or [], model or [], _console())


@app.command()
def ops(
    op: Annotated[Many, _option("--op", "GLOB", "Only these.")] = None,
    corpus: Corpus = None,
    imports: Imports = None,
) -> None:
    """List the operators that can be generated."""
    from difftest.commands import listing

    listing.ops(op or [], corpus or [], imports or [], _console())


@app.command()
def backends(device: Annotated[str, _option("--device", "DEVICE", "Default: cpu.")] = "cpu") -> None:
    """List each backend with its version, or why it cannot run."""
    from difftest.commands import listing

    listing.backends(device, _console())


def _console() -> "Console":
    from rich.console import Console

    return Console(highlight=False, width=None if sys.stdout.isatty() else 160)


def _exit(status: int) -> None:
    raise typer.Exit(status)


def _warn(message: Warning | str, *details: Any, **more: Any) -> None:
    print(f"difftest: warning: {message}", file=sys.stderr)


def main() -> None:
    warnings.showwarning = _warn
    warnings.filterwarnings("ignore", module="torch|onnx")
    try:
        app(prog_name="difftest")
    except UsageError as error:
        print(f"difftest: error: {error}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        traceback.print_exc()
        print("difftest: it failed itself; please report the traceback above", file=sys.stderr)
        sys.exit(3)
