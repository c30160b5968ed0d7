"""The real `openai` client and langchain-openai, against the real server."""

import json
from typing import Literal

import openai
import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from ..support.pictures import data_uri, mosaic, pdf
from ..support.scripted import writing

PICTURE = {"type": "image_url", "image_url": {"url": data_uri(mosaic(1)), "detail": "auto"}}
MESSAGES = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "name": "app", "content": [PICTURE, {"type": "text", "text": "What is it?"}]},
]
ASK = {"model": "gpt-4o", "messages": MESSAGES}


class Weather(BaseModel):
    """Look up the weather."""

    city: Literal["Oslo", "Lima"]
    metric: bool


TOOL = openai.pydantic_function_tool(Weather)
ALLOWING_ANOTHER = {
    "type": "allowed_tools",
    "allowed_tools": {"mode": "auto", "tools": [{"type": "function", "function": {"name": "x"}}]},
}


@pytest.fixture
def client(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)


def test_create_equals_the_scoring_dialect(client, server):
    reply = client.chat.completions.create(**ASK, max_completion_tokens=9, n=1, user="x")
    body = {"image": PICTURE["image_url"]["url"], "prompt": "What is it?", "system": "Be brief."}
    scored = server.post(body | {"max_new_tokens": 9})[1]
    openai.types.chat.ChatCompletion.model_validate(reply.to_dict())
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (
        scored["result"],
        "length",
    )
    assert reply.usage.total_tokens == scored["usage"]["prompt_tokens"] + 9
    assert [model.id for model in client.models.list()] == [reply.model] == ["qwen3-vl"]


def test_a_stream_adds_up_to_the_whole_reply(client):
    options = ASK | {"max_tokens": 30, "logprobs": True, "top_logprobs": 2}
    [whole] = client.chat.completions.create(**options).choices
    chunks = list(
        client.chat.completions.create(
            **options, stream=True, stream_options={"include_usage": True}
        )
    )
    for chunk in chunks:
        openai.types.chat.ChatCompletionChunk.model_validate(chunk.to_dict())
    choices = [chunk.choices[0] for chunk in chunks[:-1]]
    assert "".join(choice.delta.content or "" for choice in choices) == whole.message.content
    assert [
        row for c in choices if c.logprobs for row in c.logprobs.content
    ] == whole.logprobs.content
    assert (choices[-1].finish_reason, chunks[-1].usage.completion_tokens) == ("length", 30)

    stop = whole.message.content[20:26]
    cut = client.chat.completions.create(**options, stream=True, stop=stop)
    assert (
        "".join(c.choices[0].delta.content or "" for c in cut)
        == whole.message.content.split(stop)[0].strip()
    )


def test_a_buffered_stream_is_still_valid(server):
    with server.open(ASK | {"stream": True, "max_tokens": 5}) as reply:
        assert (reply.headers["X-Accel-Buffering"], reply.headers.get_content_type()) == (
            "no",
            "text/event-stream",
        )
        *events, done, rest = reply.read().decode().split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    assert {json.loads(event.removeprefix("data: "))["object"] for event in events} == {
        "chat.completion.chunk"
    }


def test_parse_and_json_object(client):
    message = client.chat.completions.parse(**ASK, response_format=Weather).choices[0].message
    assert isinstance(message.parsed, Weather)
    again = client.chat.completions.create(
        model="",
        messages=[*MESSAGES, message, MESSAGES[1]],
        response_format={"type": "json_object"},
        max_tokens=3,
    )
    assert again.choices[0].message.content.startswith("{")
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(**ASK, response_format=Weather, max_tokens=3)


@pytest.mark.parametrize(
    "choice", ["required", {"type": "function", "function": {"name": "Weather"}}]
)
def test_a_tool_round_trip(client, choice):
    options = {"tools": [TOOL], "tool_choice": choice, "parallel_tool_calls": False}
    [first] = client.chat.completions.parse(**ASK, **options).choices
    [call] = first.message.tool_calls
    assert (first.finish_reason, first.message.content) == ("tool_calls", None)
    with client.chat.completions.stream(**ASK, **options) as stream:
        [streamed] = stream.get_final_completion().choices[0].message.tool_calls
    assert (
        streamed.function.parsed_arguments
        == call.function.parsed_arguments
        == Weather.model_validate_json(call.function.arguments)
    )

    def after(result):
        history = [
            *MESSAGES,
            first.message,
            {"role": "tool", "tool_call_id": call.id, "content": result},
        ]
        return client.chat.completions.create(
            model="", messages=history, tools=[TOOL], max_tokens=12
        ).choices

    assert after("Sunny all day") != after("Snow")


def test_langchain(server):
    model = ChatOpenAI(base_url=f"{server.url}/v1", api_key="none", model="any", max_tokens=80)
    for method in "json_schema", "function_calling":
        assert isinstance(
            model.with_structured_output(Weather, method=method).invoke(MESSAGES), Weather
        )
    asked = model.bind_tools([Weather], tool_choice="Weather").invoke("Is it cold?")
    [call] = asked.tool_calls
    Weather.model_validate(call["args"])
    history = [HumanMessage("Is it cold?"), asked, ToolMessage("Yes", tool_call_id=call["id"])]
    bound = model.bind_tools([Weather])
    assert (
        bound.invoke(history).content
        == "".join(chunk.content for chunk in bound.stream(history))
        != ""
    )


JSON_CALL = (
    '<tool_call>\n{"name": "Weather", "arguments": {"city": "Oslo", "metric": true}}\n</tool_call>'
)
TAGGED = "<parameter=city>\nOslo\n</parameter>\n<parameter=metric>\nTrue\n</parameter>"


@pytest.mark.parametrize(
    ("family", "said", "call"),
    [
        ("qwen3-vl", "One moment.", JSON_CALL),
        (
            "qwen3.5",
            "One moment.",
            f"<tool_call>\n<function=Weather>\n{TAGGED}\n</function>\n</tool_call>",
        ),
        ("gemma4", "", '<|tool_call>call:Weather{city:<|"|>Oslo<|"|>,metric:true}<tool_call|>'),
        ("smolvlm", "", JSON_CALL),
    ],
)
def test_each_family_calls_tools_in_its_own_markup_and_sees_their_results(
    scorers, family, said, call
):
    scorer, tools = (
        scorers(family),
        [{"type": "function", "function": {**TOOL["function"], "strict": False}}],
    )
    with writing(scorer, f"{said}{call}\n{call}"):
        [choice] = scorer(**ASK, tools=tools)["choices"]
    message = choice["message"]
    assert (choice["finish_reason"], message["content"] or "") == ("tool_calls", said)
    assert [json.loads(c["function"]["arguments"]) for c in message["tool_calls"]] == [
        {"city": "Oslo", "metric": True}
    ] * 2

    def length_with(result):
        history = [
            *MESSAGES,
            message,
            {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": result},
        ]
        return scorer(messages=history, tools=tools, max_tokens=1)["usage"]["prompt_tokens"]

    assert length_with("a b c d") == length_with("a") + 3
    [forced] = scorer(**ASK, tools=tools, tool_choice="Weather")["choices"][0]["message"][
        "tool_calls"
    ]
    Weather.model_validate_json(forced["function"]["arguments"])


def test_file_parts_low_detail_and_late_system_messages(score):
    document = {
        "type": "file",
        "file": {"filename": "a.pdf", "file_data": data_uri(pdf(mosaic(1), mosaic(2)))},
    }
    low = {
        "type": "image_url",
        "image_url": {"url": data_uri(mosaic(1, (1024, 1024))), "detail": "low"},
    }
    reply = score(messages=[{"role": "user", "content": [document, low]}], max_tokens=1, pages="2")
    assert [(row["file"], row["page"]) for row in reply["images"]] == [(0, 2), (1, 1)]
    assert reply["images"][1]["tokens"] == 256
    assert (
        score(messages=MESSAGES[::-1], max_tokens=8)["choices"]
        == score(**ASK, max_tokens=8)["choices"]
    )


@pytest.mark.parametrize(
    ("options", "code", "param"),
    [
        ({"n": 2}, "unsupported", "n"),
        ({"modalities": ["audio"]}, "unsupported", "modalities"),
        ({"reasoning_effort": "high"}, "unsupported", "thinking"),
        ({"tool_choice": "required"}, "invalid_request", "tool_choice"),
        ({"extra_body": {"min_p": 0.1}}, "invalid_request", "min_p"),
        ({"tools": [TOOL], "tool_choice": ALLOWING_ANOTHER}, "invalid_request", "tool_choice"),
        ({"messages": [{"role": "robot"}]}, "invalid_request", "messages[0].role"),
        (
            {"messages": [{"role": "assistant", "content": [PICTURE]}]},
            "unsupported",
            "messages[0].content[0]",
        ),
        ({"stream": True, "logit_bias": {"99999": 1}}, "invalid_request", "logit_bias"),
    ],
)
def test_what_is_not_honoured_is_refused(client, options, code, param):
    with pytest.raises(openai.BadRequestError) as caught:
        client.chat.completions.create(**ASK | options)
    assert (caught.value.code, caught.value.param) == (code, param)


def test_what_gateways_attach_changes_nothing(client):
    def answer(on_message, on_call, on_part, **options):
        call = {"id": "1", "type": "function", "function": {"name": "Weather", "arguments": "{"}}
        messages = [
            {"role": "user", "content": [{"type": "text", "text": "Cold?"} | on_part]},
            {"role": "assistant", "content": None, "tool_calls": [call | on_call]} | on_message,
            {"role": "tool", "tool_call_id": "1", "content": "That was not JSON."},
        ]
        create = client.chat.completions.create
        return create(model="", messages=messages, max_tokens=6, extra_body=options).choices

    litellm = {"provider_specific_fields": {"refusal": None}}
    assert answer({}, {}, {}) == answer(
        litellm | {"thinking_blocks": [], "images": [], "function_call": None, "unheard_of": None},
        litellm | {"index": 0},
        {"prompt_cache_breakpoint": {"mode": "explicit"}, "cache_control": {"type": "ephemeral"}},
        prompt_cache_options={"ttl": "30m"},
        min_p=0.0,
    )


def test_special_tokens_are_kept_on_request(score):
    with writing(score, "<|box_start|>a<|box_end|>"):
        replies = [score(**ASK, skip_special_tokens=skip) for skip in (True, False)]
    contents = [reply["choices"][0]["message"]["content"] for reply in replies]
    assert contents == ["a", "<|box_start|>a<|box_end|>"]


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"temprature": 1}, "Did you mean `temperature`?"),
        ({"best_of": 3}, "Leave it out."),
        ({"guided_json": {}}, "`response_format`"),
        ({"enable_thinking": True}, "`thinking`"),
        ({"messages": [{"role": "user", "content": [PICTURE | {"max_pixels": 9}]}]}, "`max_image_"),
    ],
)
def test_an_unknown_field_is_pointed_to_ours(score, fields, advice):
    assert advice in score(**ASK | fields)["error"]["message"]
