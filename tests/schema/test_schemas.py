"""Schemas as people write them: what their grammars allow, and the check after an answer."""

import json
import random
from decimal import Decimal

import jsonschema
import pytest

from processing.errors import RequestError
from vlscore.engine import grammar
from vlscore.schema import validation
from vlscore.schema.schema import Schema

from ..support.scripted import writing

NUMBER, FLAG = {"type": "number"}, {"type": "boolean"}


def fields(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def read(schema):
    return Schema(schema, "schema", 64)


@pytest.fixture
def allows(score):
    """Whether a schema's grammar lets a text be written."""
    text_processor = score.service.text_processor

    def check(schema, text):
        ids = text_processor.encode(text)
        matcher = text_processor.grammars.matcher(f"start: {read(schema).lark()}")
        return matcher.try_consume_tokens(ids) == len(ids) and matcher.is_accepting()

    return check


PAID = fields(paid=FLAG)
BY_CARD = {"if": {"properties": {"paid": {"const": True}}}, "then": fields(card=FLAG)}
NAMES = {"type": "object", "additionalProperties": FLAG}
OWN_ID = {"$id": "https://example.com/bill", "$defs": {"flag": FLAG | {"$anchor": "yes"}}}
INT64 = {"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (fields(a=NUMBER | {"nullable": True}), {"a": None}, {"a": "1"}),
        (fields(a={"enum": ["x"], "nullable": True}), {"a": None}, {"a": "y"}),
        (
            fields(a={"$ref": "#/components/schemas/A"})
            | {"components": {"schemas": {"A": FLAG | {"nullable": True}}}},
            {"a": None},
            {"a": 1},
        ),
        (fields(a=NUMBER | {"multipleOf": 0.01}), {"a": 1.13}, {"a": 1.131}),
        (fields(a=NUMBER | {"multipleOf": 0.07}), {"a": 0.21}, {"a": 0.211}),
        (NUMBER | {"multipleOf": 0.1, "minimum": 0.25, "maximum": 0.35}, 0.3, 0.35),
        (NUMBER | {"minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
        (fields(a=INT64), {"a": -1234567890123456789}, {"a": 2**63}),
        (NUMBER | {"minimum": -1.7e308, "maximum": 1.7e308}, 12.5, "12.5"),
        (PAID | BY_CARD, {"paid": True, "card": False}, {"paid": True}),
        (PAID | {"allOf": [BY_CARD]}, {"paid": False}, {"paid": True}),
        (PAID | {"dependencies": {"paid": fields(card=FLAG)}}, {"paid": True, "card": True}, {}),
        (NAMES | {"propertyNames": {"enum": ["net", "tax"]}}, {"tax": True}, {"x": True}),
        (NAMES | {"propertyNames": {"pattern": "^[A-Z]$"}}, {"A": True}, {"x": True}),
        (
            fields(a={"$ref": "https://example.com/bill#/$defs/flag"}) | OWN_ID,
            {"a": True},
            {"a": 1},
        ),
        (fields(a={"$ref": "bill#yes"}) | OWN_ID, {"a": True}, {"a": 1}),
        ({"type": "array", "items": [FLAG], "additionalItems": False}, [True], [True, True]),
        ({"type": "OBJECT", "properties": {"a": {"type": "NUMBER"}}}, {"a": 1}, {"a": "1"}),
        ({"paid": FLAG, "items": {"type": "array"}}, {"paid": True, "items": []}, {"paid": True}),
        ({"name": "bill", "strict": True, "schema": PAID}, {"paid": True}, {}),
        ({"type": "json_schema", "json_schema": {"schema": PAID}}, {"paid": True}, {}),
        ({"type": "function", "function": {"name": "f", "parameters": PAID}}, {"paid": True}, {}),
    ],
)
def test_grammar_and_check_agree_on_what_a_schema_means(allows, schema, valid, invalid):
    assert read(schema).fault(valid) is None
    assert allows(schema, json.dumps(valid))
    assert read(schema).fault(invalid)
    assert not allows(schema, json.dumps(invalid))


def test_properties_with_no_type_mean_an_object(allows):
    assert not allows({"properties": {"paid": FLAG}}, "[]")


def test_every_price_within_its_bounds_can_be_written_and_passes(allows):
    draw = random.Random(0)
    for _ in range(60):
        low, price, high = sorted(
            Decimal(n) / 100 for n in draw.sample(range(draw.choice([60, 9999])), 3)
        )
        bounds = {draw.choice(["minimum", "exclusiveMinimum"]): float(low), "maximum": float(high)}
        schema = fields(a=NUMBER | bounds | draw.choice([{}, {"multipleOf": 0.01}]))
        assert allows(schema, f'{{"a": {price}}}'), (schema, price)
        assert read(schema).fault({"a": float(price)}) is None
    assert allows(fields(a=NUMBER | {"exclusiveMinimum": 0}), '{"a": 0.50}')
    assert allows(fields(a=NUMBER | {"maximum": 99.99}), '{"a": 99.9}')


def test_an_example_is_refused_with_the_cure(score):
    error = score(prompt="Go", schema={"title": "string", "paid": "boolean"})["error"]
    assert error["code"] == "invalid_schema"
    assert '"properties"' in error["message"]
    assert "error" not in score(prompt="Go", schema={}, max_new_tokens=1)


@pytest.mark.parametrize("family", ["qwen3-vl", "gemma4"])
def test_a_constant_may_spell_a_control_token(scorers, family):
    scorer = scorers(family)
    text = " ".join(scorer.service.text_processor.vocabulary.added)
    assert scorer(prompt="Go", schema=fields(a={"const": text}))["data"] == {"a": text}


def test_a_grammar_that_fails_is_an_error_and_not_a_length(score, monkeypatch):
    def optional(prefix):
        return {"type": "object", "properties": {f"{prefix}{n}": FLAG for n in range(600)}}

    with writing(score, '{"a1": true, "a599": false}'):
        reply = score(prompt="Go", schema=optional("a"), show_schema=False)
        assert reply["data"] == {"a1": True, "a599": False}
    monkeypatch.setattr(grammar, "_LIMITS", grammar.LLParserLimits(max_items_in_row=100))
    reply = score(prompt="Go", schema=fields(a=optional("b")), show_schema=False)
    assert reply["error"]["code"] == "invalid_schema"


def unions(depth):
    levels = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(depth)}
    return {"$ref": "#/$defs/d0", "$defs": levels | {f"d{depth}": {"uniqueItems": True}}}


SLOW, TEXT = r"^(?!\s)(\w+\s?)+$", "a" * 60 + "."


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (
            fields(a={"$schema": "http://json-schema.org/draft-07/schema#", "pattern": SLOW}),
            {"a": TEXT},
        ),
        ({"unevaluatedProperties": False, "patternProperties": {SLOW: {}}}, {TEXT: 1}),
        (unions(40), [1, 1]),
        ({"uniqueItems": True}, [{"n": n % 19_999} for n in range(20_000)]),
    ],
)
def test_checks_that_would_take_hours_end(schema, value):
    assert read(schema).fault(value)


def test_a_check_that_runs_out_of_time_gives_no_data(monkeypatch):
    monkeypatch.setattr(validation, "_LONGEST_SECONDS", -1)
    assert read(PAID).read('{"paid": true}') == (None, "could not be checked against the schema")


def test_the_check_agrees_with_jsonschemas_own():
    draw = random.Random(0)

    def schema(depth=0):
        def inner():
            return schema(depth + 1) if depth < 2 else draw.choice([True, FLAG, NUMBER])

        makers = {
            "anyOf": lambda: [inner(), inner()],
            "oneOf": lambda: [inner(), inner()],
            "properties": lambda: {draw.choice("ab"): inner()},
            "patternProperties": lambda: {"^b": inner()},
            "dependentSchemas": lambda: {"a": inner()},
            "uniqueItems": lambda: True,
            "unevaluatedProperties": lambda: False,
            **dict.fromkeys(["additionalProperties", "if", "then", "else", "not"], inner),
        }
        return {key: makers[key]() for key in draw.sample(sorted(makers), 2)}

    values = [
        1,
        {},
        {"a": 1},
        {"a": True, "b": 2},
        {"c": {"b": 1}},
        [1, 1.0],
        [1, True],
        [[1], [1]],
    ]
    for made in (schema() for _ in range(80)):
        ours, theirs = read(made), jsonschema.Draft202012Validator(made)
        for value in values:
            assert (ours.fault(value) is None) == theirs.is_valid(value), (made, value)


@pytest.mark.parametrize(
    "schema", [{"$ref": 5}, {"$id": [], "type": "object"}, {"dependencies": 1}, {"anyOf": {}}]
)
def test_a_malformed_schema_is_refused(schema):
    with pytest.raises(RequestError, match="valid JSON Schema"):
        read(schema)
