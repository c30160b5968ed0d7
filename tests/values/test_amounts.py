"""Amounts: each printed form, what chooses between two readings, and every locale's own format."""

# ruff: noqa: RUF001

import random
import re
from decimal import Decimal

import pytest
import regex
from babel.numbers import format_currency, format_decimal, get_currency_precision

from vlscore.values.amounts import PRINTED_AMOUNT, currencies_in, find_amounts, read_amount
from vlscore.values.conventions import Conventions
from vlscore.values.document import conventions_of
from vlscore.values.text import fold

from .locales import LOCALES, currency_of

# The text, the locale, and each reading in order.
FORMS = [
    ("1.234,50 €", None, "1234.50"),
    ("$1,234.50 USD", "de-DE", "1234.50"),
    ("CHF 1\u2019234.50", None, "1234.50"),
    ("Rs.1,23,456.00", None, "123456"),
    ("Rs. 500/- only", None, "500"),
    ("KSh 1,500/=", None, "1500"),
    ("S/.50.00", None, "50"),
    ("$.50", None, "0.5"),
    ("***12.50", None, "12.5"),
    ("12€50", None, "12.5"),
    ("12:50 kr", None, "12.5"),
    ("1.2E+5", None, "120000"),
    ("-2.000E+01", "de-DE", "-20"),
    # Signs and dashes
    ("-R$ 9,32", None, "-9.32"),
    ("€ \u22129,32", None, "-9.32"),
    ("($12.50)", None, "-12.5"),
    ("$ (12.50)", None, "-12.5"),
    ("12.50-", None, "-12.5"),
    ("12,50- EUR", None, "-12.5"),
    ("12,50 € -", None, "-12.5"),
    ("▲1,200円", None, "-1200"),
    ("¥12,000-", None, "12000"),
    ("￥１２，０００\uff0d", None, "12000"),
    ("¥12,000.-", None, "12000"),
    ("金12,000円也", None, "12000"),
    ("-¥500-", None, "-500"),
    ("12,000-", "ja-JP", "12000"),
    ("¥12.50-", "zh-CN", "-12.5"),
    ("500-", None, "-500 500"),
    ("Fr. 12.\u2014", None, "12"),
    ("12,-- €", None, "12"),
    ("1.234,-", None, "1234"),
    ("1.234,56 Soll", None, "-1234.56 1234.56"),
    ("129:-", None, "129"),
    ("-,50", None, "0.5 -0.5"),
    ("$108.43 CR", None, "-108.43"),
    ("108.43Cr.", None, "-108.43"),
    ("CR 108.43", None, "-108.43"),
    ("108.43 DR", None, "108.43"),
    ("₹1.5 Cr", None, "-1.5 15000000"),
    ("1.234,56 S", None, "-1234.56 1234.56"),
    ("1.234,56 EUR H", None, "1234.56 -1234.56"),
    # Currencies by their local names
    ("Mex$ 12.50", None, "12.5"),
    ("Rs 1,234", None, "1234"),
    ("1.120,50 TL", None, "1120.5"),
    ("1 120,50 zł", None, "1120.5"),
    ("1 120,50 Kč", None, "1120.5"),
    ("1 120,50 руб.", None, "1120.5"),
    ("120,50 лв.", None, "120.5"),
    ("120,50 грн", None, "120.5"),
    ("12.50 Franken", None, "12.5"),
    ("12,50 kroner", None, "12.5"),
    ("12.50 US dollars", None, "12.5"),
    ("120.50 บาท", None, "120.5"),
    ("15 000 FCFA", None, "15000"),
    # Other digits
    ("١٬٢٣٤٫٥٠ ر.س", None, "1234.5"),
    ("١٢٫٥٠٠", None, "12.5"),
    ("₹१,२३४.५०", None, "1234.5"),
    ("๑๒๐.๕๐", None, "120.5"),
    # Three digits after the only mark
    ("1,234", None, "1234 1.234"),
    ("1.234", None, "1.234 1234"),
    ("1.234", "de-DE", "1234"),
    ("1,234", "de-DE", "1.234"),
    ("0.125", "de-DE", "0.125"),
    ("$1,234", None, "1234"),
    ("$1,234", "de-DE", "1234 1.234"),
    ("$3.459/gal", None, "3.459 3459"),
    ("$3.459", "en-US", "3.459"),
    ("$12.500", "es-CL", "12500"),
    ("1,659 €", None, "1659 1.659"),
    ("1,659 €/l", None, "1.659 1659"),
    ("1,659 $", None, "1659 1.659"),
    ("12,500 TND", None, "12.5"),
    ("12,500 DT", "en-US", "12.5 12500"),
    ("KD 12.500", None, "12.5"),
    ("1.250.500 TND", None, "1250500 1250.5"),
    ("12.500 ₫", "en-US", "12500"),
    ("12,500 VND", "vi-VN", "12500"),
    ("Rp 12.500", None, "12500"),
]


@pytest.mark.parametrize(("text", "locale", "readings"), FORMS)
def test_a_printed_form_is_read_and_may_be_copied(text, locale, readings):
    assert read_amount(text, Conventions(locale)) == [*map(Decimal, readings.split())]
    assert regex.search(PRINTED_AMOUNT, text)


@pytest.mark.parametrize(
    "text",
    ["", "N/A", "12k", "5 m", "2 h", "12 S", "1.5 million", "3万", "12E45", "INV-123", "10%",
     "1,2,3", "(12", "--5", "10:15", "12 Main", "1,2 Mio. €", "5 T€", "k$ 5", "12 ¢",
     "2024-03-15", "9" * 101],
)  # fmt: skip
def test_what_is_no_amount_has_no_reading(text):
    assert read_amount(text) == []


def test_a_long_number_keeps_every_digit():
    assert read_amount("-" + "1234" * 9) == [-int("1234" * 9)]


def test_an_amount_names_its_currency():
    assert currencies_in("USD1001") == currencies_in("$1001 USD") == {"USD"}
    assert {"USD", "CAD"} < currencies_in("$5")
    assert (currencies_in("RM 5"), currencies_in("5")) == ({"MYR"}, set())


@pytest.mark.parametrize(
    ("text", "others", "locale", "readings"),
    [
        ("1,659 €", ["66,36 €"], None, "1.659"),
        ("1,659 €", ["Total due 1,234.50 by Friday"], None, "1659"),
        ("1.234", ["Summe 12,50\nab 12.30 Uhr, Abschnitt 1.2, am 05.03.18"], None, "1234"),
        ("1,234", ["12.50", "12,50"], None, "1234 1.234"),
        ("1,234", ["12.50"], "de-DE", "1234 1.234"),
        ("12,500", ["Total 14,875 TND"], None, "12.5"),
        ("12,000-", ["合計 ¥13,200"], None, "12000"),
        ("$12.500", ["Total 14.875 CLP"], None, "12500"),
    ],
)
def test_the_rest_of_the_document_has_a_say(text, others, locale, readings):
    assert read_amount(text, conventions_of(others, locale)) == [*map(Decimal, readings.split())]


@pytest.mark.parametrize("locale", LOCALES)
def test_what_a_locale_prints_is_read_back(locale):
    draw, own = random.Random(locale), currency_of(locale)
    for _ in range(40):
        code = draw.choice([own, own, "EUR", "USD"])
        size = 10 ** draw.randint(1, 9)
        amount = Decimal(draw.randrange(-size, size)).scaleb(-get_currency_precision(code))
        style = {"format_type": draw.choice(["standard", "accounting", "name"])}
        text = format_currency(amount, code, locale=locale, numbering_system="default", **style)
        assert read_amount(text, Conventions(locale)) == [amount], text
        assert amount in read_amount(text), text
        assert regex.search(PRINTED_AMOUNT, text), text


@pytest.mark.parametrize("locale", LOCALES)
def test_one_amount_with_cents_settles_the_others(locale):
    draw = random.Random(locale)
    page = f"Total {format_decimal(Decimal('1234.56'), locale=locale)} net"
    for _ in range(20):
        amount = Decimal(draw.randrange(1000, 10**6)).scaleb(draw.choice([0, -3]))
        text = format_decimal(amount, locale=locale)
        assert read_amount(text, conventions_of([page])) == [amount], text
        assert next(find_amounts(fold(text), Conventions(locale)))[1] == [amount]


def test_no_text_raises_or_gains_a_digit():
    draw, parts = random.Random(0), [*"0159.,'-()/: €¥e٫△S", "CR", "TND", "000", "e+"]
    read = 0
    for _ in range(3000):
        text = "".join(draw.choices(parts, k=draw.randint(1, 7)))
        list(find_amounts(fold(text)))
        for amount in read_amount(text) if "e" not in text else ():
            read += 1
            assert re.sub(r"\D", "", f"{amount:f}").strip("0") == re.sub(r"\D", "", text).strip("0")
    assert read > 100
