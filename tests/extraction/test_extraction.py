"""From the model's own spelling to `data`: layouts, printed values, second opinions and loops."""

import json
import math
import random
from unittest import mock

import pytest
from transformers import AutoTokenizer

from plugins.boxes import BoxFormat
from vlscore.contract.request import Logprob
from vlscore.engine.grammar import Grammars
from vlscore.extraction.plain_question import plain_question, stated_value
from vlscore.text.fence import Unfencer, json_rules

from ..conftest import SMOLVLM
from ..schema.test_schemas import NUMBER, fields, read
from ..support import qwen_files
from ..support.pictures import b64, mosaic
from ..support.scripted import answering, counting_work, writing

IMAGE = b64(mosaic(1))
TEXT, DATE = {"type": "string"}, {"type": "string", "format": "date"}


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


DATA = {"name": "a ``` b", "lines": [{"n": 1.5}]}
SCHEMA = fields(name=TEXT, lines={"type": "array", "items": fields(n=NUMBER)})


@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize("frame", ["%s", " %s", "```json\n%s\n```", "\n```\n%s\n```"])
def test_callers_get_plain_json_however_the_model_spelt_it(score, indent, frame):
    text = json.dumps(DATA, indent=indent)
    form = {"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA}}
    with writing(score, frame % text):
        reply = score(prompt="Go", schema=SCHEMA)
        messages = [{"role": "user", "content": "Go"}]
        [choice] = score(messages=messages, response_format=form, logprobs=True)["choices"]
    assert (reply["result"], reply["data"], choice["message"]["content"]) == (text, DATA, text)
    assert "".join(row["token"] for row in choice["logprobs"]["content"]).strip() == text


BOXES = (
    '{"bbox_2d": [12, 340, 517, 998], "label": "cat"}',
    '{"bbox_2d": [0, 5, 66, 70], "label": "猫"}',
)
SPELLINGS = {
    "schema": [
        json.dumps(DATA),
        *(f"```json\n{json.dumps(DATA, indent=indent)}\n```" for indent in (2, 4)),
    ],
    "locate": [
        *(f"```json\n[\n{gap}{BOXES[0]},\n{gap}{BOXES[1]}\n]\n```" for gap in ("\t", "  ", "    ")),
        "```json\n[]\n```",
    ],
}


@pytest.mark.parametrize(
    "family",
    ["qwen3-vl", "qwen3.5", "qwen2.5-vl", "qwen2-vl", "gemma4", "onevision", "r-4b", "smolvlm"],
)
def test_no_token_of_a_familys_json_or_boxes_is_masked(scorers, family):
    scorer = scorers(family)
    with writing(scorer, SPELLINGS["schema"][1]):
        assert scorer(prompt="Go", schema=SCHEMA)["data"] == DATA
    if (boxes := scorer.service.text_processor.plugin.boxes) and boxes.schema:
        with writing(scorer, SPELLINGS["locate"][0]):
            reply = scorer(image=IMAGE, locate="cats")
        assert [found["label"] for found in reply["objects"]] == ["cat", "猫"]
        assert json.loads(reply["result"]) == [*map(json.loads, BOXES)]


@pytest.mark.parametrize("vocabulary", ["qwen", "smolvlm"])
@pytest.mark.parametrize("task", SPELLINGS)
def test_nor_in_a_whole_vocabulary(vocabulary, task):
    """Its tokens, such as `"},\\n`, cross more boundaries than the tiny checkpoints' do."""
    if vocabulary == "qwen":
        tokenizer, grammars = qwen_files.whole_tokenizer(), qwen_files.whole_grammars()
    else:
        tokenizer = AutoTokenizer.from_pretrained(SMOLVLM)
        grammars = Grammars(tokenizer, len(tokenizer), [tokenizer.eos_token_id])
    rule = read(SCHEMA if task == "schema" else BoxFormat.schema).lark(as_printed=task == "schema")
    for text in SPELLINGS[task]:
        matcher = grammars.matcher(json_rules("start", rule, fenced=True))
        for token in tokenizer.encode(" " * (vocabulary == "smolvlm") + text):
            assert matcher.compute_logit_bias()[token], (text, tokenizer.decode(token))
            matcher.consume_token(token)
        assert matcher.is_accepting()


def test_no_delta_holds_part_of_a_fence():
    draw, text = random.Random(0), json.dumps(DATA, indent=1).encode()
    for _ in range(200):
        unfencer, left, passed = Unfencer(), b" ```json\n%s\n```" % text, b""
        while left:
            size = draw.randint(1, 9)
            passed, left = passed + unfencer.strip(left[:size]), left[size:]
        assert passed.strip() == text


def test_white_space_is_bounded_and_never_meets_a_stop(score):
    def chat(**options):
        bias = {score.service.text_processor.encode(blank)[0]: 100 for blank in ("\n", " ")}
        form = {"type": "json_schema", "json_schema": {"schema": fields(a={"type": "null"})}}
        messages = [{"role": "user", "content": "Go"}]
        reply = score(messages=messages, response_format=form, logit_bias=bias, **options)
        return reply["choices"][0]["message"]["content"]

    assert json.loads(chat(max_tokens=250)) == {"a": None}
    assert chat(stop="\n") == '{"a": null}'


@pytest.mark.parametrize(
    ("schema", "printed", "locale", "value", "warnings"),
    [
        (DATE, "20/12/2012", None, "2012-12-20", []),
        (DATE, "3. März 2024", None, "2024-03-03", []),
        (DATE, "03/04/24 10:15", None, "2024-04-03", ["ambiguous_date"]),
        (DATE, "03/04/24", "en-US", "2024-03-04", []),
        (DATE, "2024-03-04", "en-GB", "2024-03-04", []),
        ({"anyOf": [DATE, {"type": "null"}]}, "N/A", None, None, []),
        (NUMBER, "1.234,50 €", None, 1234.5, []),
        (NUMBER, "$1,234", None, 1234, []),
        (NUMBER, "1,234", None, 1234, ["ambiguous_amount"]),
        (NUMBER, "1.234", "de-DE", 1234, []),
        (NUMBER, "1.234", None, 1.234, ["ambiguous_amount"]),
        ({"type": ["number", "string"]}, "1,5", None, "1,5", []),
    ],
)
def test_printed_values_are_converted(score, schema, printed, locale, value, warnings):
    schema = fields(rows={"type": "array", "items": {"$ref": "#/$defs/a"}}) | {
        "$defs": {"a": schema}
    }
    with writing(score, json.dumps({"rows": [printed]}, ensure_ascii=False)):
        reply = score(prompt="Go", schema=schema, locale=locale)
    assert reply["data"] == json.loads(reply["result"]) == {"rows": [value]}
    assert codes(reply) == warnings


def test_a_key_that_is_written_twice_keeps_its_last_value(score):
    schema = {"type": "object", "additionalProperties": {"type": "array", "items": NUMBER}}
    with writing(score, '{"a": ["1,5", "2,5"], "a": ["3,5"]}'):
        reply = score(prompt="Go", schema=schema)
    assert (reply["data"], list(reply["confidence"])) == ({"a": [3.5]}, ["/a/0"])


def test_an_unknown_locale_is_refused(score):
    assert score(prompt="Go", schema=DATE, locale="German")["error"]["param"] == "locale"


def test_an_unreadable_date_is_asked_for_under_the_schema_and_flagged(score):
    turns = [('{"a": "x", "day": "Monday"}', 0.99), ('{"a": "y", "day": "2024-03-04"}', 0.99)]
    with answering(score, {"JSON": turns}):
        reply = score(prompt="Go", schema=fields(a=TEXT, day=DATE))
    assert (reply["data"], codes(reply)) == ({"a": "x", "day": "2024-03-04"}, ["value_guessed"])


@pytest.mark.parametrize(
    ("schema", "first", "second", "value"),
    [
        (TEXT, ('"Acne"', 0.6), ("The due total is Acme B.V.", 0.99), "Acme B.V."),
        (TEXT, ('"Acne"', 0.8), ("Acme", 0.5), "Acne"),
        (TEXT, ('"Acne"', 0.6), ("There is none.", 0.99), "Acne"),
        (TEXT | {"maxLength": 4}, ('"Acne"', 0.6), ("Acme Ltd", 0.99), "Acne"),
        (DATE, ('"Monday"', 0.99), ("20 Dec 2012.", 0.9), "2012-12-20"),
        (NUMBER, ("7.5", 0.6), ("RM 9.50.", 0.99), 9.5),
        (NUMBER, ("1.234", 0.999), ("1.234,50", 0.9), 1234.5),
        ({"type": ["number", "null"]}, ("null", 0.3), ("9.50", 0.99), None),
    ],
)
def test_a_doubtful_field_takes_the_surer_of_two_answers(scorers, schema, first, second, value):
    scorer = scorers(cache_mb=0)
    answers = {"JSON": (f'{{"dueTotal": {first[0]}}}', first[1]), "What is the due total?": second}
    with answering(scorer, answers), counting_work(scorer) as (encoded, calls):
        reply = scorer(image=IMAGE, schema=fields(dueTotal=schema))
    assert reply["data"] == json.loads(reply["result"]) == {"dueTotal": value}
    assert len(encoded) == 1
    assert (
        sum(map(sum, calls))
        <= reply["usage"]["prompt_tokens"] + reply["usage"]["completion_tokens"]
    )


@pytest.mark.parametrize(
    ("locale", "day", "warnings"),
    [("en-GB", "2019-01-09", []), (None, "2019-09-01", ["ambiguous_date"])],
)
def test_a_date_that_the_model_converted_is_held_to_the_locale(score, locale, day, warnings):
    answers = {"JSON": ('{"a": "2019-09-01"}', 0.999), "What is": ("09/01/2019", 0.9)}
    with answering(score, answers):
        reply = score(image=IMAGE, schema=fields(a=DATE), locale=locale)
    assert (reply["data"], codes(reply)) == ({"a": day}, warnings)


def test_a_recheck_keeps_the_callers_prompt_and_can_be_turned_off(score):
    answers = {"JSON": ('{"a": "x"}', 0.5), "In French.\nWhat is the a (its name)?": ("y", 0.9)}
    body = {
        "image": IMAGE,
        "prompt": "In French.",
        "schema": fields(a=TEXT | {"description": "its name"}),
    }
    with answering(score, answers):
        assert score(**body)["confidence"] == {"/a": pytest.approx(0.9, abs=1e-3)}
        assert score(**body, recheck=False)["data"] == {"a": "x"}


def test_a_deadline_during_a_recheck_keeps_the_first_answer(score):
    with answering(score, {"JSON": ('{"a": "x"}', 0.5)}), mock.patch.object(score.engine, "extend"):
        reply = score(image=IMAGE, schema=fields(a=TEXT), deadline_ms=3000)
    assert (reply["data"], reply["finish_reason"]) == ({"a": "x"}, "stop")


def test_a_value_is_found_in_a_plain_answer_and_scored_alone():
    pieces = {b"The total is": 0.1, b" **": 0.1, b"7": 0.5, b".10": 0.5, b"**.": 0.1}
    tokens = [Logprob(piece, math.log(share)) for piece, share in pieces.items()]
    assert stated_value(tokens) == ("7.10", pytest.approx(0.25))
    assert plain_question(("seller", "VAT_number"), None).startswith(
        "What is the seller VAT number?"
    )


@pytest.mark.parametrize(
    ("schema", "looping"), [(TEXT, '"' + " and so on" * 99 + '"'), (NUMBER, "1" + "0" * 200)]
)
def test_a_value_that_loops_is_ended_and_the_other_fields_are_kept(score, schema, looping):
    with answering(score, {"JSON": (f'{{"a": {looping}, "b": "kept"}}', 0.99)}):
        reply = score(prompt="Go", schema=fields(a=schema, b=TEXT))
    assert (reply["data"]["b"], reply["confidence"]["/a"]) == ("kept", 0)
    assert codes(reply) == ["value_cut_short"]
    assert reply["usage"]["completion_tokens"] < 150
