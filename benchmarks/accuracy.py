"""Does `schema` get more fields right than plain questions? Real documents, the real server.

    python -m benchmarks.accuracy receipts receipts.csv invoices invoices.csv --model MODEL

It prints the tables of docs/accuracy.md, and keeps a results file for each folder and way of
asking, which `vlscore eval` can open.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from tests.support.pictures import b64
from tests.support.server import Server
from vlscore.batch.results import Results, read_results, stamped
from vlscore.batch.runner import files_under
from vlscore.evaluation import tables
from vlscore.evaluation.columns import schema_for
from vlscore.evaluation.figures import Evaluation
from vlscore.evaluation.file_names import match_files
from vlscore.evaluation.scores import evaluate
from vlscore.evaluation.truth import Truth, read_truth

WAYS = ("schema", "plain questions")
MODELS = ["HuggingFaceTB/SmolVLM-500M-Instruct", "HuggingFaceTB/SmolVLM-256M-Instruct"]


def requests(truth: Truth) -> dict[str, dict[str, Any]]:
    """By way of asking. The schema has no descriptions, so both know only the columns' names."""
    schema = schema_for(truth)
    questions = {name: f"What is the {name.replace('_', ' ')}?" for name in schema["properties"]}
    bodies = (
        {"schema": schema, "max_new_tokens": 512},
        {"questions": questions, "max_new_tokens": 64},
    )
    return dict(zip(WAYS, bodies, strict=True))


def results_path(out: Path, folder: Path, way: str) -> Path:
    return out / f"{folder.resolve().name}-{way.replace(' ', '-')}.jsonl"


def ask_all(server: Server, folder: Path, truth: Truth, common: dict[str, Any], out: Path) -> None:
    """A file's requests follow each other, so only the first pays for the vision encoder."""
    files, _ = files_under(folder, ())
    for name in match_files(truth, files).values():
        for way, body in requests(truth).items():
            identity = json.dumps([way, common])
            with Results(results_path(out, folder, way), identity) as results:
                if name not in results.done:
                    _, reply = server.post(body | common | {"file": b64(files[name].read_bytes())})
                    results.add(stamped(name, identity, reply))


def show(table: tables.Table) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (table.header, *table.rows)]
    print(f"\n{table.title}\n", lines[0], "|---" * len(table.header) + "|", *lines[1:], sep="\n")


def report(title: str, sets: dict[Path, Truth], locale: str | None, out: Path) -> None:
    judged, with_data, replies = {way: [] for way in WAYS}, 0, 0
    for folder, truth in sets.items():
        rows = {way: read_results(results_path(out, folder, way)) for way in WAYS}
        runs = evaluate(rows, truth, locale)
        table = tables.accuracy(runs)
        kept = [row for row in table.rows if row[0] not in ("model", "median time")]
        show(table._replace(title=f"{title}: {folder.resolve().name}", rows=kept))
        for run in runs:
            judged[run.name] += run.judged
        with_data += sum(row.get("data") is not None for row in rows["schema"])
        replies += len(rows["schema"])
    runs = [Evaluation(way, None, None, judged[way], []) for way in WAYS]
    table = tables.accuracy(runs)
    show(table._replace(title=f"{title}: all folders", rows=table.rows[len(runs[0].fields) :]))
    show(tables.thresholds(runs[0]))
    print(f"\n{with_data} of {replies} replies to `schema` have `data`. The results are in {out}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("paths", nargs="+", type=Path, metavar="FOLDER TRUTH")
    parser.add_argument("--model", action="append", help="may be repeated; both SmolVLMs if absent")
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
    common = {"max_image_tokens": options.budget, "pages": options.pages, "locale": options.locale}
    common |= {"deadline_ms": 590_000, **options.fields}  # a slow machine must not cost a field
    for model in options.model or MODELS:
        title = f"{Path(model).name}-{options.precision}-{options.budget}"
        (out := options.out.absolute() / title).mkdir(parents=True, exist_ok=True)
        for folder in () if options.resume else sets:
            for way in WAYS:
                results_path(out, folder, way).unlink(missing_ok=True)
        with Server(out, VLSCORE_MODEL=model, VLSCORE_PRECISION=options.precision) as server:
            for folder, truth in sets.items():
                ask_all(server, folder, truth, common, out)
        report(title, sets, options.locale, out)


if __name__ == "__main__":
    main()
