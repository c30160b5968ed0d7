"""Tokens to text: stop strings, reasoning, loops, confidence and sampling."""

import json
import math
import random

import numpy as np
import pytest
import torch
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from plugins.markup import THINK
from vlscore.contract.request import Logprob
from vlscore.engine.sampler import Sampler, SamplingParams
from vlscore.extraction.confidence import probability, scored_leaves
from vlscore.text.loops import LoopDetector
from vlscore.text.output_parser import OutputParser
from vlscore.text.processor import TextProcessor

from ..support import oracle
from ..support.scripted import writing


def streamed(parser, text, draw):
    """The deltas of `text`, cut into tokens anywhere, even inside a character."""
    data, deltas = text.encode(), []
    while data and parser.channel != "stopped":
        size = draw.randint(1, 4)
        deltas += parser.add(Logprob(data[:size], 0.0))
        data = data[size:]
    return deltas + parser.finish()


def test_a_stream_never_splits_a_character_or_leaks_a_stop_string():
    draw = random.Random(0)
    for _ in range(500):
        text = "".join(draw.choices("ab \n\u00e9\U0001f600", k=30))
        stop = "".join(draw.choices("ab\n\U0001f600", k=3))
        deltas = streamed(OutputParser([stop]), text, draw)
        assert "".join(delta.content for delta in deltas) == text.split(stop)[0].strip()


@pytest.mark.parametrize(
    ("opened", "text", "reasoning", "content"),
    [
        (True, "Hmm.\n</think>\n\nFour </think>", "Hmm.", "Four </think>"),
        (True, "It never STOPs </thi", "It never STOPs </thi", ""),
        (False, "<think>\nHmm</think>Four STOP more", "Hmm", "Four"),
        (False, "A <think> tag", "", "A <think> tag"),
    ],
)
def test_reasoning_is_split_from_the_result(opened, text, reasoning, content):
    parser = OutputParser(["STOP"], THINK, opened)
    deltas = streamed(parser, text, random.Random(0))
    assert (parser.reasoning, parser.content) == (reasoning, content)
    assert "".join(delta.reasoning for delta in deltas) == reasoning


@pytest.mark.parametrize(
    ("family", "options", "text"),
    [
        ("qwen3-vl-thinking", {}, "Hmm.\n</think>\n\n{}"),
        ("qwen3.5", {"thinking": True}, "Hmm.\n</think>\n\n{}"),
        ("gemma4", {"thinking": True}, "<|channel>thought\nHmm.\n<channel|>{}"),
        ("r-4b", {"thinking": True}, "Hmm.\n</think>\n\n{}"),
    ],
)
@pytest.mark.parametrize("task", [{}, {"schema": {"type": "object"}}])
def test_each_familys_reasoning_comes_before_its_answer(scorers, family, options, text, task):
    with writing(scorer := scorers(family), text):
        reply = scorer(prompt="Well?", **options, **task)
    assert (reply["reasoning"], reply["result"], reply["finish_reason"]) == ("Hmm.", "{}", "stop")


def test_a_model_may_open_its_reasoning_itself(scorers):
    with writing(scorer := scorers("r-4b"), "<think>\nHmm.\n</think>\n\nYes."):
        reply = scorer(prompt="Well?")
    assert (reply["reasoning"], reply["result"]) == ("Hmm.", "Yes.")


def is_stuck(score, text):
    detector, text_processor = LoopDetector(), score.service.text_processor
    return any(
        detector.is_stuck_after(token, text_processor.piece(token))
        for token in text_processor.encode(text)
    )


@pytest.mark.parametrize(
    "unit", ["The arrow points to the box, and then ", "the ", "\n", "!", "0", "- A node\n"]
)
def test_a_loop_is_caught(score, unit):
    assert is_stuck(score, "It shows: " + unit * 600)


@pytest.mark.parametrize(
    "row",
    [
        "| Widget | 1 | 0.00 |\n",
        "| 0 ",
        "<td>-</td>",
        "Widget,1,0.00\n",
        "0\t",
        "0 ",
        '{"n":0},',
        "Widget 1 9.99\n",
        "a & b \\\\\n",
        "N/A ",
    ],
)
def test_a_table_of_equal_rows_or_cells_is_left_alone(score, row):
    assert not is_stuck(score, row * 250)
    assert is_stuck(score, row * 3100), "but not for ever"


def test_loop_detection_is_on_unless_turned_off(score):
    with writing(score, "and so on " * 100):
        assert score(prompt="Go")["finish_reason"] == "repetition"
        assert (
            score(prompt="Go", stop_on_repetition=False)["result"] == ("and so on " * 100).strip()
        )
        [choice] = score(messages=[{"role": "user", "content": "Go"}])["choices"]
    assert (choice["finish_reason"], choice["finish_detail"]) == ("length", "repetition")


def test_confidence_is_the_probability_of_each_leafs_own_tokens():
    pieces = [
        ('{"a/b":"', 0.1),
        ("x\\", 0.5),
        ('"y', 0.5),
        ('","n":[', 0.1),
        ("1", 0.9),
        ("2", 0.5),
    ]
    pieces += [(',{"~":', 0.1), ("null", 0.7), ("},", 0.1), ("[]", 0.3), ("]}", 0.1)]
    json.loads("".join(text for text, _ in pieces))
    leaves = scored_leaves([Logprob(text.encode(), math.log(p)) for text, p in pieces])
    scores = {leaf.pointer: probability(leaf.tokens) for leaf in leaves}
    assert scores == pytest.approx({"/a~1b": 0.25, "/n/0": 0.45, "/n/1/~0": 0.7, "/n/2": 0.3})


def test_sampling_draws_from_the_distribution_that_transformers_would():
    logits = np.random.default_rng(0).standard_normal(50, np.float32) * 2
    scores = torch.from_numpy(logits)[None]
    for warper in TemperatureLogitsWarper(1.5), TopKLogitsWarper(10), TopPLogitsWarper(0.8):
        scores = warper(None, scores)
    sampler = Sampler(SamplingParams(1.5, 0.8, 10, seed=0), np.array([0]), [])
    shares = np.bincount([sampler.choose(logits, None) for _ in range(5000)], minlength=50) / 5000
    expected = scores.softmax(-1)[0].numpy()
    assert np.array_equal(shares > 0, expected > 0)
    assert np.abs(shares - expected).max() < 0.025


def test_penalties(scorers, tiny):
    _, model, processor = tiny()
    tokens, _ = oracle.greedy(
        model, processor, oracle.inputs_for(processor, [], "Go"), 40, repetition_penalty=1.8
    )
    reply = scorers(precision="float32")(prompt="Go", max_new_tokens=40, repetition_penalty=1.8)
    assert reply["result"] == processor.tokenizer.decode(tokens, skip_special_tokens=True).strip()
    sampler = Sampler(SamplingParams(presence_penalty=1.5), np.array([1]), [])
    sampler.note(0)
    assert sampler.choose(np.float32([2, 1, 0]), None) == 1, "only what was written counts"


def test_a_seed_repeats_and_the_default_is_greedy(score):
    def ask(**options):
        return score(prompt="Go", max_new_tokens=12, **options)["result"]

    assert ask(temperature=1, seed=1) == ask(temperature=1, seed=1) != ask(temperature=1, seed=2)
    assert ask() == ask(seed=5) == ask(temperature=0, top_p=0.5) == ask(temperature=2, top_k=1)


def test_temperature_samples_where_the_checkpoint_says_greedy_by_top_k(score, tmp_path):
    def sampling(**config):
        (tmp_path / "generation_config.json").write_text(json.dumps(config))
        plugin = score.service.text_processor.plugin
        return TextProcessor(plugin, tmp_path).sampling({"temperature": 0.8})

    assert sampling(temperature=0.01, top_k=1, top_p=0.001) == SamplingParams(0.8)
    assert sampling(temperature=0.7, top_k=20, top_p=0.8) == SamplingParams(0.8, 0.8, 20)


def test_a_picture_token_is_never_written(score, tiny):
    pad, hello = tiny()[2].image_token_id, [{"role": "user", "content": "Go"}]
    forced = score(messages=hello, max_tokens=4, logit_bias={pad: 100})
    assert forced["choices"] == score(messages=hello, max_tokens=4)["choices"]
