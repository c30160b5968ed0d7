"""Whether a value is the true one, as a person would judge it.

The truth decides what is compared: a date, an amount or text. A field of `data` and a plain
question's answer come under one rule: a short sentence may frame the value, but an answer that
offers a second date or amount, or more of the page, is not right.
"""

import json
import unicodedata
from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from difflib import SequenceMatcher
from typing import Any, Literal

import regex

from ..values.printed import amounts, dates, plain, split_dates

Verdict = Literal["right", "near", "wrong"]

# With no locale, the truth and the value are read by each convention in turn, both by the same.
CONVENTIONS = ("de-DE", "en-US")
_SPREADSHEET_EPOCH = date(1899, 12, 30)

_MOST_EXTRA_WORDS = 25  # around the value, in a sentence
_MOST_STRAY_WORDS = 3  # beside the value, in a near miss
_NEAR = 0.8  # difflib's ratio
_ABSENT = {"", "null", "none", "n/a", "-"}
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_LEAD_IN = regex.compile(
    r"(?:\b(?:is|was|are|reads|says|shows|by|from|called|named)\b:?|: ) ?(?=(?:an? |the )?(.+))"
)
_SEQUEL = regex.compile(r"(.+?) (?:is|was|issued) (?:the|this)\b")
_QUOTED = regex.compile(r'["\u201c]([^"\u201d]+)["\u201d]|\*\*(.+?)\*\*')
_NUMBER = regex.compile(r"\d+(?:[.,']\d+| \d{3}(?!\d))*")
_BESIDE_A_DATE = regex.compile(
    r"(?:\p{L}+[.,]* )?[ .,日일]*(?:(?:t|at )?\d+:[\d:.+z -]+(?:[ap]m)?)?"
)
_GLUED = regex.compile(r"\p{Latin}+[-/]?\d(?:[\d.,]*\d)?|\d(?:[\d.,]*\d)?[-/]?\p{Latin}+")
_NOT_AMOUNTS = regex.compile(r"[\d.,]+ ?%|\d+:\d\d(?::\d\d)?")


def compare(truth: str, value: Any, locale: str | None = None) -> Verdict:
    """`value` is any JSON value, or an answer's text. None stands for one that is missing."""
    if isinstance(value, list):
        return _compare_lists(truth, value, locale)
    text = shown(value)
    if plain(truth) in _ABSENT or not text.strip():
        return "right" if {plain(truth), plain(text).rstrip(".")} <= _ABSENT else "wrong"
    same = _folded(truth).replace(" ", "") == _folded(text).replace(" ", "")
    if same and not isinstance(value, float):  # the truth's 1.234 may be 1234
        return "right"
    if len(text.split()) > len(truth.split()) + _MOST_EXTRA_WORDS:
        return "wrong"
    if plain(truth) in _BOOLEANS:
        word = regex.split(r"[.,!]", plain(text))[0]
        return "right" if _BOOLEANS.get(word) == _BOOLEANS[plain(truth)] else "wrong"
    if truth.isdecimal() and is_date(text):
        truth = _day_numbered(truth)
    compared = _compare_dates if is_date(truth) else _compare_amounts if is_amount(truth) else None
    if not compared:
        return _compare_texts(truth, text)
    given = value if isinstance(value, float) else text
    return _best([compared(truth, given, each) for each in ([locale] if locale else CONVENTIONS)])


def shown(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def is_date(text: str) -> bool:
    """Beside the date there is at most a weekday and a time."""
    found, rest = split_dates(text)
    return len(found) == 1 and bool(_BESIDE_A_DATE.fullmatch(rest))


def is_amount(text: str) -> bool:
    """Digits that begin with a zero are an identifier, whose zeros count."""
    return bool(amounts(text)) and not regex.fullmatch(r"0[\d ]+", text)


def _day_numbered(digits: str) -> str:
    """The date that a spreadsheet counts as 45322, or that is written 20240131."""
    if len(digits) == 5:
        return str(_SPREADSHEET_EPOCH + timedelta(int(digits)))
    return str(next(iter(dates(digits)), digits))


def _best(verdicts: list[Verdict]) -> Verdict:
    return "right" if "right" in verdicts else "near" if "near" in verdicts else "wrong"


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _bare(text: str) -> str:
    """Without spaces and punctuation, but for the point in a number."""
    return str(regex.sub(r"(?!(?<=\d)[.,]\d)[\p{P}\s\p{C}]", "", text))


def _one_slip(a: str, b: str) -> bool:
    """One character is changed, added or lost, among enough that it is no chance."""
    edits = [op for op in SequenceMatcher(None, a, b).get_opcodes() if op[0] != "equal"]
    changed = sum(max(a1 - a0, b1 - b0) for _, a0, a1, b0, b1 in edits)
    in_place = len(a) == len(b) and sum(x != y for x, y in zip(a, b, strict=True)) == 1
    return min(len(a), len(b)) >= 4 and (changed == 1 or in_place)


def _compare_dates(truth: str, value: str | float, locale: str) -> Verdict:
    [[true, *_]], _ = split_dates(truth, locale)
    found, rest = split_dates(str(value), locale)
    offered = {readings[0] for readings in found} or set(dates(str(value), locale))
    if len(offered) != 1 or len(_NUMBER.findall(_NOT_AMOUNTS.sub("", rest))) > 1:
        return "wrong"
    day = offered.pop()
    swapped = (day.year, day.day, day.month) == (true.year, true.month, true.day)
    near = swapped or _one_slip(str(true), str(day))
    return "right" if day == true else "near" if near else "wrong"


def _compare_amounts(truth: str, value: str | float, locale: str) -> Verdict:
    true = amounts(truth, locale)[0]
    offered = {Decimal(repr(value))} if isinstance(value, float) else _amounts_in(value, locale)
    if len(offered) != 1:
        return "wrong"
    amount = offered.pop()
    same_digits = amount.normalize().as_tuple().digits == true.normalize().as_tuple().digits
    form = ".2f" if true % 1 or amount % 1 else ".0f"
    near = same_digits or _one_slip(format(true, form), format(amount, form))
    return "right" if amount == true else "near" if near else "wrong"


def _amounts_in(text: str, locale: str) -> set[Decimal]:
    rest = _NOT_AMOUNTS.sub(" ", split_dates(text, locale)[1])
    numbers = _NUMBER.findall(rest)
    for part in _unframed(plain(text)) if len(numbers) <= 2 else ():
        # As a whole where it can be, which keeps its sign.
        readings = amounts(part.rstrip("."), locale)
        if readings and len(_NUMBER.findall(part)) >= len(numbers):
            return {readings[0]}
    if not all(amounts(word) for word in _GLUED.findall(rest)):  # INV-123 is not 123
        return set()
    return {amount for number in numbers for amount in amounts(number, locale)[:1]}


def _unframed(text: str) -> Iterator[str]:
    """The whole of an answer, and each part that a sentence may be giving as the value."""
    yield text
    for match in _LEAD_IN.finditer(text):
        if ":" not in text[: match.start()]:  # or it is the last of a list of fields
            yield from (text[match.end() :], match[1])
    if match := _SEQUEL.match(text):
        yield match[1]
    if len(quoted := _QUOTED.findall(text)) == 1:
        yield "".join(quoted[0])


def _compare_texts(truth: str, text: str) -> Verdict:
    parts = list(_unframed(_folded(text)))
    if _bare(_folded(truth)) in filter(None, map(_bare, parts)):
        return "right"
    return "near" if any(_resembles(plain(truth), plain(part)) for part in parts) else "wrong"


def _resembles(truth: str, text: str) -> bool:
    true_words, words = (" ".join(regex.findall(r"\w+", each)) for each in (truth, text))
    stray = len(words.split()) - len(true_words.split())
    holds = f" {true_words} " in f" {words} " and stray <= _MOST_STRAY_WORDS
    begins = f"{true_words} ".startswith(f"{words} ") and 2 * len(words) >= len(true_words)
    return holds or begins or SequenceMatcher(None, _bare(truth), _bare(text)).ratio() >= _NEAR


def _compare_lists(truth: str, values: list[Any], locale: str | None) -> Verdict:
    """In any order. It is a near miss when at least half of the items are right."""
    try:
        listed = json.loads(truth)
    except ValueError:
        listed = None
    if not isinstance(listed, list):
        listed = regex.split(r"[;|\n]" if regex.search(r"[;|\n]", truth) else ",", truth)
    items = [text for item in listed if plain(text := shown(item).strip()) not in _ABSENT]
    left = list(values)
    for item in items:
        for index, value in enumerate(left):
            if compare(item, value, locale) == "right":
                del left[index]
                break
    matched, most = len(values) - len(left), max(len(items), len(values))
    return "right" if matched == most else "near" if 2 * matched >= most else "wrong"
