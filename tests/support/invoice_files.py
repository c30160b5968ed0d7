"""Drawn invoices of any length, and a scripted model that copies the pages that it is shown."""

import json
import re
from contextlib import contextmanager
from unittest import mock

from processing.errors import RequestError
from vlscore.tasks.generate import Generation

from .commands import merge
from .pdfs import HELVETICA, one_page, printed
from .scripted import Script, following

TERMS = ["General terms", "Goods remain ours until they are paid for.", "Page 1 of 1"]


def sheet(rows, size=(595, 842)):
    """A PDF of one page. Each row is a text, or its cells."""
    escaped = str.maketrans({"(": r"\(", ")": r"\)"})
    content = "".join(
        printed(cell.translate(escaped), left, size[1] - 50 - 22 * number, 12)
        for number, row in enumerate(rows)
        for left, cell in zip(
            (50, 300, 380, 480), [row] if isinstance(row, str) else row, strict=False
        )
        if cell
    )
    return one_page(content, HELVETICA, size=size)


def line(number):
    quantity, price = number % 4 + 1, 10 + number * 1.25
    amount = quantity * price
    return {
        "description": f"Part {number}",
        "quantity": quantity,
        "unit_price": price,
        "amount": amount,
    }


def invoice_pages(number, pages=1, lines=2):
    """The rows of each page. Sums are carried over, and `lines` are on each."""
    found, total = [], 0
    for page in range(pages):
        rows = ["Acme Tools Ltd", f"Invoice no. {number}", "Date 14 March 2024"]
        rows.append(("Description", "Quantity", "Price", "Amount"))
        if page:
            rows.append(("Brought forward", "", "", f"{total:.2f}"))
        for item in map(line, range(page * lines, (page + 1) * lines)):
            description, quantity, price, amount = item.values()
            rows.append((description, str(quantity), f"{price:.2f}", f"{amount:.2f}"))
            total += amount
        rows.append(("Total" if page == pages - 1 else "Carried forward", "", "", f"{total:.2f}"))
        found.append([*rows, f"Page {page + 1} of {pages}"])
    return found


def file_of(*pages):
    return merge([sheet(rows) for rows in pages])


def _copied(text, schema):
    """What a literal reader makes of the text. It takes every row with an amount for a line."""
    rows = [row.split("\t") for row in text.splitlines()]
    priced = [row for row in rows if re.fullmatch(r"\d+\.\d\d", row[-1])]
    numbers = re.findall(r"Invoice no\. (\S+)", text)
    values = {
        "invoice_number": numbers[0] if numbers else None,
        "total": next((float(row[-1]) for row in priced if row[0] == "Total"), None),
    }
    data = {key: values.get(key) for key in schema["properties"]}
    if "line_items" in data:
        keys = schema["properties"]["line_items"]["items"]["properties"]
        cells = ([row[0], *[None] * (4 - len(row)), *map(json.loads, row[1:])] for row in priced)
        items = (dict(zip(line(0), row, strict=True)) for row in cells if row[0] != "Total")
        data["line_items"] = [{key: item.get(key) for key in keys} for item in items]
    return json.dumps(data)


@contextmanager
def copying(scorer, refusal=lambda pages: None):
    """Yields each answer's pages and fields. `refusal` may give an error's code for some pages."""
    text_processor, begin = scorer.service.text_processor, Generation.__init__
    asked, scripts = [], {}

    def scripted(step, question, context, *more):
        pictures, schema = context.media.pictures(), question.task.schema
        numbers = [picture.page for _, picture, _ in pictures]
        if code := refusal(numbers):
            raise RequestError(code, "It was refused.")
        begin(step, question, context, *more)
        pages = (context.media.pages.page(file, picture) for file, picture, _ in pictures)
        text = _copied("\n".join(page.text for page in pages if page), schema)
        scripts[step.inference] = Script(text_processor, text_processor.vocabulary.encode(text))
        if (entry := (numbers, list(schema["properties"]))) not in asked[-1:]:
            asked.append(entry)

    with mock.patch.object(Generation, "__init__", scripted), following(scripts.get):
        yield asked
