"""`schema`, `labels`, `locate` and `questions`."""

import datetime
import decimal
import enum
import json
import random
import uuid
from typing import Annotated, Literal

import jsonschema
import numpy as np
import pytest
import torch
from pydantic import BaseModel, Field

from vlscore.contract.reply import Reply

from ..support import oracle
from ..support.pictures import b64, mosaic, saved
from ..support.scripted import counting_work, writing

PICTURE = mosaic(1)
IMAGE = b64(PICTURE)


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    colour: Colour | None = None


class Tree(BaseModel):
    name: str = Field(max_length=3)
    children: list["Tree"] = Field(max_length=1)


class Order(BaseModel):
    id: uuid.UUID
    day: datetime.date
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    pair: tuple[bool, Colour]


class Awkward(BaseModel):
    price: decimal.Decimal = Field(max_digits=4, decimal_places=2)
    tags: set[Colour] = Field(max_length=3)
    counts: dict[Colour, bool]
    wait: datetime.timedelta
    blob: bytes = Field(max_length=4)


def generated_schema(draw, depth=0):
    def inner():
        return generated_schema(draw, depth + 1)

    leaves = [
        {"type": "boolean"},
        {
            "type": "integer",
            "minimum": -5,
            "maximum": draw.randint(0, 500),
            "multipleOf": draw.randint(1, 3),
        },
        {"type": ["string", "null"], "maxLength": draw.randint(0, 6)},
        {
            "type": "string",
            "pattern": draw.choice(["^[A-Z]{2}\\d$", "^(?!a)\\w{2}$"]),
            "maxLength": 4,
        },
        {"type": "string", "format": draw.choice(["date", "made-up"]), "maxLength": 10},
        {"enum": ['a"b', "\u00e9\u4e2d", "<|im_end|>", 1.5, None]},
        {"type": "number"},
    ]
    if depth > 2 or (depth and draw.random() < 0.5):
        return draw.choice(leaves)
    names = draw.sample(["a", "b/c", "type", "pattern", "$ref", "\u00fc"], draw.randint(0, 3))
    return draw.choice(
        [
            {
                "type": "object",
                "properties": {name: inner() for name in names},
                "required": names[1:],
            },
            {"type": "array", "items": inner(), "maxItems": 3, "uniqueItems": draw.random() < 0.3},
            {draw.choice(["anyOf", "oneOf"]): [inner(), inner()]},
        ]
    )


def pointers(value, path=""):
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    below = [
        p
        for key, item in items
        for p in pointers(item, f"{path}/{str(key).replace('~', '~0').replace('/', '~1')}")
    ]
    return below or [path]


def test_any_schema_gives_valid_data_or_an_honest_null(score):
    draw, valid = random.Random(0), 0
    schemas = [model.model_json_schema() for model in (Cat, Dog, Tree, Order, Awkward)] * 3
    schemas += [generated_schema(draw) for _ in range(120)]
    for seed, schema in enumerate(schemas):
        reply = score(prompt="Go", schema=schema, temperature=1, seed=seed, max_new_tokens=120)
        assert "error" not in reply, schema
        if "no_data" in [warning["code"] for warning in reply["warnings"]]:
            assert (reply["data"], reply["confidence"], reply["min_confidence"]) == (None, {}, None)
            continue
        jsonschema.validate(reply["data"], schema)
        assert json.loads(reply["result"]) == reply["data"]
        assert sorted(reply["confidence"]) == sorted(pointers(reply["data"]))
        assert 0 <= reply["min_confidence"] == min(reply["confidence"].values()) <= 1
        valid += 1
    assert valid > 90


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"type": "array", "uniqueItems": True}, "[1,1]"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "1"),
        ({"type": "string", "pattern": "^(?!a).$"}, '"a"'),
        ({"type": "string", "pattern": "^(?=a)(a|aa)+$"}, json.dumps("a" * 90 + "b")),
        ({"type": "number"}, "1e999"),
    ],
)
def test_what_the_grammar_cannot_enforce_is_checked_afterwards(score, schema, text):
    with writing(score, text):
        reply = score(prompt="Go", schema=schema)
    assert (reply["result"], reply["data"], reply["warnings"][0]["code"]) == (text, None, "no_data")


@pytest.mark.parametrize(
    "schema",
    [
        "text",
        {"type": "strin"},
        {"type": "string", "pattern": "("},
        {"$ref": "#/$defs/missing"},
        {"$ref": "#"},
        {"allOf": [{"$ref": "#"}, {"type": "object"}]},
        {"type": "string", "pattern": "((a{999}){999}){999}"},
        {"$ref": "other.json"},
        {"type": "integer", "minimum": 2, "maximum": 1},
    ],
)
def test_a_schema_that_cannot_be_used_is_refused(score, schema):
    reply = score(prompt="Go", schema=schema, max_new_tokens=4)
    assert reply["error"]["code"] == "invalid_schema"


def test_the_parts_of_an_intersection_declare_keys_together(score):
    def part(key):
        return {"type": "object", "properties": {key: {"type": "boolean"}}, "required": [key]}

    schema = {"$defs": {"base": part("a")}, "allOf": [{"$ref": "#/$defs/base"}, part("b")]}
    for seed in range(5):
        assert list(score(prompt="Go", schema=schema, temperature=2, seed=seed)["data"]) == [
            "a",
            "b",
        ]


def test_forced_tokens_go_through_together_and_keys_are_declared_ones(score):
    key = "a_long_key_that_takes_many_tokens_to_write"
    schema = {"properties": {key: {"type": "boolean"}}, "required": [key], "type": "object"}
    with counting_work(score) as (_, calls):
        reply = score(prompt="Go", schema=schema)
    assert list(reply["data"]) == [key]
    key_tokens = len(score.service.text_processor.encode(key))
    assert max(call[0] for call in calls[1:]) >= key_tokens - 1 > 10
    hidden = score(prompt="Go", schema=schema, show_schema=False)
    assert (
        hidden["usage"]["prompt_tokens"]
        == score(prompt="Go", max_tokens=1)["usage"]["prompt_tokens"]
    )


@torch.no_grad()
def test_label_probabilities_equal_those_from_transformers_logits(scorers, tiny):
    (_, model, processor), labels = tiny(), ["red", "red car", "read"]
    tokenizer = processor.tokenizer
    text = "Which?\nAnswer with exactly one of these labels: red, red car, read."
    endings = tokenizer.encode("<|im_end|><|endoftext|>") + [
        tokenizer.encode(e)[0] for e in (".", "\n", ".\n")
    ]

    def probability(spelling):
        inputs, ids = oracle.inputs_for(processor, [PICTURE], text), tokenizer.encode(spelling)
        for name, more in (
            ("input_ids", ids),
            ("attention_mask", [1] * len(ids)),
            ("mm_token_type_ids", [0] * len(ids)),
        ):
            inputs[name] = torch.cat([inputs[name], torch.tensor([more])], 1)
        rows = model(**inputs).logits[0, -len(ids) - 1 :].double().softmax(-1)
        return float(rows[range(len(ids)), ids].prod() * rows[-1, endings].sum())

    mass = np.array(
        [sum(probability(s + w) for s in ("", " ") for w in (n, n.capitalize())) for n in labels]
    )
    reply = scorers(precision="float32")(image=IMAGE, prompt="Which?", labels=labels)
    assert list(reply["probabilities"].values()) == pytest.approx(mass / mass.sum(), rel=5e-3)
    assert reply["result"] == labels[mass.argmax()]


def test_logprobs_equal_transformers(scorers, tiny):
    _, model, processor = tiny()
    tokens, expected = oracle.greedy(
        model, processor, oracle.inputs_for(processor, [PICTURE], "Go"), 6
    )
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": IMAGE}, "Go"]}]
    reply = scorers(precision="float32")(
        messages=messages, max_tokens=6, logprobs=True, top_logprobs=3
    )
    rows = reply["choices"][0]["logprobs"]["content"]
    assert [row["logprob"] for row in rows] == pytest.approx(expected[range(6), tokens], abs=1e-3)
    tops = [[other["logprob"] for other in row["top_logprobs"]] for row in rows]
    assert np.allclose(tops, -np.sort(-expected)[:, :3], atol=1e-3)


def test_multiple_labels_are_each_scored_alone_from_one_reading(scorers):
    scorer = scorers(cache_mb=0)
    with counting_work(scorer) as (towers, calls):
        both = scorer(image=IMAGE, labels={"cat": "an animal", "car": None}, multi_label=True)
    alone = scorer(image=IMAGE, labels=["car"], multi_label=True)
    assert (
        both["probabilities"]["car"]
        == alone["probabilities"]["car"]
        != both["probabilities"]["cat"]
    )
    assert len(towers) == 1
    assert sum(call[0] for call in calls if len(call) == 1) == both["usage"]["prompt_tokens"]


BOX = '[{"bbox_2d": [%d, %d, %d, %d], "label": "cat"}]'


@pytest.mark.parametrize(
    ("family", "text"),
    [
        ("qwen3-vl", BOX % (250, 100, 500, 1000)),
        ("qwen3.5", BOX % (500, 1200, 250, 100)),
        ("qwen2.5-vl", BOX % (49, 39, 98, 392)),  # of the 196x392 that it is shown
        (
            "qwen2-vl",
            "<|object_ref_start|>cat<|object_ref_end|><|box_start|>(250,100),(500,1000)<|box_end|>",
        ),
    ],
)
def test_boxes_are_in_pixels_of_the_upright_picture_as_sent(scorers, family, text):
    stored = mosaic(1, (1200, 600))
    stored.getexif()[0x0112] = 6
    file = saved(stored, "JPEG", exif=stored.getexif())
    with writing(scorer := scorers(family), text):
        reply = scorer(image=b64(file), locate="cats", max_image_tokens=100)
    assert reply["objects"] == [
        {"label": "cat", "box": [150, pytest.approx(120, abs=1), 300, 1200]}
    ]


def test_boxes_on_a_padded_strip_and_in_an_answer_cut_short(score):
    text = (BOX % (0, 0, 500, 250))[:-1] + ', {"bbox_2d": [1, 2, 3, 4], "label": "dog"}]'
    with writing(score, text):
        reply = score(image=b64(mosaic(1, (4000, 10))), locate="pets", max_new_tokens=45)
    assert (reply["finish_reason"], reply["objects"]) == (
        "length",
        [{"label": "cat", "box": [0, 0, 2000, 5]}],
    )


def test_locate_is_refused_where_it_has_no_meaning(score, scorers):
    assert scorers("gemma4")(image=IMAGE, locate="cats")["error"]["code"] == "unsupported"
    assert score(images=[IMAGE] * 2, locate="cats")["error"]["param"] == "locate"


@pytest.mark.parametrize("family", ["qwen3-vl", "qwen3.5", "qwen3-vl-moe"])
def test_questions_read_the_pictures_once_even_with_the_caches_off(scorers, family):
    scorer, questions = (
        scorers(family, cache_mb=0),
        {name: {"prompt": f"{name}?"} for name in ("Who", "Where", "Why")},
    )
    with counting_work(scorer) as (towers, calls):
        reply = scorer(image=IMAGE, questions=questions, max_new_tokens=6)
    Reply.model_validate(reply, extra="forbid")
    assert len(towers) == 1
    assert sum(map(sum, calls)) == reply["usage"]["prompt_tokens"] + 3 * 5 < 2 * 80 + 15
    assert family == "qwen3-vl-moe" or calls[-5:] == [[1, 1, 1]] * 5
    for name, question in questions.items():
        assert (
            reply["answers"][name]["result"]
            == scorer(image=IMAGE, max_new_tokens=6, **question)["result"]
        )


def test_each_question_has_its_own_task_and_may_fail_alone(score):
    questions = {
        "plain": {},
        "pet": {"schema": Cat.model_json_schema()},
        "bad": {"schema": {"type": 1}},
    }
    answers = score(image=IMAGE, labels=["a", "b"], questions=questions)["answers"]
    assert sum(answers["plain"]["probabilities"].values()) == pytest.approx(1)
    Cat.model_validate(answers["pet"]["data"])
    assert answers["bad"]["error"]["code"] == "invalid_schema"
