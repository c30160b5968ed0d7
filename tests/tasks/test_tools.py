"""Tool loops against each family's own template: the prompt, and the spelling of a call."""

import json
import random
from enum import StrEnum
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel, Field
from transformers.utils.chat_template_utils import render_jinja_template

from vlscore.tasks.base import Context
from vlscore.tasks.tools import Toolbox
from vlscore.wire.chat import ChatRequest

from ..support import qwen_files
from ..support.scripted import writing

FAMILIES = ["qwen3-vl", "qwen3-vl-thinking", "qwen2.5-vl", "qwen3.5", "gemma4"]


class Year(StrEnum):
    LAST = "2023"
    THIS = "2024"


class Line(BaseModel):
    text: str = Field(max_length=30)
    price: float = Field(ge=0, le=1000)
    parts: list["Line"] = Field([], max_length=2)


class Filing(BaseModel):
    year: Year
    code: str = Field(pattern=r"^\d{3}/\w$")
    paid: bool
    limit: Literal["auto"] | int = Field("auto", alias="dc:page limit")
    note: str | None = Field(None, min_length=5, max_length=40)
    day: str = Field("", json_schema_extra={"format": "date"})
    lines: list[Line] = Field([], max_length=2)
    totals: dict[str, int] = {}
    corner: tuple[int, bool] = (0, True)


def tool(name, parameters):
    function = {"name": name, "description": "Do it.", "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    tool("file.invoice", Filing.model_json_schema()),
    tool("wait", {"type": "object", "properties": {}}),
]
LINE = {"text": 'A "café", {x: 1}', "price": 12.5, "parts": [{"text": "", "price": 0}]}
CALLS = [
    ("file.invoice", {"paid": True, "year": "2024", "code": "007/a", "note": None}),
    ("wait", {}),
    (
        "file.invoice",
        {"year": "2023", "code": "123/4", "paid": False, "dc:page limit": 5, "note": "12345\n<b>"}
        | {
            "day": "2024-01-31",
            "lines": [LINE],
            "totals": {"net sum": -3},
            "corner": [1, False],
        },
    ),
]
ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "File it."}]


def called(calls, as_text=False, **more):
    made = [
        {
            "id": f"call_{number}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(args) if as_text else args},
        }
        for number, (name, args) in enumerate(calls)
    ]
    return {"role": "assistant", "content": "", "tool_calls": made} | more


def by_the_template(family, processor, messages, **options):
    template = processor.chat_template
    if family == "qwen2.5-vl":  # its tokenizer's template, which is Qwen2.5's under a plainer name
        template = qwen_files.chat_template("qwen2_5").replace(
            "You are Qwen, created by Alibaba Cloud. ", ""
        )
    [text], _ = render_jinja_template(
        [messages], TOOLS, chat_template=template, bos_token="<bos>", **options
    )
    return text


def our_prompt(scorer, **fields):
    settings, text_processor = scorer.service.settings, scorer.service.text_processor
    [question] = ChatRequest.read(fields, settings).internal(settings).questions.values()
    toolbox = Toolbox(question.tools, Context(text_processor, settings, None), [])
    rendered = text_processor.prompts.render(question.messages, toolbox.described)
    return text_processor.vocabulary.encode(rendered)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("start", "said"), [(0, ""), (1, "One moment.")])
def test_a_tool_loops_prompt_is_the_templates_own(scorers, tiny, family, start, said):
    def history(as_text):
        results = [{"role": "tool", "tool_call_id": f"call_{n}", "content": "Done"} for n in (0, 1)]
        turn = called(CALLS[:2], as_text, content=said, reasoning_content="Both, I think.")
        return [*ASKED[start:], turn, *results, called(CALLS[2:], as_text), results[0]]

    processor = tiny(family)[2]
    expected = by_the_template(family, processor, history(False), add_generation_prompt=True)
    ours = our_prompt(scorers(family), messages=history(True), tools=TOOLS)
    assert processor.tokenizer.decode(ours) == expected
    assert ours == processor.tokenizer.encode(expected, add_special_tokens=False)


def calls_in(reply):
    calls = reply["choices"][0]["message"].get("tool_calls", [])
    return [(c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls]


def published_spelling(family, scorer, processor):
    """The calls as the family's template writes them, which is what it was trained on."""
    opener, closer, _ = scorer.service.text_processor.plugin.tools.markers
    text = by_the_template(family, processor, [*ASKED, called(CALLS)]).rpartition("File it.")[2]
    return text[text.index(opener) : text.rindex(closer) + len(closer)]


@pytest.mark.parametrize("family", FAMILIES)
def test_no_token_of_a_published_call_is_masked(scorers, tiny, family):
    scorer = scorers(family)
    thought = "Easy.\n</think>\n\n" if family == "qwen3-vl-thinking" else ""
    with writing(scorer, thought + published_spelling(family, scorer, tiny(family)[2])):
        reply = scorer(messages=ASKED, tools=TOOLS, tool_choice="required")
    assert (calls_in(reply), reply["warnings"]) == (CALLS, [])


@pytest.mark.parametrize("family", ["qwen2-vl", "onevision", "r-4b", "smolvlm"])
def test_a_model_that_is_told_of_tools_may_call_them_as_it_was_told(scorers, family):
    name, arguments = CALLS[2]
    for layout in {}, {"indent": 2}, {"separators": (",", ":")}:
        call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False, **layout)
        space = " " if family == "smolvlm" else ""
        with writing(scorers(family), f"{space}<tool_call>{call}</tool_call>"):
            reply = scorers(family)(messages=ASKED, tools=TOOLS, tool_choice="required")
        assert calls_in(reply) == CALLS[2:]


def grammar_of(scorer, **fields):
    settings, text_processor = scorer.service.settings, scorer.service.text_processor
    request = ChatRequest.read({"messages": ASKED} | fields, settings).internal(settings)
    toolbox = Toolbox(request.questions[""].tools, Context(text_processor, settings, None), [])
    return toolbox, f"start: answer\n{toolbox.rules(None)}\nANYTHING: /(?s:.+)/"


@pytest.mark.parametrize("family", ["qwen3-vl", "qwen3.5"])
def test_nor_in_qwens_whole_vocabulary(scorers, tiny, family, monkeypatch):
    """Its tokens cross more boundaries than the tiny checkpoints' do."""
    scorer, tokenizer = scorers(family), qwen_files.whole_tokenizer()
    added = tokenizer.get_added_vocab()
    monkeypatch.setattr(scorer.service.text_processor, "lark_of", lambda tag: f"<[{added[tag]}]>")
    _, lark = grammar_of(scorer, tools=TOOLS, tool_choice="required")
    matcher = qwen_files.whole_grammars().matcher(lark)
    text = published_spelling(family, scorer, tiny(family)[2])
    for token in tokenizer.encode(f"{text}<|im_end|>"):
        assert matcher.compute_logit_bias()[token], tokenizer.decode(token)
        matcher.consume_token(token)


@pytest.mark.parametrize("family", ["qwen3-vl", "qwen3.5", "gemma4"])
def test_whatever_the_grammar_allows_is_a_valid_call(scorers, family):
    text_processor, rng = scorers(family).service.text_processor, random.Random(0)
    schema = Filing.model_json_schema()
    del schema["properties"]["totals"]  # a walk through free keys is slow to end
    fields = {"tools": [tool("f", schema)], "tool_choice": "f"}
    toolbox, lark = grammar_of(scorers(family), **fields)
    pieces = [text_processor.piece(token) for token in range(text_processor.size)]
    opener, closer, _ = toolbox.markers
    for _ in range(20):
        matcher, written = text_processor.grammars.matcher(lark), b""
        while not matcher.is_accepting():
            bias = np.frombuffer(matcher.compute_logit_bias(), np.uint8)
            token = int(rng.choice(np.flatnonzero(bias)))
            assert matcher.consume_token(token), written
            written += pieces[token]
        assert toolbox.parse(written.decode().removeprefix(opener).removesuffix(closer)), written


@pytest.mark.parametrize("family", ["qwen3-vl", "qwen3.5", "gemma4"])
def test_allowed_tools_narrow_the_calls_and_not_the_prompt(scorers, family):
    def choice(mode):
        listed = [{"type": "function", "function": {"name": "wait"}}]
        return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": listed}}

    scorer, fields = scorers(family), {"messages": ASKED, "tools": TOOLS}
    reply = scorer(**fields, tool_choice=choice("required"), parallel_tool_calls=False)
    assert calls_in(reply) == [("wait", {})]
    assert our_prompt(scorer, **fields, tool_choice=choice("auto")) == our_prompt(scorer, **fields)
    assert "invoice" not in grammar_of(scorer, tools=TOOLS, tool_choice=choice("auto"))[1]


@pytest.mark.parametrize("family", [*FAMILIES, "smolvlm"])
def test_a_model_is_shown_its_own_malformed_call(scorers, tiny, family):
    for arguments in '{"page": "3', "[31, 32]", "{'page': 3}":
        turn = called([("wait", arguments)])
        messages = [*ASKED, turn, {"role": "tool", "tool_call_id": "call_0", "content": "Bad."}]
        ids = our_prompt(scorers(family), messages=messages, tools=TOOLS)
        assert arguments in tiny(family)[2].tokenizer.decode(ids).replace('\\"', '"')
