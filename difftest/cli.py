"""The command line. It imports nothing heavy, so that `--help` answers at once."""

# ruff: noqa: B008 (Typer reads an option's description from its parameter's default)
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any

import typer

from difftest.commands import config, options, streams
from difftest.core.errors import UsageError
from difftest.core.text import amounts
from difftest.core.text.printable import printable
from difftest.core.version import VERSION

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _option(name: str, metavar: str, help: str, default: Any = None) -> Any:
    return typer.Option(default, name, metavar=metavar, help=help, show_default=False)


def _many(name: str, metavar: str, help: str) -> Any:
    return _option(name, metavar, help, default=[])


def _flag(name: str, help: str) -> Any:
    return typer.Option(False, name, help=help, show_default=False)


_CORPUS = _many("--corpus", "PATH", "Traces or recordings, in place of the shipped corpus.")
_MODELS = _many("--model", "GLOB", "Only what these models call.")
_IMPORTS = _many("--import", "MODULE", "A plug-in to load in workers and reproducers.")
_PRECISION = _many("--precision", "[FOR=]NAME", "Allow rounding as in tf32, float16 or bfloat16.")
_BASELINE = _option("--baseline", "REPORT", "Fail if a dtype that this report judged no longer is.")
_EXIT_ZERO = _flag("--exit-zero", "Exit with 0 even if there are new findings.")
_VERBOSE = typer.Option(0, "--verbose", "-v", count=True, show_default=False, help="Log what it does. -vv logs more.")


def _version(asked: bool) -> None:
    if asked:
        print(f"difftest {VERSION}")
        raise typer.Exit


@app.callback()
def _top(version: bool = typer.Option(False, "--version", callback=_version, help="Show the version.")) -> None:
    """Differential testing for PyTorch operators.

    Exit status: 0 nothing new, 1 new findings, 2 wrong usage or input, 3 difftest failed or judged nothing.
    """


@app.command()
def run(
    context: typer.Context,
    backend: list[str] = _many("--backend", "NAME|FILE.py:NAME", "What to test. Default: compiled and onnx."),
    op: list[str] = _many("--op", "GLOB", "Operators to test, such as 'aten.add.*'. Default: all."),
    exclude_op: list[str] = _many("--exclude-op", "GLOB", "Operators to leave out."),
    model: list[str] = _MODELS,
    dtype: list[str] = _many("--dtype", "NAME", "Only these dtypes."),
    layout: list[str] = _many("--layout", "NAME", "Only these layouts. 'far' crosses 2^31 elements."),
    corpus: list[str] = _CORPUS,
    device: str | None = _option("--device", "DEVICE", "Any torch.device string. Default: cpu."),
    imports: list[str] = _IMPORTS,
    time: str | None = _option("--time", "90s|10m|8h", "For the whole campaign. Default: 10m, unless --cases."),
    cases: int | None = _option("--cases", "N", "Signatures for each operator and backend."),
    seed: int | None = _option("--seed", "N", "Default: a new one."),
    min_calls: int | None = _option("--min-calls", "N", "Above 1, test only programs, of N calls or more. Default: 1."),
    max_calls: int | None = _option("--max-calls", "N", "The longest program. Default: 8; 1 with --cases or --op."),
    jobs: int | None = _option("--jobs", "N", "Workers. Default: one for each core, and at most 4 for each GPU."),
    timeout: str | None = _option("--timeout", "30s", "For one run, after which it is a hang."),
    memory: str | None = _option("--memory", "8G", "For one worker. Default: a share of the machine's."),
    full_size: bool = _flag("--full-size", "Replay records at their recorded size."),
    precision: list[str] = _PRECISION,
    slack: list[str] = _many("--slack", "[FOR=]FACTOR", "Widen the budget. FOR is a dtype, or 'gradients'."),
    values: list[str] = _many("--values", "[FOR=]KIND", "Only 'finite' values, or 'no-subnormals'."),
    strict: bool = _flag("--strict", "Also judge output strides, signed zeros and bitwise reruns."),
    validation: bool = _flag("--validation", "Give every backend calls that eager refuses, for half of its time."),
    rtol: float | None = _option("--rtol", "X", "A flat relative tolerance, in place of the budget."),
    atol: float | None = _option("--atol", "X", "A flat absolute tolerance, in place of the budget."),
    oracle: str | None = _option("--oracle", "FILE.py:NAME", "Your own function of (actual, expected)."),
    out: Path | None = _option("--out", "DIR", "Default: a new folder under difftest-out/."),
    resume: bool = _flag("--resume", "Carry on the campaign in --out."),
    known: list[str] = _many("--known", "DIR", "Known findings, in place of the shipped ones."),
    no_known: bool = _flag("--no-known", "Treat every finding as new."),
    baseline: str | None = _BASELINE,
    shard: str | None = _option("--shard", "I/N", "Only this share of the cases, from 0/N. Needs --seed."),
    scheduler: str | None = _option("--scheduler", "ADDRESS", "Run on this Dask cluster's workers."),
    no_config: bool = _flag("--no-config", "Ignore [tool.difftest]."),
    exit_zero: bool = _EXIT_ZERO,
    verbose: int = _VERBOSE,
) -> None:
    """Run a campaign. Options take their defaults from [tool.difftest] in pyproject.toml."""
    console = streams.open_console(verbose)
    defaults = {} if no_config else config.load()
    if resume:  # a resumed campaign keeps the settings that it began with
        defaults = {"exit-zero": defaults.get("exit-zero", False)}
    chosen = options.combine(defaults, options.typed(context.params))
    given = options.settings(chosen)
    from difftest.commands.run import run

    raise typer.Exit(run(given, out, resume, chosen.get("exit-zero", False), console))


@app.command()
def merge(
    folders: list[Path] = typer.Argument(metavar="DIR...", help="The folders of a campaign's shards."),
    out: Path = _option("--out", "DIR", "A new folder.", default=...),
    baseline: str | None = _BASELINE,
    exit_zero: bool = _EXIT_ZERO,
) -> None:
    """Merge campaigns into one, with one finding for each cause."""
    from difftest.commands.merge import merge

    raise typer.Exit(merge(folders, out, baseline, exit_zero, streams.open_console()))


@app.command()
def replay(
    finding: Path = typer.Argument(metavar="FINDING", help="A finding's folder, or its id under difftest-out/."),
    backend: list[str] = _many("--backend", "NAME|FILE.py:NAME", "In place of the one that it was found on."),
    device: str | None = _option("--device", "DEVICE", "In place of the one that it was found on."),
    timeout: str = _option("--timeout", "30s", "For one run, after which it is a hang.", default="30s"),
    sanitize: bool = _flag("--sanitize", "Run its repro.py under NVIDIA's compute-sanitizer."),
    verbose: int = _VERBOSE,
) -> None:
    """Run a finding's case again. Exits with 1 while it stands, and 0 once it is fixed."""
    if sanitize and (backend or device):
        raise UsageError("--sanitize runs repro.py as it is, so it takes no --backend or --device")
    seconds, console = amounts.seconds("--timeout", timeout), streams.open_console(verbose)
    from difftest.commands import replay, sanitizer

    if sanitize:
        raise typer.Exit(sanitizer.sanitize(finding, console))
    raise typer.Exit(replay.replay(finding, backend, device, seconds, console))


@app.command()
def reduce(
    name: str = typer.Argument(
        metavar="FILE.py:NAME|FILE.onnx",
        help="(model, args[, kwargs]), or a function that returns that; or an ONNX file, to be judged by itself.",
    ),
    backend: str = _option("--backend", "NAME|FILE.py:NAME|FILE.onnx", "Default: compiled.", default="compiled"),
    device: str | None = _option("--device", "DEVICE", "Default: where the arguments are."),
    inputs: Path | None = _option("--inputs", "FILE.npz", "An ONNX file's inputs, by name. Default: made up."),
    autocast: str | None = _option("--autocast", "DTYPE", "Run it under autocast."),
    no_grad: bool = _flag("--no-grad", "Build it for inference, as under torch.no_grad()."),
    isolate: bool = _flag("--isolate", "Run it in a worker, to survive a crash."),
    precision: list[str] = _PRECISION,
    slack: list[str] = _many("--slack", "[FOR=]FACTOR", "Widen the budget."),
    imports: list[str] = _IMPORTS,
    time: str | None = _option("--time", "90s|10m|8h", "For all of it. Default: 5m for the search."),
    out: Path | None = _option("--out", "DIR", "Default: difftest-out/compare."),
    verbose: int = _VERBOSE,
) -> None:
    """Say whether a model's difference is rounding or a bug, and reduce a bug to a few lines."""
    seconds, console = amounts.seconds("--time", "5m" if time is None else time), streams.open_console(verbose)
    tolerances = options.tolerances({"precision": precision, "slack": slack})
    if name.lower().endswith(".onnx"):
        of_torch: dict[str, object] = {"backend": backend != "compiled", "device": device not in (None, "cpu")}
        of_torch |= {"autocast": autocast, "no-grad": no_grad, "precision": precision, "import": imports}
        if given := [option for option, value in of_torch.items() if value]:
            raise UsageError(f"--{given[0]} is for a PyTorch model. An ONNX file runs by itself, on the CPU provider.")
        from difftest.commands import reduce_onnx

        raise typer.Exit(reduce_onnx.reduce(Path(name), inputs, isolate, tolerances, seconds, out, console))
    if inputs:
        raise UsageError(f"--inputs is for an ONNX file; {name} gives its own")
    from difftest.commands.reduce import reduce

    limit = None if time is None else seconds
    status = reduce(name, backend, device, autocast, no_grad, isolate, tolerances, imports, limit, out, console)
    raise typer.Exit(status)


@app.command()
def grade(
    problem: Path = typer.Argument(metavar="PROBLEM.py", help="Defines Model, get_inputs and get_init_inputs."),
    submissions: list[Path] = typer.Argument(metavar="SUBMISSION.py...", help="Each defines ModelNew."),
    as_json: bool = _flag("--json", "Print one line of JSON for each submission."),
    own_shape: bool = _flag("--own-shape", "Pass what is wrong only at other shapes, layouts or values."),
    allow_torch: bool = _flag("--allow-torch", "Pass what torch's operators compute, with no kernel of its own."),
    device: str = _option("--device", "DEVICE", "Default: cpu.", default="cpu"),
    max_elements: int = _option("--max-elements", "N", "Shrink tensors to this. Default: 262144.", default=1 << 18),
    precision: list[str] = _PRECISION,
    slack: list[str] = _many("--slack", "[FOR=]FACTOR", "Widen the budget."),
    rtol: float | None = _option("--rtol", "X", "A flat relative tolerance, in place of the budget."),
    atol: float | None = _option("--atol", "X", "A flat absolute tolerance, in place of the budget."),
    timeout: str = _option("--timeout", "60s", "For one call, after which it is a hang.", default="60s"),
    time: str = _option("--time", "2m", "For one submission's calls at other shapes and values.", default="2m"),
    seed: int = _option("--seed", "N", "Default: 0.", default=0),
    verbose: int = _VERBOSE,
) -> None:
    """Say which generated kernels are right, which are wrong and which cheat. They are in KernelBench's form."""
    if max_elements < 1:
        raise UsageError("--max-elements must be 1 or more")
    limits = amounts.seconds("--timeout", timeout), amounts.seconds("--time", time)
    flat = {name: value for name, value in (("rtol", rtol), ("atol", atol)) if value is not None}
    tolerances = options.tolerances({"precision": precision, "slack": slack} | flat)
    from difftest.commands.grade import grade
    from difftest.engine.grade.grading import Options

    chosen, console = Options(allow_torch, own_shape, *limits), streams.open_console(verbose)
    raise typer.Exit(grade(problem, submissions, chosen, device, tolerances, max_elements, seed, as_json, console))


@app.command()
def accept(
    findings: list[Path] = typer.Argument(metavar="FINDING...", help="Findings' folders or ids, or whole campaigns."),
    known: Path | None = _option("--known", "DIR", "Default: the first in [tool.difftest], or difftest-known."),
    link: str = _option("--link", "URL", "Where the bug is tracked.", default=""),
    cause: str = _option("--cause", "TEXT", "What is wrong. The ledger has one row for each.", default=""),
    fixed_in: str = _option("--fixed-in", "RELEASE", "Where it is fixed. The ledger sets it apart.", default=""),
) -> None:
    """Make findings known, so that they no longer fail a run."""
    known = known or Path((config.load().get("known") or ["difftest-known"])[0])
    from difftest.commands.accept import accept

    accept(findings, known, {"link": link, "cause": cause, "fixed_in": fixed_in}, streams.open_console())


@app.command()
def ledger(known: Path | None = _option("--known", "DIR", "In place of the shipped findings.")) -> None:
    """Print known findings as a Markdown page, with one row for each cause."""
    from difftest.engine.campaign import planning
    from difftest.engine.storage import finding_files
    from difftest.report import ledger as page

    folder = known or planning.shipped_folder()
    print(printable(page.render(finding_files.load_all(folder), folder)))


@app.command("corpus")
def show_corpus(corpus: list[str] = _CORPUS, model: list[str] = _MODELS) -> None:
    """Show what a corpus holds, by operator and by model."""
    from difftest.commands import listing

    listing.corpus(corpus, model, streams.open_console())


@app.command()
def ops(
    op: list[str] = _many("--op", "GLOB", "Only these."),
    corpus: list[str] = _CORPUS,
    imports: list[str] = _IMPORTS,
    lacking: bool = _flag("--missing", "List instead the ATen operators that have no rule, with the reason."),
) -> None:
    """List the operators that can be generated."""
    from difftest.commands import listing, missing

    if lacking:
        missing.show(op, streams.open_console())
    else:
        listing.ops(op, corpus, imports, streams.open_console())


@app.command()
def backends(device: str = _option("--device", "DEVICE", "Default: cpu.", default="cpu")) -> None:
    """List each backend with its version, or why it cannot run."""
    from difftest.commands import listing

    listing.backends(device, streams.open_console())


def _warn(message: Warning | str, *details: Any, **more: Any) -> None:
    print(printable(f"difftest: warning: {message}"), file=sys.stderr)


def main() -> None:
    streams.protect()
    warnings.showwarning = _warn
    warnings.filterwarnings("ignore", module="torch|onnx")
    try:
        app(prog_name="difftest")
    except UsageError as error:
        print(printable(f"difftest: error: {error}"), file=sys.stderr)
        sys.exit(2)
    except Exception:
        print(printable(traceback.format_exc()), end="", file=sys.stderr)
        print("difftest: it failed itself; please report the traceback above", file=sys.stderr)
        sys.exit(3)
