"""The commands and their options. Each imports its work late, so that --help needs no torch."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from plugins import DEFAULT_MODEL
from processing.errors import VlscoreError

from ..contract.fields import RequestFields
from ..contract.settings import load_settings
from .export import export
from .flags import request_flags
from .review import review

if TYPE_CHECKING:
    from ..client.base import Client

app = typer.Typer(
    help="Run vision-language models on CPU, here or on Azure ML.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Files = Annotated[list[Path] | None, Argument(exists=True, dir_okay=False, show_default=False)]
Model = Annotated[str | None, Option(help="A folder or a hub name, in place of VLSCORE_MODEL.")]
Adapter = Annotated[Path | None, Option(help="A LoRA folder, in place of VLSCORE_ADAPTER.")]
RequestFile = Annotated[Path | None, Option(help="A scoring request with no file in it.")]
Endpoint = Annotated[
    str | None,
    Option(metavar="URL", help="Use a running service, with the key in VLSCORE_KEY, and no model."),
]
Parallel = Annotated[
    int | None,
    Option(min=1, max=500, help="Requests at once.", show_default="8, or 4 with --endpoint"),
]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from .. import __version__

        print(f"vlscore {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """The options that come before a command."""


def _client(
    endpoint: str | None, model: str | None, adapter: Path | None, parallel: int | None = None
) -> "Client":
    settings = load_settings(model=model, adapter=adapter)
    if endpoint is None:
        from ..client.local import Local

        return Local(settings, parallel)
    if model or adapter:
        raise typer.BadParameter("An --endpoint has its own model. Drop --model and --adapter.")
    from ..client.remote import Remote

    return Remote(settings, endpoint, parallel)


@app.command()
@request_flags("ask")
def ask(
    fields: dict[str, Any],
    files: Files = None,
    model: Model = None,
    adapter: Adapter = None,
    endpoint: Endpoint = None,
    draw: Annotated[
        Path | None, Option(dir_okay=False, help="Save a picture of the boxes, or of the sources.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the whole reply.")] = False,
) -> None:
    """Ask about pictures, documents or a clip. The answer streams."""
    if draw and not (files and (fields["locate"] or fields["schema"] or fields["preset"])):
        raise typer.BadParameter("--draw needs a file, and --locate, --schema or --preset")
    if draw and draw.resolve() in map(Path.resolve, files or ()):
        raise typer.BadParameter("--draw would overwrite the file that is asked about")
    from .ask import run

    run(files or [], fields, _client(endpoint, model, adapter), draw, as_json)


@app.command()
def serve(model: Model = None, adapter: Adapter = None, port: int = 5001) -> None:
    """Start Azure's inference server on 127.0.0.1."""
    from .serve import run

    run(load_settings(model=model, adapter=adapter), port)


@app.command()
def ui(
    model: Model = None,
    adapter: Adapter = None,
    endpoint: Endpoint = None,
    port: Annotated[int, Option(min=1)] = 7860,
) -> None:
    """Start a playground for the browser on 127.0.0.1."""
    from .ui import run

    run(_client(endpoint, model, adapter), port)


@app.command()
def download(
    name: Annotated[str | None, Argument(help=f"A hub name. [default: {DEFAULT_MODEL}]")] = None,
    model: Annotated[str | None, Option(help="The same as NAME.")] = None,
    out: Annotated[Path, Option(help="The folder that deployment.yml registers.")] = Path("model"),
    revision: str | None = None,
) -> None:
    """Download a model and the OCR weights into the folder that deployment.yml registers."""
    from ..service import model_files, ocr_files

    settings = load_settings(revision=revision)
    if settings.model and not (name or model):
        print("VLSCORE_MODEL is not what is deployed. Give NAME to fetch another.", file=sys.stderr)
    name = name or model or DEFAULT_MODEL
    folder = out / name.rpartition("/")[2]
    model_files.download(name, settings.revision, folder, settings.trust_remote_code)
    print(f"{name} is in {folder}")
    if ocr_files.wants_ocr(settings):
        print(ocr_files.provide_ocr(out))
    if len(list(out.glob("*/config.json"))) > 1:
        print(
            f"{out} now holds several models. Remove the others before you deploy.", file=sys.stderr
        )


@app.command()
@request_flags("check")
def check(
    fields: dict[str, Any],
    files: Files = None,
    model: Model = None,
    adapter: Adapter = None,
    deployment: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="[default: deployment.yml, if here]")
    ] = None,
    tokens: Annotated[int, Option(min=1, help="How many to compare on each file.")] = 64,
    max_kl: Annotated[float, Option(help="The most drift that passes.")] = 0.01,
    reference: Annotated[
        bool, Option(help="Compare with float32, which takes 4x the memory.")
    ] = True,
    precision: Annotated[
        str | None, Option(help="int4, int8 or w8a16, in place of VLSCORE_PRECISION.")
    ] = None,
) -> None:
    """Compare a precision with float32 on your model and files, and check the deployment's fit."""
    from .check import Trial, run

    trial = Trial(files or [], fields.pop("prompt"), tokens)
    given = {"model": model, "adapter": adapter, "precision": precision} | fields
    if not run(trial, given, deployment, max_kl if reference else None):
        raise typer.Exit(1)


@app.command()
@request_flags("batch")
def batch(
    fields: dict[str, Any],
    folder: Annotated[Path, Argument(exists=True, file_okay=False)],
    request: RequestFile = None,
    out: Annotated[Path, Option(dir_okay=False)] = Path("results.jsonl"),
    model: Model = None,
    adapter: Adapter = None,
    endpoint: Endpoint = None,
    parallel: Parallel = None,
) -> None:
    """Ask one request of every file in a folder. Run it again to resume."""
    from .batch import run

    run(folder, request, out, fields, _client(endpoint, model, adapter, parallel))


@app.command()
@request_flags("convert")
def convert(
    fields: dict[str, Any],
    sources: Annotated[list[Path], Argument(exists=True, help="PDFs, pictures, or folders.")],
    out: Annotated[Path, Option(file_okay=False, help="The folder for NAME.md of each document.")],
    to: Annotated[
        Literal["markdown", "text", "chunks"],
        Option(help="text writes NAME.txt, and chunks NAME.jsonl for a search index."),
    ] = "markdown",
    page_marks: Annotated[
        bool, Option("--page-marks", help="Put a comment at each page's start.")
    ] = False,
    max_characters: Annotated[
        int | None, Option(min=100, help="The most in a chunk.", show_default="2000")
    ] = None,
    request: RequestFile = None,
    model: Model = None,
    adapter: Adapter = None,
    endpoint: Endpoint = None,
    parallel: Parallel = None,
) -> None:
    """Turn documents of any length into Markdown. Run it again to resume."""
    if page_marks and to == "chunks":
        raise typer.BadParameter("Each chunk has its `pages` already. Drop --page-marks.")
    if max_characters and to != "chunks":
        raise typer.BadParameter("--max-characters needs --to chunks.")
    from ..batch.output_format import OutputFormat
    from .convert import run

    output = OutputFormat(to, page_marks, max_characters)
    if not run(sources, request, out, fields, _client(endpoint, model, adapter, parallel), output):
        raise typer.Exit(1)


@app.command("eval")
@request_flags("eval")
def evaluate(
    fields: dict[str, Any],
    sources: Annotated[
        list[Path], Argument(exists=True, help="Results files, or one folder to run first.")
    ],
    truth: Annotated[
        Path | None,
        Option(
            exists=True,
            dir_okay=False,
            help="CSV or XLSX: a `file` column, and the fields.",
            show_default="what `vlscore review` approved",
        ),
    ] = None,
    request: RequestFile = None,
    out: Annotated[
        Path | None, Option(dir_okay=False, help="Keep a folder's results here, and resume them.")
    ] = None,
    report: Annotated[Path | None, Option(dir_okay=False, help="Write an HTML page.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    model: Model = None,
    adapter: Adapter = None,
    endpoint: Endpoint = None,
    parallel: Parallel = None,
) -> None:
    """Score results against known values, and show what each confidence threshold catches."""
    from ..evaluation.approved import approved_truth
    from ..evaluation.scores import evaluate
    from ..evaluation.truth import read_truth
    from .evaluate import read_runs, show

    inputs = [path.resolve() for path in (*sources, truth, request, out) if path]
    if report and report.resolve() in inputs:
        raise typer.BadParameter("--report would overwrite another of the command's files")
    if not truth and any(map(Path.is_dir, sources)):
        raise typer.BadParameter("A folder needs --truth.")
    known = read_truth(truth) if truth else approved_truth(sources)
    of_the_request = [value for name, value in fields.items() if name != "locale"]
    for_a_folder = out, model, adapter, endpoint, parallel, *of_the_request
    if len(sources) == 1 and sources[0].is_dir():
        from .batch import run_for_truth

        client = _client(endpoint, model, adapter, parallel)
        rows, locale = run_for_truth(sources[0], known, request, out, fields, client)
        runs = {str(out or sources[0]): rows}
    elif any(given is not None for given in for_a_folder) or any(map(Path.is_dir, sources)):
        raise typer.BadParameter(
            "Give results files, or one folder. Results files take only --truth, --locale, "
            "--report and --json."
        )
    else:
        runs, locale = read_runs(sources), RequestFields.read(fields, load_settings()).locale
    show(evaluate(runs, known, locale), report, as_json)


app.command()(review)
app.command()(export)


def main() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    atexit.register(gc.freeze)  # or Python spends seconds collecting torch's objects as it exits
    try:
        app()
    except (VlscoreError, OSError) as error:
        sys.exit(f"vlscore: {error}")
