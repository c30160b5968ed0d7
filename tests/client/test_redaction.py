"""The key is taken out of an endpoint's words, however they spell it."""

import json
import random
import string
from base64 import b64encode, urlsafe_b64encode
from urllib.parse import quote

import pytest

from vlscore.client.redaction import Redactor

ESCAPES = [
    lambda text: json.dumps(text).replace("/", "\\/"),
    lambda text: "".join(f"\\u{ord(character):04X}" for character in text),
    lambda text: "".join(f"&#{ord(character)};" for character in text),
    lambda text: text.replace("&", "&amp;").replace("/", "&#x2F;").replace("+", "&plus;"),
    lambda text: quote(text, safe=""),
    repr,
]
ENCODINGS = [
    lambda text: text,
    lambda text: text[:24] + "...",
    lambda text: text.encode("utf-16-le").decode(),
    lambda text: text.encode().hex(),
    lambda text: b64encode(text.encode()).decode(),
    lambda text: urlsafe_b64encode(text.encode()).decode(),
]


def test_a_key_is_found_in_any_spelling():
    draw = random.Random(0)
    for _ in range(300):
        key = "".join(draw.choices(string.ascii_letters + "0123456789/+=", k=draw.randint(20, 90)))
        word = draw.choice(ENCODINGS)("x" * draw.randrange(3) + key)
        for escape in draw.choices(ESCAPES, k=draw.randrange(3)):
            word = escape(word)
        assert Redactor([key]).json({word: [f"It was {word} then", 1]}) == {
            "[key]": ["It was [key] then", 1]
        }


@pytest.mark.parametrize("key", ["", "none", "anything", "k3y/0123456789+abcdefghij"])
def test_other_words_are_left_as_they_are(key):
    text = "none, anything: 0123456789 https://example.com/a%20b?c=&amp;\\u0041 \ud800 發票"
    assert Redactor([key]).text(text) == text
