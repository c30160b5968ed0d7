"""Qwen3.5 and its document fine-tunes, from request to reply: profiles, and no thinking unasked.

The checkpoints have the template of Qwen3.5-4B, which opens a reasoning block by default.
"""

import os
import shutil
from contextlib import contextmanager
from unittest import mock

import pytest
from huggingface_hub.utils import filter_repo_objects

from vlscore.service.model_files import download
from vlscore.wire.scoring import read_scoring

from ..conftest import Scorer
from ..plugins.test_profiles import BY_NAME
from ..support.pdfs import one_page, printed
from ..support.pictures import b64, mosaic
from ..support.qwen_files import chat_template
from ..support.scripted import answering, following, writing

OPEN, CLOSED = "assistant\n<think>\n", "assistant\n<think>\n\n</think>\n\n"
PICTURE = {"image": b64(mosaic(1).resize((200, 100))), "max_image_tokens": 6}
HELLO = [{"role": "user", "content": "Hello"}]
TASKS = {
    "convert": PICTURE | {"convert": "markdown"},
    "schema": PICTURE | {"schema": {"type": "object"}},
    "preset": PICTURE | {"preset": "receipt"},
    "locate": PICTURE | {"locate": "the total"},
    "named": PICTURE | {"questions": {"where": {"locate": "the total"}}},
    "json_object": {"messages": HELLO, "response_format": {"type": "json_object"}},
    "json_schema": {
        "messages": HELLO,
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {}}},
    },
}


@pytest.fixture(scope="module")
def models(tiny, tmp_path_factory):
    """A service for each name of the checkpoint's folder."""
    made = {}

    def get(name):
        if name not in made:
            folder = shutil.copytree(tiny("qwen3.5")[0], tmp_path_factory.mktemp("tuned") / name)
            (folder / "chat_template.jinja").write_text(chat_template("qwen3_5_think"))
            made[name] = Scorer(folder, precision="float32", max_context_tokens=20_000)
        return made[name]

    yield get
    for scorer in made.values():
        scorer.service.close()


@contextmanager
def watching(scorer):
    """The prompt's text and the token limit of each answer that the model begins."""
    tokenizer, seen = scorer.service.text_processor.plugin.tokenizer, []

    def note(inference):
        seen.append((tokenizer.decode(inference.prompt.ids), inference.max_tokens))

    with following(note):
        yield seen


def prompt_of(scorer, **fields):
    with watching(scorer) as seen:
        reply = scorer(**fields, max_tokens=1)
    assert "error" not in reply, reply
    return seen[0][0]


@pytest.mark.parametrize("task", TASKS)
def test_a_task_thinks_only_if_it_is_asked_to(models, task):
    scorer = models("Qwen3.5-4B")
    assert prompt_of(scorer, **TASKS[task]).endswith(CLOSED)
    assert prompt_of(scorer, **TASKS[task], thinking=True).endswith(OPEN)


@pytest.mark.parametrize(
    "asking", [{"reasoning_effort": "low"}, {"chat_template_kwargs": {"enable_thinking": True}}]
)
def test_a_chat_asks_for_thinking_in_its_own_words(models, asking):
    assert prompt_of(models("Qwen3.5-4B"), **TASKS["json_object"], **asking).endswith(OPEN)


@pytest.mark.parametrize("fields", [{"prompt": "Hello"}, {"messages": HELLO}])
def test_a_plain_question_thinks_unless_the_model_was_tuned_without(models, fields):
    assert prompt_of(models("Qwen3.5-4B"), **fields).endswith(OPEN)
    assert prompt_of(models("LightOnOCR-3-4B"), **fields).endswith(CLOSED)
    assert prompt_of(models("LightOnOCR-3-4B"), **fields, thinking=True).endswith(OPEN)


def test_a_checkpoint_with_no_switch_keeps_its_reasoning_out_of_the_page(scorers):
    scorer = scorers("qwen3-vl-thinking")
    with writing(scorer, "Hmm.\n</think>\n\n# Stock"):
        [page] = scorer(**TASKS["convert"])["pages"]
    assert (page["reasoning"], page["result"]) == ("Hmm.", "# Stock")
    assert prompt_of(scorer, **TASKS["convert"], thinking=False).endswith(CLOSED)


def test_a_doubtful_field_is_rechecked_without_thinking(models):
    schema = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    answers = {"Answer in JSON": ('{"name":"Ann"}', 0.3), CLOSED: ("Anna", 0.99)}
    with answering(scorer := models("Qwen3.5-4B"), answers):
        assert scorer(**PICTURE, schema=schema)["data"] == {"name": "Anna"}


def test_labels_are_scored_after_a_closed_reasoning_block(models):
    service = models("Qwen3.5-4B").service
    request = read_scoring(PICTURE | {"labels": ["a", "b"]}, service.settings)
    [inference] = service.planner(request)(6).owners
    assert service.text_processor.plugin.tokenizer.decode(inference.prompt.ids).endswith(CLOSED)


@pytest.mark.parametrize(
    ("name", "asked", "limit"),
    [
        ("Qwen3.5-4B", "qwenvl markdown", 6000),
        ("LightOnOCR-3-4B", "", 12_288),
        ("OvisOCR3", BY_NAME["ovisocr3"].prompt, 16_384),
    ],
    ids=["family", "lighton", "ovis"],
)
def test_a_model_is_asked_for_a_page_as_it_was_trained(models, name, asked, limit):
    with watching(scorer := models(name)) as seen:
        scorer(**TASKS["convert"], stop=[*"aeiou"])
    prompt, max_tokens = seen[0]
    assert prompt.startswith("<|im_start|>user\n<|vision_start|>")
    assert prompt.endswith(f"<|vision_end|>{asked}<|im_end|>\n<|im_start|>{CLOSED}")
    assert max_tokens == limit


def test_a_download_keeps_its_profile_under_another_name(tiny, tmp_path, monkeypatch):
    hub = shutil.copytree(tiny("qwen3.5")[0], tmp_path / "hub")
    (hub / "README.md").write_text("---\nlicense: apache-2.0\n---\n\n# OvisOCR3\n")

    def fetch(name, local_dir, allow_patterns, **_):
        if not local_dir:
            return hub
        local_dir.mkdir(parents=True)
        for file in filter_repo_objects(os.listdir(hub), allow_patterns=allow_patterns):
            shutil.copy(hub / file, local_dir)
        return local_dir

    with mock.patch("vlscore.service.model_files.snapshot_download", fetch):
        download("ATH-MaaS/OvisOCR3", None, tmp_path / "azureml-models/pages/3/weights")
    monkeypatch.setenv("AZUREML_MODEL_DIR", str(tmp_path / "azureml-models/pages/3"))
    for setting, asked in (None, "Extract all readable"), ("none", "qwenvl markdown"):
        with Scorer("weights", precision="float32", convert_profile=setting) as scorer:
            assert asked in prompt_of(scorer, **TASKS["convert"])


def test_a_profiles_boxes_are_on_the_page_as_sent(models):
    for name, written in [
        ("OvisOCR3", '<img src="images/bbox_100_200_500_1000.jpg" />'),
        ("LightOnOCR-3-4B", "![image](100,200,500,1000)"),
    ]:
        with writing(scorer := models(name), written):
            [page] = scorer(**TASKS["convert"])["pages"]
        assert page["result"] == "<!-- image -->"
        assert page["blocks"][0]["box"] == [20, 20, 100, 100]


def test_a_profiles_page_is_put_right_from_its_pdf(models):
    file = b64(one_page(printed("The total is 12.50 now", 50, 700, 10), size=(595, 842)))
    with writing(
        scorer := models("LightOnOCR-3-4B"), "![text](80,150,300,175) The total is 72.50 now"
    ):
        reply = scorer(file=file, convert="text", max_image_tokens=6)
    assert reply["result"] == "The total is 12.50 now"
