"""Reading a request's fields, with no model."""

import json
import random

import pytest
from typer.main import get_command

from processing.errors import RequestError
from vlscore.command.main import app
from vlscore.contract.settings import Settings
from vlscore.wire.body import parse_body
from vlscore.wire.chat import ChatRequest
from vlscore.wire.scoring import read_scoring

SETTINGS = Settings()
FRAME = "data:image/jpeg;base64,/9j/AAAA"


def read_chat(content="Hello", **fields):
    chat = {"messages": [{"role": "user", "content": content}], **fields}
    return ChatRequest.read(chat, SETTINGS).internal(SETTINGS)


def read(**fields):
    return read_scoring({"prompt": "Hello", **fields}, SETTINGS)


@pytest.mark.parametrize("reader", [read, read_chat])
def test_a_prompt_cache_key_reaches_the_request_and_is_never_shown(reader):
    request = reader(prompt_cache_key="s3cret")
    assert request.fields.prompt_cache_key == "s3cret"
    assert "s3cret" not in repr(request)
    assert reader(prompt_cache_key=" ").fields.prompt_cache_key is None
    with pytest.raises(RequestError, match="256") as refusal:
        reader(prompt_cache_key="s3cret" * 50)
    assert "s3cret" not in refusal.value.message


def test_a_named_question_lays_its_fields_over_the_requests():
    request = read(locale="de-DE", recheck=False, questions={"a": {"locale": "en-GB"}, "b": "Who?"})
    a, b = (question.fields for question in request.questions.values())
    assert (a.locale, a.recheck, a.prompt) == ("en_GB", False, "Hello")
    assert (b.locale, b.recheck, b.prompt) == ("de_DE", False, "Who?")


def test_each_command_has_the_flags_that_suit_it():
    flags = {
        name: {flag for option in command.params for flag in option.opts + option.secondary_opts}
        for name, command in get_command(app).commands.items()
    }
    assert {"-p", "--schema", "--no-recheck", "--labels", "--each-page"} <= flags["ask"]
    assert {"--preset", "--locale", "--no-skip-blank"} <= flags["batch"] & flags["eval"]
    assert {"--pages", "--text-layer", "--max-new-tokens"} <= flags["convert"]
    assert "--preset" not in flags["convert"]
    assert not any("--prompt-cache-key" in own for own in flags.values())


@pytest.mark.parametrize("field", ["schema", "labels", "questions"])
@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("// ours {v2}\r\n", "comment"),
        ("\ufeff /* a\nb */ ", "comment"),
        ("# one\n# two\n", "comment"),
        ("```json\n", "fence"),
    ],
)
def test_what_stands_before_json_text_is_named(field, start, cause):
    with pytest.raises(RequestError, match=cause) as refusal:
        read(**{field: start + '{"a": "b"}'})
    assert refusal.value.param == field


def test_labels_may_begin_like_a_comment():
    assert [*read(labels="#1, #2 [old]").questions[""].task.labels] == ["#1", "#2 [old]"]


def test_a_schema_in_another_language_is_quoted():
    with pytest.raises(RequestError, match=r"begins with .type: object"):
        read(schema="type: object")


@pytest.mark.parametrize(
    "part",
    [
        {"type": "video_url", "video_url": [FRAME, FRAME]},
        {"type": "video_url", "video_url": {"url": [FRAME, FRAME]}},
        {"type": "video_url", "video_url": {"url": "data:video/jpeg;base64,/9j/AAAA,/9j/AAAA"}},
        {"type": "video", "video": [FRAME, FRAME]},
    ],
)
def test_a_clip_sent_as_frames_is_told_so(part):
    with pytest.raises(RequestError, match="each frame"):
        read_chat([part])


@pytest.mark.parametrize("content_type", ["", "application/json; charset=ISO-8859-1"])
def test_a_body_in_utf_8_is_never_misread(content_type):
    draw = random.Random(0)
    pieces = ["a", " ", "é", "Ã©", "€", "я", "請", "😀", "+ADw-", "~{", "\x1b$B", "\0", "\x7f"]
    for _ in range(300):
        fields = {"prompt": "".join(draw.choices(pieces, k=draw.randint(1, 8)))}
        body = json.dumps(fields, ensure_ascii=False).encode()
        assert parse_body(body, content_type, b"", SETTINGS) == fields


@pytest.mark.parametrize("prompt", ["é", "Größe?", "5 € für Müller", "Ã"])
def test_a_code_page_is_read_only_if_it_is_declared(prompt):
    body = json.dumps({"prompt": prompt}, ensure_ascii=False).encode("cp1252")
    assert parse_body(body, "text/plain; charset=latin1", b"", SETTINGS) == {"prompt": prompt}
    with pytest.raises(RequestError, match="UTF-8"):
        parse_body(body, "", b"", SETTINGS)
