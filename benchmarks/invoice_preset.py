"""How right is the invoice preset, and what do its details cost? E-invoices give the true values.

    python -m benchmarks.invoice_preset e-invoices/ --model MODEL

The model reads each PDF with its XML taken out, and leaves out the lines. It is asked once for all
fields, and once for the first ten. It prints the tables of docs/accuracy.md.
"""

import argparse
import io
import json
import time
from pathlib import Path
from statistics import median
from typing import Any

import pypdfium2 as pdfium

from processing.einvoice.reading import read_e_invoice
from tests.support.pictures import b64
from vlscore.contract.settings import Settings
from vlscore.evaluation.compare import compare, shown
from vlscore.invoices.e_invoice import EInvoice
from vlscore.invoices.presets import ESSENTIALS, SCHEMAS
from vlscore.server.endpoint import Endpoint
from vlscore.service.service import Service
from vlscore.values.text import fold

FIELDS = [name for name in SCHEMAS["invoice"]["properties"] if name != "line_items"]
WAYS = {"all fields": FIELDS, "the first ten": list(ESSENTIALS)}
Row = dict[str, Any]  # a file's replies, by way of asking


def without_attachments(pdf: bytes) -> bytes:
    document, saved = pdfium.PdfDocument(pdf), io.BytesIO()
    while document.count_attachments():
        document.del_attachment(0)
    document.save(saved)
    return saved.getvalue()


def ask_each_way(endpoint: Endpoint, pdf: bytes, budget: int) -> Row:
    """The first request pays for the pictures and the words, which both ways then find cached."""

    def ask(file: bytes, **fields: Any) -> dict[str, Any]:
        fields |= {"file": b64(file), "preset": "invoice", "max_image_tokens": budget}
        fields |= {"deadline_ms": 590_000, "prompt_cache_key": "benchmark"}
        start = time.process_time()
        reply = json.loads(endpoint.run(json.dumps(fields)))
        return reply | {"cpu_seconds": time.process_time() - start}

    plain = without_attachments(pdf)
    row = {"xml": EInvoice(read_e_invoice(pdf, "file")).data}
    row["the pages"] = ask(plain, fields=["total"], max_new_tokens=1)
    return row | {
        way: ask(plain, fields=fields, max_new_tokens=1024) for way, fields in WAYS.items()
    }


def is_right(name: str, truth: Any, value: Any) -> bool:
    if name == "taxes":
        return _tax_rows(truth) == _tax_rows(value or [])
    if name.endswith("address"):  # pages seldom print the country's code where the XML has it
        return set(_words(truth)[:-1]) <= set(_words(value or ""))
    if isinstance(truth, float):  # a credit note's page may have the other sign
        return value is not None and abs(abs(truth) - abs(value)) < 0.005
    return compare(shown(truth), value) == "right"


def _tax_rows(taxes: list[dict[str, Any]]) -> list[list[float]]:
    return sorted([abs(number or 0) for number in row.values()] for row in taxes)


def _words(text: str) -> list[str]:
    return fold(text).replace(",", " ").split()


def report(rows: list[Row]) -> None:
    """A field counts only where the XML states it, since a page may print more than its XML."""
    print(f"| field | stated | {' | '.join(WAYS)} |\n|---|---|---|---|")
    for name in FIELDS:
        stated = [row for row in rows if row["xml"][name]]
        right = [
            sum(is_right(name, r["xml"][name], (r[way]["data"] or {}).get(name)) for r in stated)
            if name in fields
            else ""
            for way, fields in WAYS.items()
        ]
        print(f"| `{name}` | {len(stated)} | {' | '.join(map(str, right))} |")
    print(
        "\n| median | prompt tokens | output tokens | CPU seconds | with data |\n"
        + "|---" * 5
        + "|"
    )
    for way in "the pages", *WAYS:
        replies = [row[way] for row in rows]
        tokens = [
            median(r["usage"][f"{k}_tokens"] for r in replies) for k in ("prompt", "completion")
        ]
        seconds = median(reply["cpu_seconds"] for reply in replies)
        with_data = sum(reply["data"] is not None for reply in replies)
        print(f"| {way} | {tokens[0]} | {tokens[1]} | {seconds:.1f} | {with_data} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-500M-Instruct")
    parser.add_argument("--budget", type=int, default=64, help="max_image_tokens")
    parser.add_argument("--out", type=Path, default=Path(".benchmarks/invoice-preset"))
    parser.add_argument("--resume", action="store_true", help="keep the replies of an earlier run")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    kept = {pdf: options.out / f"{pdf.stem}.json" for pdf in sorted(options.folder.glob("*.pdf"))}
    if due := [pdf for pdf, path in kept.items() if not (options.resume and path.exists())]:
        endpoint = Endpoint()
        endpoint.service = Service(Settings(model=options.model))
        for pdf in due:
            kept[pdf].write_text(
                json.dumps(ask_each_way(endpoint, pdf.read_bytes(), options.budget))
            )
        endpoint.service.close()
    report([json.loads(path.read_text()) for path in kept.values()])


if __name__ == "__main__":
    main()
