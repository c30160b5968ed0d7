"""Printed values, and the rule that says whether a value is the true one."""

import random
from datetime import date, timedelta
from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_currency

from vlscore.evaluation.compare import compare
from vlscore.values.printed import amounts, dates

LOCALES = "en-US en-GB en-IN de-DE de-CH fr-FR nl-NL es-ES pt-BR it-IT sv-SE pl-PL ja-JP".split()
PAGE = "ABC HO TRADING\nNo. 2 Jalan Harmoni\n09/01/2019\nGlue 2 x 15.50\nTotal 31.00\nCash 50.00"


@pytest.mark.parametrize("locale", LOCALES)
def test_what_a_locale_prints_is_read_back(locale):
    rng, name = random.Random(locale), locale.replace("-", "_")
    for _ in range(30):
        day = date(1990, 1, 1) + timedelta(rng.randrange(20_000))
        printed = format_date(day, rng.choice(["short", "medium", "long", "full"]), name)
        assert dates(printed, locale) == [day], printed
        assert day in dates(printed), printed
        amount = Decimal(rng.randrange(-(10**6), 10 ** rng.randrange(2, 10))) / 100
        printed = format_currency(amount, rng.choice(["EUR", "USD", "CHF"]), locale=name)
        assert amounts(printed, locale) == amounts(printed) == [amount], printed


def test_a_value_that_reads_two_ways_has_two_readings():
    assert dates("03/04/2024") == [date(2024, 4, 3), date(2024, 3, 4)]
    assert amounts("1.234") == [1234, Decimal("1.234")]
    assert amounts("1.234", "de-DE") == [1234]
    assert amounts("0.125") == amounts("0.125", "de-DE") == [Decimal("0.125")]


@pytest.mark.parametrize(
    ("truth", "value", "verdict"),
    [
        ("31.00", 31, "right"),
        ("RM31.00", 31.0, "right"),
        ("31", "The total is RM 31.00.", "right"),
        ("31.00", "On 9 Jan 2019 at 10:30 the total, with 6% tax, came to 31.00 ringgit.", "right"),
        ("1.234,50 €", 1234.5, "right"),
        ("1234.5", "1 234,50", "right"),
        ("(12.00)", "The total is -12.", "right"),
        ("12.00", "The total is -12.", "near"),
        ("1.2340", 1234, "near"),
        ("190.80", 190.3, "near"),
        ("31.00", 3100, "near"),
        ("31.00", "Either 31.00 or 50.00.", "wrong"),
        ("31.00", "Cash 50.00 Total: 31.00", "wrong"),
        ("31.00", "The total is 131.50", "wrong"),
        ("31.00", "It comes to RM31.00 in all.", "right"),
        ("12345678", "1234 5678", "right"),
        ("123", "INV-123", "wrong"),
        ("20240131", "2024-01-31", "right"),
        ("4", 5, "wrong"),
        ("0", None, "wrong"),
        ("00123", "123", "wrong"),
        ("29 MAR 2018", "2018-03-29", "right"),
        ("09/01/2019", "2019-01-09", "right"),
        ("2014-08-03", "The date is August 3rd, 2014.", "right"),
        ("19/05/18", "19-05-2018 10:42", "right"),
        ("2014-05-07", "7. Mai 2014", "right"),
        ("41854", "2014-08-03", "right"),
        ("09/01/2019", "01/09/2019", "near"),
        ("2019-01-09", "2018-01-09", "near"),
        ("2019-01-09", "2019-01-09 or 2019-02-09", "wrong"),
        ("AEON CO. (M) BHD", "Aeon Co (M)  Bhd.", "right"),
        ("ABC HO TRADING", "The receipt was issued by ABC Ho Trading.", "right"),
        ("ABC HO TRADING", 'The name "ABC Ho Trading" is at the top.', "right"),
        ("INV/2023/03/0008", "The invoice number is INV/2023/03/0008.", "right"),
        ("INV-2023-03-08", "2023-03-08", "near"),
        ("receipt", "It is a receipt.", "right"),
        ("ABC HO TRADING", "ABC HO TRADNG", "near"),
        ("Müller", "Muller", "near"),
        ("Amazon Web Services", "Amazon Web Services, Inc.", "near"),
        ("Free", "Freedom Mobile", "wrong"),
        ("TRUE", "Yes, it is.", "right"),
        ("no", False, "right"),
        ("no", True, "wrong"),
        ("null", None, "right"),
        ("null", "Acme", "wrong"),
        ("cat; dog", ["Dog", "cat"], "right"),
        ("cat, dog", ["cat"], "near"),
        ("cat", [], "wrong"),
        *((truth, PAGE, "wrong") for truth in ("ABC HO TRADING", "31.00", "09/01/2019")),
    ],
)
def test_values_compare_as_a_person_would(truth, value, verdict):
    assert compare(truth, value) == verdict


def test_a_locale_settles_what_reads_two_ways():
    assert compare("09/01/2019", "2019-09-01", "en-GB") == "near"
    assert compare("1.234", 1.234, "de-DE") == "near"
    assert compare("1.234", 1234, "de-DE") == "right"
