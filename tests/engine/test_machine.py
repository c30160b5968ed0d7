"""What depends on the machine: a container's limits, and each kind of CPU's recipe."""

from unittest import mock

import pytest

from vlscore.engine import machine
from vlscore.engine.loading.recipes import BY_CPU, RECIPES
from vlscore.service.drift import Drift, predictions
from vlscore.wire.scoring import read_scoring

from ..conftest import Scorer
from ..support.pictures import b64, mosaic


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "100000 100000", "memory.max": "1000000"},
        {
            "cpu/cpu.cfs_quota_us": "50000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "1000000",
        },
    ],
)
def test_a_containers_limits_count(tmp_path, files):
    unlimited = machine.usable_cores(tmp_path), machine.memory_limit(tmp_path)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (machine.usable_cores(tmp_path), machine.memory_limit(tmp_path)) == (1, 1_000_000)
    for name in files:
        (tmp_path / name).write_text("-1" if "/" in name else "max 100000")
    assert (machine.usable_cores(tmp_path), machine.memory_limit(tmp_path)) == unlimited


@pytest.mark.parametrize("precision", ["int8", "int4"])
@pytest.mark.parametrize("cpu", ["vnni", "avx2"])
def test_every_cpus_recipe_runs_a_model_here(tiny, scorers, cpu, precision):
    family, recipe = "qwen3-vl-thinking", BY_CPU[cpu][precision]
    exact = scorers(family, precision="float32")
    request = read_scoring({"image": b64(mosaic(1))}, exact.service.settings)
    tokens, expected = predictions(exact.service, request, 10)
    with (
        mock.patch.dict(RECIPES, BY_CPU[cpu]),
        Scorer(tiny(family)[0], precision=precision) as scorer,
    ):
        drift = Drift.between(expected, predictions(scorer.service, request, tokens)[1])
        model = scorer.engine.model
    assert model._blocks[0].forward.int8_attention is recipe.encoder_attention
    assert model.decoder._layers[1][-1].format is recipe.decoder
    assert 0 < drift.mean_kl < {"int8": 0.1, "int4": 1.0}[precision]
