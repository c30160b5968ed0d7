"""A right invoice passes every check, and one with a misread digit fails one."""

import random
from decimal import ROUND_HALF_UP, Decimal

import pytest

from vlscore.invoices.checks import run_checks, suspects

from ..support.e_invoices import DATA


def invoice(rows, subtotal, tax, total, **more):
    lines = [dict(zip(("quantity", "unit_price", "amount"), row, strict=True)) for row in rows]
    amounts = {"subtotal": subtotal, "discount": None, "shipping": None, "tax": tax, "total": total}
    return {"date": "2024-03-15", "line_items": lines} | amounts | more


def failed(data):
    return [check.name for check in run_checks(data) if not check.passed]


CREDIT = {"document_type": "credit_note"}
RIGHT = {
    "credit note, discount": invoice([(-5, 4, -20)], -20, -3.61, -22.61, discount=1),
    "credit note, negative discount": invoice([(-5, 4, -20)], -20, -3.61, -22.61, discount=-1),
    "credit note, unsigned tax": invoice([(5, 4, -20)], -20, 3.8, -23.8),
    "credit note, minus on the total": invoice([(5, 4, 20)], 20, 3.8, -23.8, **CREDIT),
    "credit note, no minus": invoice([(5, 4, 20)], 20, 3.8, 23.8, amount_due=-23.8, **CREDIT),
    "credit note, an unsigned refund": invoice([], 20, 3.8, -23.8, amount_due=23.8, **CREDIT),
    "credit note, minus on the lines": invoice([(5, 4, -20)], 20, 3.8, 23.8, **CREDIT),
    "refund, minus below the lines": invoice([(5, 4, 20)], -20, -3.8, -23.8),
    "a discount above the subtotal": invoice([(5, 4, 20)], 20, None, -10, discount=30),
    "a large discount in the lines": invoice([(1, 50, 10)], 10, None, 10, discount=40),
    "a returned article": invoice([(2, 30, 60), (-1, 10, -10)], 50, 9.5, 59.5),
    "15% off a line": invoice([(10, 100, 850)], 850, 161.5, 1011.5),
    "12.5% off a line": invoice([(3, 19.99, 52.47)], 52.47, 9.97, 62.44),
    "2.00 off a line": invoice([(3, 4, 10)], 10, 1.9, 11.9),
    "a free line": invoice([(1, 50, 50), (1, 9, 0)], 50, 9.5, 59.5),
    "the lines' discounts summed": invoice([(1, 50, 40)], 40, 7.6, 47.6, discount=10),
    "and taken off below": invoice([(1, 50, 40)], 50, 7.6, 47.6, discount=10),
    "gross prices, net amounts": invoice([(3, 11.9, 30)], 30, 5.7, 35.7),
    "gross amounts, two rates": invoice([(4, 25, 119), (2, 45, 96.3)], 190, 25.3, 215.3),
    "gross amounts, small prices": invoice([(1, 160, 160), (200, 0.1, 23.8)], 180, 3.8, 183.8),
    "a price for 100": invoice([(250, 12.4, 31)], 31, 5.89, 36.89),
    "a price for 1,000": invoice([(3500, 10.5, 36.75)], 36.75, 6.98, 43.73),
    "rupees": invoice([(3, 411, 1233)], 1233, 221.94, 1455, currency="₹"),
    "kronor": invoice([(1, 99.5, 99.5)], 99.5, 24.88, 124, currency="kr"),
    "yen": invoice([(1.5, 333, 500)], 500, 50, 550, currency="JPY"),
    "rounded, no currency": invoice([(3, 411, 1233)], 1233, 221.94, 1455),
}
WRONG = {
    "a quantity that looks like 20% off": invoice([(5, 20, 80)], 80, 15.2, 95.2),
    "a price that looks like 10% off": invoice([(2, 50, 80)], 80, 15.2, 95.2),
    "a discount that no sum bears out": invoice([(10, 100, 850)], None, None, None),
    "a minus on a lone total": invoice([], None, None, -23.8, document_type="invoice"),
    "a minus like a discount's": invoice([(1, 50, 10)], 10, None, -10, discount=40),
    "a lost decimal mark": invoice([(2, 1250, 25)], 25, 4.75, 29.75),
    "a small price": invoice([(10000, 0.053, 520)], 520, 98.8, 618.8),
    "euros are not rounded": invoice([(3, 411, 1233)], 1233, 221.94, 1455, currency="EUR"),
    "a rupee too many": invoice([(3, 411, 1233)], 1233, 221.94, 1456, currency="INR"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_invoice_passes(name):
    assert failed(RIGHT[name]) == []


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_invoice_fails(name):
    assert set(failed(WRONG[name])) - {"has_total"}


def test_a_failed_check_points_at_its_values():
    data = invoice([(1, 5, 5), (5, 20, 80)], 85, 16.15, 101.15)
    [check] = [check.as_json() for check in run_checks(data) if not check.passed]
    line = [f"/line_items/1/{key}" for key in ("quantity", "unit_price", "amount")]
    assert check["pointers"] == suspects(check["name"], data) == line


def test_any_one_misread_digit_above_the_cents_fails_a_check():
    draw = random.Random(0)
    for _ in range(500):
        sign, count = draw.choice([1, -1]), draw.randint(1, 4)
        prices = [Decimal(draw.randint(100, 50_000)) / 100 for _ in range(count)]
        rows = [(n, price, sign * n * price) for price in prices for n in [draw.randint(1, 30)]]
        subtotal = sum(amount for _, _, amount in rows)
        tax = (subtotal * draw.choice([7, 19]) / 100).quantize(Decimal("0.01"), ROUND_HALF_UP)
        data = invoice(rows, subtotal, tax, subtotal + tax, currency="EUR")
        assert failed(data) == []

        holder = draw.choice([data, *data["line_items"]])
        key = draw.choice([key for key in holder if isinstance(holder[key], int | Decimal)])
        text = str(holder[key]) if key == "quantity" else f"{holder[key]:.2f}"
        digits = text if key == "quantity" else text[:-1]
        place = draw.choice([place for place, digit in enumerate(digits) if digit.isdigit()])
        other = draw.choice([digit for digit in "123456789" if digit != text[place]])
        holder[key] = Decimal(text[:place] + other + text[place + 1 :])
        assert failed(data), (key, text, data)


@pytest.mark.parametrize(("sign", "kind"), [(1, "invoice"), (-1, "credit_note"), (-1, None)])
@pytest.mark.parametrize("key", ["total", "subtotal", "amount_due"])
@pytest.mark.parametrize("has_lines", [True, False])
def test_one_wrong_sign_fails_a_check_that_points_at_it(sign, kind, key, has_lines):
    rows, total = [(5, 4, sign * 20)] * has_lines, sign * 23.8
    data = invoice(rows, sign * 20, sign * 3.8, total, amount_due=total, document_type=kind)
    assert failed(data) == []
    data[key] = -data[key]
    pointers = {at for check in run_checks(data) if not check.passed for at in check.pointers}
    assert f"/{key}" in pointers


@pytest.mark.parametrize(
    ("currency", "total", "shown"),
    [("KWD", 12.5, "12.500"), (None, 12.345, "12.345"), ("JPY", 550, "550"), ("$", 5, "5.00")],
)
def test_a_message_shows_every_decimal_of_an_amount(currency, total, shown):
    [check] = run_checks({"total": total, "currency": currency})
    assert check.message == f"The total is {shown}."


def with_line(quantity, price, amount, **terms):
    line = {"quantity": quantity, "unit_price": price, "amount": amount} | terms
    return invoice([], amount, None, amount) | {"line_items": [line]}


@pytest.mark.parametrize(
    ("data", "names"),
    [
        (with_line(1, 50, 40), "line_amounts"),
        (with_line(1, 50, 40, discount=10), ""),
        (with_line(1, 50, 40, discount=20), ""),  # per cent
        (with_line(3, 50, 128.85, discount=7.05), ""),  # for each unit
        (with_line(1, 50, 57.77, discount=-7.77), ""),
        (with_line(1, 50, 40, discount=5), "line_amounts"),
        (with_line(1, 50, 48.44, discount=-9.29, tax_rate=19), ""),
        (with_line(1, 50, 54.05, tax_rate=8.1), ""),
        (with_line(1, 50, 54.05, tax_rate=19), "line_amounts"),
    ],
)
def test_a_line_is_held_to_its_own_discount_and_rate(data, names):
    assert failed(data) == names.split()


def taxes(*rows):
    return {"taxes": [dict(zip(("rate", "base", "amount"), row, strict=True)) for row in rows]}


@pytest.mark.parametrize(
    ("changes", "names"),
    [
        ({}, ""),
        (taxes((9.5, 960, 91.2), (9.5, 960, 91.2), (0, 40, 0)), ""),
        (taxes((19, 1142.4, 182.4)), ""),  # the base includes the tax
        (taxes((19, -960, 182.43)), ""),
        (taxes((None, None, 182.4)), ""),
        (taxes((16, 960, 182.4)), "tax_by_rate"),
        (taxes((19, 480, 91.2)), "tax_by_rate"),
        ({"amount_due": 0}, ""),
        ({"amount_due": 1143}, ""),
        ({"amount_due": 9424}, "amount_due"),
        ({"iban": "de89 3704 0044 0532 0130 00"}, ""),
        ({"iban": "DE89370400440532018000"}, "iban"),
        ({"iban": "DE8937040044053201300"}, "iban"),
        ({"vendor_tax_id": "DE 136 695 978"}, "vendor_tax_id"),
        ({"customer_tax_id": "ATU13585628"}, "customer_tax_id"),
        ({"customer_tax_id": "27AAPFU0939F1ZO"}, "customer_tax_id"),
        ({"document_type": "other"}, "document_type"),
        (dict.fromkeys(["iban", "vendor_tax_id", "document_type", "amount_due"]), ""),
    ],
    ids=str,
)
def test_taxes_the_amount_due_and_check_digits(changes, names):
    assert failed(DATA | changes) == names.split()


@pytest.mark.parametrize(
    "tax_id",
    [
        *("201/113/40209", "12-3456789", "DEM8801152E9", "AABCT1234F", "ESPMRA80A01H501U"),
        *("B58378431", "DE123456789012345", "51 824 753 556", "NOT REGISTERED", "é"),
    ],
)
def test_a_tax_id_of_an_unknown_kind_is_not_checked(tax_id):
    assert "vendor_tax_id" not in [c.name for c in run_checks(DATA | {"vendor_tax_id": tax_id})]


@pytest.mark.parametrize(
    "tax_id",
    [
        *("CHE-107.787.577 MWST", "NO 995 525 828 MVA", "GB 980 7806 84", "EL 094259216"),
        *("NL004495445B01", "BE 0403.019.261", "27AAPFU0939F1ZV", "16.727.230/0001-97"),
    ],
)
def test_a_right_tax_id_passes_however_it_is_printed(tax_id):
    [check] = run_checks({"vendor_tax_id": tax_id})
    assert check.passed


def test_the_amount_due_follows_a_known_payment():
    def passes(due, paid):
        return run_checks({"total": 100, "amount_due": due}, paid)[-1].passed

    assert [passes(70, 30), passes(130, -30), passes(70, 0)] == [True, True, False]


def test_a_check_whose_fields_were_not_asked_for_is_left_out():
    few = {key: DATA[key] for key in ("subtotal", "tax", "total")}
    assert [check.name for check in run_checks(few)] == ["has_total", "tax"]
    assert run_checks({"vendor": "A", "line_items": [{"amount": 1}]}) == []
    assert [check.name for check in run_checks(DATA, asked=["date"])] == ["date"]
