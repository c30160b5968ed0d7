"""How many fields does `schema` get right, and are its mistakes marked? Real documents and server.

    python -m benchmarks.accuracy receipts receipts.csv invoices invoices.csv --model MODEL

It prints the tables of docs/accuracy.md, and keeps a results file for each folder and way of
asking, which `vlscore eval` can open. Whether a source is on the right line takes a look at the
pictures that it draws beside them.
"""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from PIL import ImageDraw

from processing.files import open_file
from processing.pages import Pages
from tests.support.pictures import b64
from tests.support.server import Server
from vlscore.batch.files import files_under
from vlscore.batch.journal import Journal
from vlscore.batch.results import Row, read_results
from vlscore.contract.reply import Reply
from vlscore.contract.review import doubts
from vlscore.evaluation import tables
from vlscore.evaluation.columns import schema_for
from vlscore.evaluation.figures import Evaluation, Judged
from vlscore.evaluation.file_names import match_files
from vlscore.evaluation.scores import evaluate
from vlscore.evaluation.truth import Truth, read_truth

PLAIN = "plain questions"
WAYS = {
    "picture with text": {},
    "picture alone": {"page_text": False},
    "small picture with text": {"max_image_tokens": 256},
    PLAIN: {"max_new_tokens": 64},
}
MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"


def request(truth: Truth, way: str) -> dict[str, Any]:
    """The schema has no descriptions, so every way knows only the columns' names."""
    schema = schema_for(truth)
    questions = {name: f"What is the {name.replace('_', ' ')}?" for name in schema["properties"]}
    return WAYS[way] | ({"questions": questions} if way == PLAIN else {"schema": schema})


def results_path(out: Path, folder: Path, way: str) -> Path:
    return out / f"{folder.resolve().name}-{way.replace(' ', '-')}.jsonl"


def ask_all(
    server: Server, folder: Path, truth: Truth, ways: list[str], common: dict[str, Any], out: Path
) -> None:
    """A file's requests follow each other, so only the first pays for the encoder and for OCR."""
    files, _ = files_under(folder, ())
    for name in match_files(truth, files).values():
        for way in ways:
            with Journal(results_path(out, folder, way)) as results:
                if all(row["file"] != name for row in results.stored):
                    body = common | request(truth, way)
                    _, reply = server.post(body | {"file": b64(files[name].read_bytes())})
                    results.append(Row(name, Reply.model_validate(reply), way).as_json())


def draw_sources(folder: Path, rows: list[Row], out: Path) -> None:
    out.mkdir(exist_ok=True)
    for row in rows:
        data = (folder / row.file).read_bytes()
        for number in {source.page for source in row.reply.sources.values()}:
            [picture], _ = open_file(data, row.file, Pages(((number, number),)), 1, 10**9)
            image = picture.decode(picture.detail)
            draw, scale = ImageDraw.Draw(image), image.width / picture.size.width
            for source in row.reply.sources.values():
                if source.page == number:
                    draw.rectangle([scale * edge for edge in source.box], outline="red", width=4)
            image.save(out / f"{Path(row.file).stem}-{number}.jpg")


def signs(judged: list[tuple[Judged, Reply]], title: str) -> tables.Table:
    """How many wrong values and how many right ones show each sign of an error."""
    counts = defaultdict(Counter)
    for each, reply in judged:
        pointer = f"/{each.field}"
        warnings = {warning.code for warning in reply.warnings if warning.pointer == pointer}
        shown = {
            "all": True,
            "with no source": pointer not in reply.sources,
            "with `value_not_printed`": "value_not_printed" in warnings,
            "with a confidence below 0.9": (each.confidence or 0) < 0.9,
            "marked for review": any(pointer in (d.pointers or [pointer]) for d in doubts(reply)),
        }
        for sign, holds in shown.items():
            counts[sign][each.verdict == "right"] += holds
    rows = [[sign, str(count[False]), str(count[True])] for sign, count in counts.items()]
    return tables.Table(title, ["values", "wrong", "right"], rows)


def show(table: tables.Table) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (table.header, *table.rows)]
    print(f"\n{table.title}\n", lines[0], "|---" * len(table.header) + "|", *lines[1:], sep="\n")


def report(sets: dict[Path, Truth], ways: list[str], locale: str | None, out: Path) -> None:
    judged = {way: [] for way in ways}
    for folder, truth in sets.items():
        name = folder.resolve().name
        rows = {way: read_results(results_path(out, folder, way)) for way in ways}
        runs = evaluate(rows, truth, locale)
        show(tables.accuracy(runs)._replace(title=name))
        for run in runs:
            replies = {row.file: row.reply for row in rows[run.name]}
            judged[run.name] += (own := [(each, replies[each.file]) for each in run.judged])
            if run.name == ways[0]:
                show(signs(own, f"{name}: {run.name}"))
        draw_sources(folder, rows[ways[0]], out / f"{name}-sources")
    for way in (way for way in ways if way != PLAIN):
        show(signs(judged[way], f"all folders: {way}"))
    first = Evaluation(ways[0], None, None, [each for each, _ in judged[ways[0]]], [])
    show(tables.thresholds(first))
    print(f"\nThe results and the drawn sources are in {out}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("paths", nargs="+", type=Path, metavar="FOLDER TRUTH")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--way", action="append", choices=WAYS, help="all but the last if absent")
    parser.add_argument("--budget", type=int, default=1024, help="max_image_tokens")
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--pages", default="1")
    parser.add_argument("--locale")
    parser.add_argument("--fields", type=json.loads, default={}, help="more of them, as JSON")
    parser.add_argument("--out", type=Path, default=Path(".benchmarks/accuracy"))
    parser.add_argument("--resume", action="store_true", help="keep the rows of an earlier run")
    options = parser.parse_args()
    if len(options.paths) % 2:
        parser.error("give each folder with its truth file")
    sets = dict(zip(options.paths[::2], map(read_truth, options.paths[1::2]), strict=True))
    ways = options.way or list(WAYS)[:-1]
    common = {"max_image_tokens": options.budget, "pages": options.pages, "locale": options.locale}
    common |= {"deadline_ms": 590_000, **options.fields}  # a slow machine must not cost a field
    title = f"{Path(options.model).name}-{options.precision}-{options.budget}"
    (out := options.out.absolute() / title).mkdir(parents=True, exist_ok=True)
    for folder in () if options.resume else sets:
        for way in ways:
            results_path(out, folder, way).unlink(missing_ok=True)
    with Server(out, VLSCORE_MODEL=options.model, VLSCORE_PRECISION=options.precision) as server:
        for folder, truth in sets.items():
            ask_all(server, folder, truth, ways, common, out)
    report(sets, ways, options.locale, out)


if __name__ == "__main__":
    main()
