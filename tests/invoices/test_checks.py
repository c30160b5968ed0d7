"""A right invoice passes every check, and one with a misread digit fails one."""

import random
from decimal import ROUND_HALF_UP, Decimal

import pytest

from vlscore.invoices.checks import run_checks, suspects


def invoice(rows, subtotal, tax, total, **more):
    lines = [dict(zip(("quantity", "unit_price", "amount"), row, strict=True)) for row in rows]
    amounts = {"subtotal": subtotal, "tax": tax, "total": total}
    return {"date": "2024-03-15", "line_items": lines} | amounts | more


def failed(data):
    return [check.name for check in run_checks(data) if not check.passed]


RIGHT = {
    "credit note, discount": invoice([(-5, 4, -20)], -20, -3.61, -22.61, discount=1),
    "credit note, negative discount": invoice([(-5, 4, -20)], -20, -3.61, -22.61, discount=-1),
    "credit note, unsigned tax": invoice([(5, 4, -20)], -20, 3.8, -23.8),
    "refund, minus on the total": invoice([(5, 4, 20)], 20, 3.8, -23.8),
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
