"""Dates: each printed form, what chooses between two readings, and every locale's own format."""

# ruff: noqa: RUF001

import random
from datetime import date, timedelta

import pytest
import regex
from babel.dates import format_date

from vlscore.values.conventions import Conventions
from vlscore.values.dates import PRINTED_DATE, iso_date, read_date
from vlscore.values.document import conventions_of

from .locales import LOCALES

DAY = "2024-03-15"
ONE_DAY = [
    "15.03.2024", "15/03/24", "03/15/24 10:15", "2024-03-15T10:15:00", "20240315", "15032024",
    "15 03 2024", "15/3-2024", "15. III. 2024", "15MAR24", "Fri, Mar. 15th, 2024", "Mar 15 '24",
    "15th day of March, 2024", "Date.....15.03.2024", "15 de marzo del 2024", "15 марта 2024 г.",
    "ngày 15 tháng 3 năm 2024", "١٥/٠٣/٢٠٢٤", "15 آذار 2024", "२०२४-०३-१५", "２０２４年３月１５日",
    "二〇二四年三月十五日", "24年3月15日", "2024년 3월 15일", "2024年(令和6年)3月15日",
    "R06.03.15", "R6/3/15", "令和6年3月15日", "令和六年三月十五日", "㋿6.3.15", "6年3月15日",
    "113/03/15", "113年3月15日", "中華民國113年3月15日",
    "15/03/2567", "2567-03-15", "15 มี.ค. 67", "๑๕ มีนาคม พ.ศ. ๒๕๖๗",
]  # fmt: skip
# The text, the locale, and each reading in order.
FORMS = [
    *((text, None, DAY) for text in ONE_DAY),
    ("15. Jänner 2024", None, "2024-01-15"),
    ("1 - July 31, 2014", None, "2014-07-31"),
    ("15. Feber 2024", None, "2024-02-15"),
    ("15 setiembre 2024", None, "2024-09-15"),
    ("15 ม.ค. 2567", None, "2024-01-15"),
    ("15 listopada 2024", "hr-HR", "2024-10-15"),
    ("15 listopada 2024", "pl-PL", "2024-11-15"),
    ("令和元年5月1日", None, "2019-05-01"),
    ("H31.4.30", None, "2019-04-30"),
    ("S63.12.01", None, "1988-12-01"),
    ("S 15.03.24", None, f"{DAY} 1940-03-24"),
    ("06.03.15", "ja-JP", f"{DAY} 2006-03-15"),
    ("15/03/67", "th-TH", DAY),
    ("15/03/24", "th-TH", DAY),
    ("15/03/67", None, f"1967-03-15 2067-03-15 {DAY}"),
    ("15/03/85", None, "1985-03-15"),
    ("۱۴۰۲/۱۲/۲۵", "fa-IR", DAY),
    ("1403/12/30", "fa-IR", "2025-03-20"),
    ("1445/09/05", "ar-SA", DAY),
    ("1445/09/05", None, f"{DAY} 1445-09-05"),
    ("25 October 1415", None, "1415-10-25"),
    ("2080/12/02", "ne-NP", ""),
    ("16/07/2016", "am-ET", "2024-03-25 2016-07-16"),
    ("06/07/16", "am", f"{DAY} 2016-07-06"),
    ("30/02/2016", "en-US", ""),
    ("30/02/2016", "am-ET", "2023-11-10"),
    ("06/13/2015", "am-ET", "2023-09-11"),  # the leap day
    ("2016-07-06", "am-ET", "2016-07-06"),
    ("06/07/2016 G.C.", "am-ET", "2016-07-06"),
    ("6 July 2016", "am-ET", "2016-07-06"),
    ("06/07/2016 EC", "am-ET", DAY),
    ("06.07.2016 EC", None, "2016-07-06"),
    *((text, None, DAY) for text in ["06.07.2016 E.C.", "2016-07-06 ዓ/ም", "6 Megabit 2016"]),
    ("መጋቢት 6 ቀን 2016 ዓ.ም", None, DAY),
    ("1 መስከረም 2000", None, "2007-09-12"),  # Ethiopia's millennium
    ("ጥር 11, 2016", None, "2024-01-20"),  # Timkat, a day late before a Gregorian leap day
    ("23 Yekatit 2015", None, "2023-03-02"),  # Adwa day
    ("03/04/2024", None, "2024-04-03 2024-03-04"),
    ("03/04/2024", "en-US", "2024-03-04"),
    ("03/04/2024", "en-CA", "2024-04-03 2024-03-04"),
    ("25/04/2024", "en-US", "2024-04-25"),
    ("05.03.2018", None, "2018-03-05"),
    ("05.03.18", None, "2018-03-05"),
    ("05.03.2018", "sv-SE", "2018-03-05"),
    ("05.03.2018", "en-US", "2018-05-03"),
    ("15/03/24", "en-ZA", f"{DAY} 2015-03-24"),
    ("24-03-15", "sv-SE", f"{DAY} 2015-03-24"),
    ("15/03/24", "ko-KR", f"2015-03-24 {DAY}"),
    ("24/03/15", "ja-JP", DAY),
    ("24/03/15", None, f"2015-03-24 {DAY}"),
    ("24/03/15", "en-GB", "2015-03-24"),
    *((text, None, "") for text in ["", "Net 30", "31/02/2024", "1.5.24-31.5.24", "1.2.3"]),
]


@pytest.mark.parametrize(("text", "locale", "readings"), FORMS)
def test_a_printed_form_is_read_and_may_be_copied(text, locale, readings):
    assert [*map(str, read_date(text, Conventions(locale)))] == readings.split()
    assert regex.search(PRINTED_DATE, text) or not readings


@pytest.mark.parametrize(
    ("text", "others", "locale", "readings"),
    [
        ("03/04/2024", ["Due 04/18/2024"], None, "2024-03-04"),
        ("03/04/2024", ["18/04/24"], None, "2024-04-03"),
        ("03/04/2024", ["03/04/2024", "Issued on 4 March 2024"], None, "2024-03-04"),
        ("03/04/2024", ["2024-04-18"], None, "2024-04-03 2024-03-04"),
        ("03/04/2024", ["18/04/2024", "04/18/2024"], None, "2024-04-03 2024-03-04"),
        ("03/04/2024", ["18/04/2024"], "en-US", "2024-04-03 2024-03-04"),
        ("03/04/2024", ["USD 12.50"], None, "2024-03-04 2024-04-03"),
        ("05.03.2018", ["05.25.2018"], None, "2018-05-03"),
        ("15/03/24", ["14 April 2024"], "en-ZA", DAY),
        ("24/03/15", ["2024/04/14"], None, DAY),
        ("24/03/15", ["24/03/15", "¥1,200"], None, DAY),
        ("24/03/15", ["£1.20"], None, "2015-03-24"),
        ("15/03/67", ["฿120.00"], None, DAY),
        ("16/07/2016", ["ETB 120.00"], "en-GB", "2024-03-25 2016-07-16"),
        ("16/07/2016", ["120.00 Birr"], None, "2024-03-25 2016-07-16"),
        ("16/07/2016", ["ደረሰኝ"], None, "2024-03-25 2016-07-16"),
        (f"{date.today():%d/%m/%Y}", ["ETB 120.00", "25/01/2050"], None, str(date.today())),
    ],
)
def test_the_rest_of_the_document_has_a_say(text, others, locale, readings):
    assert [*map(str, read_date(text, conventions_of(others, locale)))] == readings.split()


@pytest.mark.parametrize("locale", LOCALES)
def test_what_a_locale_prints_is_read_back(locale):
    draw = random.Random(locale)
    for _ in range(40):
        day = date(2001, 1, 1) + timedelta(draw.randrange(12_000))
        text = format_date(day, draw.choice(["short", "medium", "long", "full"]), locale)
        assert read_date(text, Conventions(locale)) == [day], text
        assert str(day.year) not in text or day in read_date(text), text
        assert regex.search(PRINTED_DATE, text), text


@pytest.mark.parametrize("locale", [None, *LOCALES])
def test_a_date_in_full_shows_at_which_end_a_short_year_stands(locale):
    draw = random.Random(locale or "")
    for _ in range(20):
        day = date(draw.randint(2010, 2025), draw.randint(1, 12), draw.randint(13, 28))
        conventions = conventions_of([str(day + timedelta(30))], locale)
        text = day.strftime(draw.choice(["%d/%m/%y", "%d.%m.%y", "%d-%m-%Y"]))
        if abs(day.day - day.year % 100) > 2:
            assert read_date(text, conventions) == [day], text


def test_only_a_real_day_in_iso_form_is_a_date_of_data():
    assert iso_date(DAY) == date(2024, 3, 15)
    assert [*filter(None, map(iso_date, ["2024-02-31", "20240315", 20240315, None]))] == []
