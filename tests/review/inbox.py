"""Drawn invoices, and the results that a model might have given for them."""

import hashlib
import json
from pathlib import Path

from vlscore.invoices.checks import run_checks

from ..support.pdfs import one_page, printed

LINES = [("Oak shelf", 2, 45.0, 90.0), ("Steel hinge", 12, 3.5, 42.0)]


def invoice(number="A-1042", lines=LINES, **fields):
    items = [
        dict(zip(("description", "quantity", "unit_price", "amount"), x, strict=True))
        for x in lines
    ]
    head = {"vendor": "Example Timber Ltd", "invoice_number": number, "date": "2024-04-03"}
    sums = {"due_date": None, "subtotal": 132.0, "discount": None, "shipping": None}
    sums |= {"tax": 26.4, "total": 158.4}
    return head | sums | {"line_items": items} | fields


def answer(data, **confidence):
    return {
        "result": json.dumps(data),
        "data": data,
        "confidence": {f"/{key}": score for key, score in confidence.items()},
        "checks": [check.as_json() for check in run_checks(data)],
    }


def write_results(**replies):
    """A file in `in/` for each name, and `results.jsonl`. A reply's `content` names its bytes."""
    Path("in").mkdir(exist_ok=True)
    rows = []
    for name, reply in replies.items():
        reply = dict(reply)
        content = one_page(printed("158.40")) + f"%{reply.pop('content', name)}".encode()
        Path("in", f"{name}.pdf").write_bytes(content)
        row = {"file": f"{name}.pdf", "format": 1, "request_id": "0", "folder": "in"}
        rows.append(row | {"sha256": hashlib.sha256(content).hexdigest()} | reply)
    Path("results.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path("results.jsonl")
