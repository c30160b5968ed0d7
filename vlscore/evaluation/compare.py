"""Whether a value is the true one, as a person would judge it.

The truth decides what is compared: a date, an amount or text. A field of `data` and a plain
question's answer come under one rule: a short sentence may frame the value, but an answer that
offers a second date or amount, or more of the page, is not right.
"""

import json
import math
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Literal

import regex
from rapidfuzz.distance import Indel, Levenshtein

from ..values.amounts import as_decimal, without_unit
from ..values.conventions import UNKNOWN, Conventions
from ..values.dates import read_date, split_dates
from ..values.text import fold
from .cells import Stored
from .framing import NUMBER, PERCENTAGE, TIME, Amount, amount_of, amounts_in, texts_in

# `unclear`: the truth reads two ways, and the value is one of them.
Verdict = Literal["right", "near", "wrong", "unclear"]

_DECIMAL_POINT = Conventions("en-US", decimal_mark=".")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_MOST_EXTRA_WORDS = 25  # around the value, in a sentence
_MOST_STRAY_WORDS = 3  # beside the value, in a near miss
_MOST_PAIRED = 50  # unmatched items of a list
_NEAR = 0.8  # of two texts' characters are the same, and in the same order
_ABSENT = {"", "null", "none", "n/a", "-"}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_BESIDE_A_DATE = regex.compile(
    r"(?:\p{L}+[.,]* )?[ .,日일]*(?:(?:t|at )?\d+:[\d:.+z -]+(?:[ap]m)?)?"
)
_CODE = regex.compile(r"\p{Latin}+[-/]?\d+|\d+[-/]?\p{Latin}+\d*")  # CAD1001, R-17, 12E45
_WRITTEN_AS_MONEY = regex.compile(r"\d[.,]\d|\p{Sc}")
_PUNCTUATION = regex.compile(r"(?!(?<=\d)[.,]\d|(?<![\w-])-\p{Sc}?\d)[\p{P}\s\p{C}]")


def compare(truth: str, value: Any, conventions: Conventions = UNKNOWN) -> Verdict:
    """The verdict on any JSON value, or on an answer's text. None is a value that is missing."""
    if isinstance(value, list):
        return _compare_lists(truth, value, conventions)
    if isinstance(truth, Stored) and not isinstance(value, bool) and value == truth.value:
        return "right"
    text = shown(value)
    if is_absent(truth) or not text.strip():
        return "right" if is_absent(truth) and is_absent(text.rstrip(".")) else "wrong"
    is_same = _folded(truth).replace(" ", "") == _folded(text).replace(" ", "")
    if is_same and not isinstance(value, float):  # the truth's 1.234 may be 1234
        return "right"
    if len(text.split()) > len(truth.split()) + _MOST_EXTRA_WORDS:
        return "wrong"
    if (said := as_boolean(truth)) is not None:
        answered = as_boolean(regex.split(r"[.,!](?!\d)", text)[0])
        if answered is not None or not truth.isdecimal():
            return "right" if answered == said else "wrong"
    if truth.isdecimal() and is_date(text):
        truth = _numbered_day(truth)
    if is_date(truth):
        return _compare_dates(truth, text, conventions)
    if _is_number(value):  # which cannot carry the unit of "2 kg"
        truth = truth if is_amount(truth) else without_unit(truth)
    # Letters on a whole number make a code, unless the value shows that money was asked for.
    is_money = _is_number(value) or _WRITTEN_AS_MONEY.search(text)
    if is_amount(truth) or (_CODE.fullmatch(truth) and is_money and amount_of(truth)):
        return _compare_amounts(truth, value, conventions)
    return _compare_texts(truth, text)


def shown(value: Any) -> str:
    """A JSON value as text."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def is_absent(text: str) -> bool:
    """Whether it says that there is no value."""
    return fold(text) in _ABSENT


def as_boolean(text: str) -> bool | None:
    return _BOOLEANS.get(fold(text))


def is_date(text: str) -> bool:
    """Whether it is one date, with at most a weekday and a time beside it."""
    found, rest = split_dates(text)
    return len(found) == 1 and bool(_BESIDE_A_DATE.fullmatch(rest))


def is_amount(text: str) -> bool:
    """Whether it is an amount or a percentage, and no identifier such as `0042` or `CAD1001`."""
    is_identifier = _CODE.fullmatch(text) or regex.fullmatch(r"0[\d ]+", text)
    return not is_identifier and amount_of(text) is not None


def reads_two_ways(truth: str, conventions: Conventions = UNKNOWN) -> bool:
    if isinstance(truth, Stored):
        return False
    if is_date(truth):
        return len(read_date(truth, conventions)) > 1
    amount = amount_of(truth, conventions)
    return amount is not None and len(amount.readings) > 1


def listed_items(truth: str) -> list[Any]:
    """The items in a cell that is JSON, or else has them between `;`, `|`, lines or commas."""
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(truth), list):
            return [item for item in items if not is_absent(shown(item))]
    texts = regex.split(r"[;|\n]" if regex.search(r"[;|\n]", truth) else ",", truth)
    return [text.strip() for text in texts if not is_absent(text)]


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _numbered_day(digits: str) -> str:
    """The date that a spreadsheet counts as 45322, or that is written 20240131."""
    if len(digits) == 5:
        return str(_SPREADSHEET_EPOCH + timedelta(int(digits)))
    return str(next(iter(read_date(digits)), digits))


def _for_the_answer(truth: str, conventions: Conventions) -> Conventions:
    """How to read an answer, which copies its document and need not be written as the truth is.

    Only a truth that reads two ways itself may have been copied from the document too.
    """
    return conventions if reads_two_ways(truth) else Conventions(conventions.locale)


def _by_readings(true: Sequence[object], offered: Sequence[object]) -> Verdict | None:
    """None if no reading of the value is a reading of the truth."""
    if not set(true) & set(offered):
        return None
    return "right" if len(true) == 1 or true == offered else "unclear"


def _one_slip(a: str, b: str) -> bool:
    """Whether one character is changed, added or lost, among enough that it is no chance."""
    return min(len(a), len(b)) >= 4 and Levenshtein.distance(a, b, score_cutoff=1) == 1


def _compare_dates(truth: str, text: str, conventions: Conventions) -> Verdict:
    [true], _ = split_dates(truth, conventions)
    conventions = _for_the_answer(truth, conventions)
    found, rest = split_dates(text, conventions)
    offered, *others = found or [read_date(text, conventions)]
    numbers = NUMBER.findall(TIME.sub("", PERCENTAGE.sub("", rest)))
    if not offered or len(numbers) > 1 or any(not set(offered) & set(each) for each in others):
        return "wrong"
    if verdict := _by_readings(true, offered):
        return verdict
    day, true_day = offered[0], true[0]
    is_swapped = (day.year, day.day, day.month) == (true_day.year, true_day.month, true_day.day)
    return "near" if is_swapped or _one_slip(str(true_day), str(day)) else "wrong"


def _compare_amounts(truth: str, value: Any, conventions: Conventions) -> Verdict:
    true = amount_of(truth, _DECIMAL_POINT if isinstance(truth, Stored) else conventions)
    if _is_number(value):
        found = [Amount([as_decimal(value)])]
    else:
        found = amounts_in(shown(value), _for_the_answer(truth, conventions))
    if not true or not found:
        return "wrong"
    # A tax rate may stand beside a total, and a total beside a rate.
    offered, *others = [each for each in found if each.is_percentage == true.is_percentage] or found
    if any(each.readings != offered.readings for each in others):
        return "wrong"
    if true.currencies and offered.currencies and not true.currencies & offered.currencies:
        return "wrong"
    is_negative = offered.readings[0] < 0  # where a sign reads two ways, only the likelier counts
    readings = [each for each in offered.readings if (each < 0) == is_negative]
    if offered.is_percentage != true.is_percentage:  # 19% is both 19 and 0.19
        if true.currencies or offered.currencies:
            return "wrong"
        readings = readings + [each.scaleb(2 if true.is_percentage else -2) for each in readings]
    is_near = _is_near(true.readings[0], readings[0])
    return _by_readings(true.readings, readings) or ("near" if is_near else "wrong")


def _is_near(true: Decimal, amount: Decimal) -> bool:
    """Whether one digit, the sign or the decimal point is off."""
    texts = [f"{true:.2f}", f"{amount:.2f}"]
    if all(text.endswith(".00") for text in texts):
        texts = [text.removesuffix(".00") for text in texts]
    digits = {"".join(map(str, each.as_tuple().digits)).strip("0") for each in (true, amount)}
    return len(digits) == 1 or _one_slip(*texts)


def _folded(text: str) -> str:
    """In lower case and with single spaces. Unlike `fold`, it keeps accents, which count here."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-").split())


def _bare(text: str) -> str:
    """Without spaces and punctuation, but for a number's point and its minus."""
    return str(_PUNCTUATION.sub("", text))


def _compare_texts(truth: str, text: str) -> Verdict:
    parts = list(texts_in(_folded(text)))
    if _bare(_folded(truth)) in filter(None, map(_bare, parts)):
        return "right"
    return "near" if any(_resembles(fold(truth), fold(part)) for part in parts) else "wrong"


def _resembles(truth: str, text: str) -> bool:
    true_words, words = (" ".join(regex.findall(r"\w+", each)) for each in (truth, text))
    stray = len(words.split()) - len(true_words.split())
    holds = f" {true_words} " in f" {words} " and stray <= _MOST_STRAY_WORDS
    begins = f"{true_words} ".startswith(f"{words} ") and 2 * len(words) >= len(true_words)
    return holds or begins or Indel.normalized_similarity(_bare(truth), _bare(text)) >= _NEAR


def _compare_lists(truth: str, values: list[Any], conventions: Conventions) -> Verdict:
    """Items may come in any order. It is a near miss when at least half of them are right."""
    items, alike = listed_items(truth), defaultdict(list)
    fields = sorted({key for item in items if isinstance(item, dict) for key in item})
    for value in values:
        alike[_gist(value, fields, conventions)].append(value)
    verdicts = [_take(item, alike[_gist(item, fields, conventions)], conventions) for item in items]
    # Trying every pair finds an item that a sentence frames, but its time grows as the square.
    if len(left := [value for group in alike.values() for value in group]) <= _MOST_PAIRED:
        pairs = zip(items, verdicts, strict=True)
        verdicts = [verdict or _take(item, left, conventions) for item, verdict in pairs]
    matched, most = sum(map(bool, verdicts)), max(len(items), len(values))
    if matched == most:
        return "unclear" if "unclear" in verdicts else "right"
    return "near" if 2 * matched >= most else "wrong"


def _gist(item: Any, fields: list[str], conventions: Conventions) -> Hashable:
    """What is left of an item without its spelling, so that equal ones can be looked up."""
    if isinstance(item, dict):
        return tuple(_gist(item.get(field), [], conventions) for field in fields)
    if _is_number(item):
        return as_decimal(item)
    if is_date(text := shown(item)):
        return tuple(read_date(text, conventions)[:1])
    amount = amount_of(text, conventions)
    return amount.readings[0] if amount else _bare(_folded(text))


def _take(item: Any, values: list[Any], conventions: Conventions) -> Verdict | None:
    """Remove the first value that matches the item. None if no value does."""
    for index, value in enumerate(values):
        if (verdict := _compare_item(item, value, conventions)) in ("right", "unclear"):
            del values[index]
            return verdict
    return None


def _compare_item(item: Any, value: Any, conventions: Conventions) -> Verdict:
    """An object is right if every field that the truth gives it is."""
    if not isinstance(item, dict):
        truth = Stored(shown(item), item) if _is_number(item) else shown(item)
        return compare(truth, value, conventions)
    if not isinstance(value, dict):
        return "wrong"
    verdicts = (_compare_item(child, value.get(key), conventions) for key, child in item.items())
    return next((verdict for verdict in verdicts if verdict != "right"), "right")
