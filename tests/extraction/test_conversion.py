"""An answer's dates and amounts are read by all that the rest of its document shows."""

# ruff: noqa: C408

import json
import math

import pytest

from vlscore.contract.pointers import leaves, pointer
from vlscore.contract.request import Logprob
from vlscore.extraction.confidence import scored_leaves
from vlscore.extraction.fields import AnswerFields
from vlscore.invoices.presets import ESSENTIALS, preset_schema

from ..schema.test_schemas import read

KEYS = "description", "quantity", "unit_price", "amount"
INVOICE = read(preset_schema("invoice", [*ESSENTIALS, *(f"line_items.{key}" for key in KEYS)]))
QUANTITY, PRICE, AMOUNT = (f"/line_items/0/{key}" for key in ("quantity", "unit_price", "amount"))


def invoice(line=None, page="", locale=None, **written):
    lines = [dict(zip(KEYS, ("Diesel", *line), strict=True))] if line else []
    answer = dict.fromkeys(ESSENTIALS) | written | {"line_items": lines}
    text = json.dumps(answer, ensure_ascii=False)
    found = scored_leaves([Logprob(bytes([byte]), -0.01) for byte in text.encode()])
    return AnswerFields(text, found, INVOICE, as_printed=True, locale=locale, pages=[page])


def outcome(fields, place):
    values = {pointer(path): value for path, value in leaves(fields.data)}
    return values[place], *(notice.code for notice in fields.notices() if notice.pointer == place)


@pytest.mark.parametrize(
    ("given", "place", "expected"),
    [
        # The answer's other values
        (dict(total="1,234"), "/total", (1234, "ambiguous_amount")),
        (dict(total="1,234", tax="12.50"), "/total", (1234,)),
        (dict(total="1.234", tax="12,50"), "/total", (1234,)),
        (dict(total="€ 717,979", tax="12,50"), "/total", (717.979, "ambiguous_amount")),
        (dict(total="12,500", currency="TND"), "/total", (12.5,)),
        (dict(total="12,000-", currency="円"), "/total", (12000,)),
        (dict(date="03/04/2024", due_date="04/18/2024"), "/date", ("2024-03-04",)),
        # The currency says nothing of a quantity
        (dict(line=("1.500", None, None), currency="JPY"), QUANTITY, (1.5, "ambiguous_amount")),
        (dict(line=(None, "1,659 €", None)), PRICE, (1.659, "ambiguous_amount")),
        # Arithmetic
        (dict(line=(40, "1,659 €", 66.36)), PRICE, (1.659,)),
        (dict(line=(2, "1,659 €", 3318)), PRICE, (1659,)),
        (dict(line=("41,250 l", "1,659", 68.43)), QUANTITY, (41.25,)),
        (dict(line=(1, "1,659", "1,659"), subtotal=1.66), PRICE, (1.659,)),
        (dict(line=(2, "1,250", "2,500")), AMOUNT, (2500, "ambiguous_amount")),
        (dict(subtotal="1.000", tax=190, total="1.190"), "/total", (1190,)),
        (dict(line=(40, "1,659", 66.36), locale="en-US"), PRICE, (1.659, "ambiguous_amount")),
        # The page's text
        (dict(total="1.234", page="Porto  4,90\nSumme  1.234"), "/total", (1234,)),
        (dict(date="03/04/2024", page="Pay by 04/18/2024"), "/date", ("2024-03-04",)),
        # Values that the model converted, or copied as JSON
        (dict(line=(1.234, None, None), page="1.234  4,90"), QUANTITY, (1234,)),
        (dict(line=(None, 1659, None), page="1,659  66,36"), PRICE, (1.659,)),
        (dict(line=(None, 1659, None), page="1,659  1.659,00"), PRICE, (1659,)),
        (dict(line=(1.234, None, None), locale="de-DE"), QUANTITY, (1.234, "ambiguous_amount")),
        (dict(line=(40, 1.659, 66.36), locale="de-DE"), PRICE, (1.659,)),
        (dict(line=(1.234, 2, 2468), locale="de-DE"), QUANTITY, (1234,)),
        (dict(line=(1.234, None, None), locale="en-US"), QUANTITY, (1.234,)),
        (dict(date="2018-05-03", page="Datum 05.03.2018"), "/date", ("2018-03-05",)),
        (dict(date="2024-03-04", page="03/04/2024"), "/date", ("2024-03-04", "ambiguous_date")),
        (dict(date="2024-03-04", page="4 March 2024  03.04.2024"), "/date", ("2024-03-04",)),
        (dict(date="2567-03-15"), "/date", ("2024-03-15",)),
        # Nothing is null in silence
        (dict(due_date="N/A"), "/due_date", (None,)),
        (dict(due_date="on receipt"), "/due_date", (None, "value_dropped")),
        (dict(discount="10%"), "/discount", (None, "value_dropped")),
    ],
    ids=str,
)
def test_a_value_is_read_by_its_document(given, place, expected):
    fields = invoice(**given)
    fields.drop_unread()
    assert outcome(fields, place) == expected


def test_a_second_answer_is_evidence_for_the_other_fields():
    fields = invoice(date="03/04/2024", due_date="soon 2")
    due_date = fields.doubtful()[0]
    fields.consider(due_date, [Logprob(b"04/18/2024", math.log(0.9))])
    assert outcome(fields, "/due_date") == ("2024-04-18",)
    assert outcome(fields, "/date") == ("2024-03-04",)


@pytest.mark.parametrize(
    ("written", "page", "is_in_doubt"),
    [
        ("16/07/2016", "", True),
        ("2016-07-16", "", True),
        ("2016-07-16", "Date 16/07/2016", True),
        ("2016-07-16", "Date 2016-07-16", True),
        ("2024-03-25", "Date 16/07/2016", False),  # the model converted it, and rightly
        ("2016-07-16", "Date 16 July 2016", False),
    ],
)
def test_a_date_that_may_be_ethiopian_gets_a_warning(written, page, is_in_doubt):
    fields = invoice(date=written, currency="ETB", page=page)
    assert ("ambiguous_date" in outcome(fields, "/date")) == is_in_doubt
