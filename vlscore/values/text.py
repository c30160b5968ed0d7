"""Text folding: one spelling for all the ways in which the same characters are printed."""

import unicodedata

import regex

LONGEST_VALUE = 100  # characters. Longer text is no amount and no date

# In the scripts of South and Southeast Asia a mark is a vowel, and tells one word from another.
_ACCENT = regex.compile(r"(?V1)[[\p{Mn}\p{Cf}]--[\u0900-\u0eff\u1000-\u109f\u1780-\u17ff]]")
_OTHER_DIGIT = regex.compile(r"[^\D0-9]")
_LOOKALIKES = str.maketrans(
    dict.fromkeys("\u2212\u2010\u2012\u2013\u2014\u2015", "-")
    | {"\u2019": "'", "\u02bc": "'", "\u0142": "l", "\u0131": "i", "\u060c": ","}
    | {"\u066c": "'"}  # Arabic's thousands separator, as a mark that is never a decimal one
)


def fold(text: str) -> str:
    """`text` in lower case, with no accents, and with ASCII digits, dashes and single spaces."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
        text = _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)
        text = unicodedata.normalize("NFC", text.casefold()).translate(_LOOKALIKES)
    return " ".join(text.lower().split())
