"""The rule that says whether a value is the true one."""

import random
from decimal import Decimal

import pytest
from babel.numbers import format_currency

from vlscore.evaluation.compare import compare
from vlscore.values.conventions import Conventions

PAGE = "ABC HO TRADING\nNo. 2 Jalan Harmoni\n09/01/2019\nGlue 2 x 15.50\nTotal 31.00\nCash 50.00"
LONG = "12345678901234567890123456789012"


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
        *(
            case
            for answer in (
                *("Total -100.00", "Total 100.00-", "Total (100.00)", "Balance 100.00 CR"),
                *("You owe \u2212$100.00 today.", "Total $-100", "It comes to minus 100."),
            )
            for case in (("-100.00", answer, "right"), ("100.00", answer, "near"))
        ),
        ("100.00", "Total - 100.00", "right"),
        ("100.00", "The total (100.00) is due today.", "right"),
        ("100.00", "Total 100.00 - paid", "right"),
        ("100 USD", "Total (EUR): 100.00", "wrong"),
        ("2 kg", 2, "right"),
        ("2 kg", "2 lb", "wrong"),
        ("-5 degrees", "5 degrees", "near"),
        ("CAD1001", "USD1001", "wrong"),
        ("CAD1001", "The number is CAD-1001.", "right"),
        ("FT1001", "1001", "near"),
        ("R1001", "R01001", "near"),
        ("RM31", 31, "right"),
        ("RM31", "RM 31.00", "right"),
        ("CAD 10.50", "USD 10.50", "wrong"),
        ("$20", "CAD 20.00", "right"),
        ("$20", "The total is 20 €.", "wrong"),
        ("19%", 19, "right"),
        ("19%", 0.19, "right"),
        ("19.0 %", "The rate is 19%, or 3.80.", "right"),
        ("19", "19%", "right"),
        ("19%", "7%", "wrong"),
        (LONG, int(LONG), "right"),
        (LONG, f"The number is {LONG}.", "right"),
        (LONG, LONG[:-1] + "3", "near"),
        (LONG, LONG[:-2] + "99", "wrong"),
        ("12.50", 1e300, "wrong"),
        ("12.50", float("nan"), "wrong"),
        ("12E45", "12e45", "right"),
        ("12E45", "120E44", "wrong"),
        ("12E45", 7.5, "wrong"),
        ("7.50", "12E45", "wrong"),
        ("1", True, "right"),
        ("1", "1,5", "near"),
        ('[{"amount": 9.50}, {"amount": 1.234}]', [{"amount": 1.234}, {"amount": 9.5}], "right"),
        ('[{"amount": -9.5}]', [{"amount": 9.5}], "wrong"),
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
        ("09/01/2019", "2019-01-09", "unclear"),
        ("09/01/2019", "The date is 9/1/2019.", "right"),
        ("2019-01-09", "09/01/2019", "right"),
        ("2014-08-03", "The date is August 3rd, 2014.", "right"),
        ("19/05/2018", "19-05-2018 10:42", "right"),
        ("2014-05-07", "7. Mai 2014", "right"),
        ("41854", "2014-08-03", "right"),
        ("09/01/2019", "01/09/2019", "unclear"),
        ("2019-01-09", "2019-09-01", "near"),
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


def test_a_long_list_matches_in_any_order_and_spelling():
    truth = "; ".join(f"Item {n}; {n}.50 EUR" for n in range(200))
    values = [each for n in reversed(range(200)) for each in (f"ITEM-{n}", n + 0.5)]
    assert compare(truth, values) == "right"
    assert compare(truth, [*values[1:], "Other"]) == "near"


def test_a_locale_settles_what_reads_two_ways():
    assert compare("09/01/2019", "2019-09-01", Conventions("en-GB")) == "near"
    assert compare("09/01/2019", "2019-01-09", Conventions("en-GB")) == "right"
    assert compare("2019-01-09", "01/09/2019", Conventions("en-GB")) == "near"
    assert compare("1.234", 1.234, Conventions("de-DE")) == "near"
    assert compare("1.234", 1234, Conventions("de-DE")) == "right"


@pytest.mark.parametrize("locale", "en_US en_IN de_DE de_CH fr_FR nl_NL pt_BR sv_SE".split())
def test_a_framed_amount_keeps_its_sign_and_its_currency(locale):
    rng = random.Random(locale)
    frames = ["{}", "Total {}", "It comes to {} in all.", "Total: **{}**", "{} (with 7% tax)"]
    for frame in frames * 4:
        amount = Decimal(rng.choice([-1, 1]) * rng.randrange(1, 10**7)).scaleb(-2)
        style = rng.choice(["standard", "accounting"])
        answer = frame.format(format_currency(amount, "EUR", locale=locale, format_type=style))
        truths = f"{amount}", f"{amount} EUR", f"{-amount}", f"{amount} GBP"
        verdicts = [compare(truth, answer) for truth in truths]
        assert verdicts == ["right", "right", "near", "wrong"], answer
