"""Calibrating `int4`: it helps every kind of decoder, and always gives the same weights."""

import shutil
from unittest import mock

import numpy as np
import pytest
import torch

from plugins.base import Source
from plugins.registry import load_plugin
from vlscore.engine.loading import weights_cache
from vlscore.engine.loading.recipes import RECIPES
from vlscore.engine.loading.samples import SAMPLES
from vlscore.engine.loading.weights import Weights
from vlscore.engine.loading.weights_cache import CacheFolder, WeightsCache
from vlscore.engine.model import Model
from vlscore.engine.runners.decoder import ForwardInput

from ..conftest import Scorer
from ..kernels.test_kernels import error
from ..support.checkpoints import FAMILIES
from .test_loading import edit_json, fine_tune

TEXT = "None of the samples has this sentence, whose 25 words and numbers, such as 3.14, are new."


@pytest.fixture
def place(tmp_path):
    return CacheFolder(tmp_path / "cache", 2**30)


@pytest.fixture
def one_sample(monkeypatch):
    monkeypatch.setattr("vlscore.engine.runners.calibrate.SAMPLES", SAMPLES[:1])


def load(folder, precision="int4", adapter=None, threads=1, place=None):
    cache = WeightsCache(place, folder, adapter, recipe := RECIPES[precision])
    return Model(load_plugin(Source(folder)), folder, adapter, recipe, threads, cache)


def without_calibration():
    return mock.patch("vlscore.engine.model.calibrate")


@torch.inference_mode()
def logits(model):
    ids = np.array(model.plugin.tokenizer.encode(TEXT))
    run = ForwardInput(model.decoder.new_kv_cache(), ids, model.plugin.positions(ids, [], []), 20)
    return model.decoder.forward([run])[0]


def check_that_calibration_helps(folder, adapter=None):
    exact = logits(load(folder, "float32", adapter))
    with without_calibration():
        plain = error(logits(load(folder, adapter=adapter)), exact)
    assert error(logits(load(folder, adapter=adapter)), exact) < 0.9 * plain


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_runs_a_sample_through_all_of_its_4_bit_matrices(tiny, family, one_sample):
    with mock.patch.object(Weights, "fill", autospec=True, side_effect=Weights.fill) as fill:
        load(tiny(family)[0])
    calls = [call.args[1:] for call in fill.call_args_list]
    packed = {matrix for matrix, *_ in calls if matrix.format is RECIPES["int4"].decoder}
    assert packed == {matrix for matrix, *factors in calls if factors} != set()


@pytest.mark.parametrize("family", ["qwen3-vl-moe", "qwen3.5", "gemma4-bidirectional"])
def test_calibration_brings_the_logits_closer_to_float32s(tiny, family):
    check_that_calibration_helps(tiny(family)[0])


@pytest.mark.filterwarnings("ignore")
def test_a_lora_is_calibrated_with_its_base(tiny, tmp_path):
    folder, model, _ = tiny()
    fine_tune(model, tmp_path)
    check_that_calibration_helps(folder, tmp_path)


@pytest.mark.parametrize("family", ["qwen3.5", "qwen3-vl-moe"])
def test_any_number_of_threads_and_the_cache_give_the_same_bits(tiny, family, place, one_sample):
    folder = tiny(family)[0]
    first = load(folder, threads=2, place=place)
    first.weights_cache.save()
    with without_calibration() as calibrate:
        cached = load(folder, place=place)
    calibrate.assert_not_called()
    assert logits(first).tobytes() == logits(cached).tobytes() == logits(load(folder)).tobytes()


def test_whatever_changes_the_samples_calibrates_again(tiny, tmp_path, place, monkeypatch):
    folder = shutil.copytree(tiny()[0], tmp_path / "base")

    def is_calibrated(**changes):
        settings = {"weights_cache_dir": place.path, "weights_cache_mb": 100} | changes
        with without_calibration() as run, Scorer(folder, precision="int4", **settings) as scorer:
            scorer.service.saving.join()
        return run.called

    assert [is_calibrated(), is_calibrated()] == [True, False]
    assert is_calibrated(processor_kwargs='{"do_normalize": false}')
    edit_json(folder / "tokenizer_config.json", add_prefix_space=True)
    assert is_calibrated()
    monkeypatch.setattr(weights_cache, "version", lambda library: "newer")
    assert is_calibrated()
