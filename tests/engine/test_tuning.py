"""The prefetch distance that is chosen at a first start."""

import random
from unittest import mock

import numpy as np
import pytest

from vlscore.engine import tuning
from vlscore.kernels import target
from vlscore.kernels.matrix import USUAL_LOOK_AHEAD
from vlscore.kernels.rotated import W8A8_RUN8

from ..kernels.test_kernels import normal, packed


@pytest.mark.parametrize("best", tuning.LOOK_AHEADS)
def test_the_quickest_distance_wins_through_a_few_slow_spells(best):
    slow = set(random.Random(best).sample(range(20), 3))
    calls = iter(range(100))

    def seconds(look_ahead):
        return (0.9 if look_ahead == best else 1.0) * (3 if next(calls) in slow else 1)

    assert tuning.quickest(seconds) == best


def test_a_gain_that_may_be_chance_keeps_the_usual_distance():
    assert tuning.quickest(lambda look_ahead: 0.99 if look_ahead == 0 else 1.0) == USUAL_LOOK_AHEAD


def test_no_distance_changes_a_bit():
    matrix, x = packed(normal(1, 130, 300), W8A8_RUN8)[0], normal(2, 7, 300)
    expected = matrix(x)
    for look_ahead in tuning.LOOK_AHEADS:
        matrix.set_look_ahead(look_ahead)
        assert np.array_equal(matrix(x), expected)


def test_the_choice_is_measured_once_and_again_if_its_file_is_damaged(tmp_path, monkeypatch):
    matrix = packed(normal(1, 130, 300), W8A8_RUN8)[0]
    monkeypatch.setattr(tuning, "_FEWEST_BYTES", 1)
    monkeypatch.setattr(target, "CACHE", tmp_path)
    with mock.patch.object(tuning, "quickest", wraps=tuning.quickest) as measured:
        for _ in range(2):
            tuning.tune_prefetching([matrix])
        assert measured.call_count == 1
        [file] = tmp_path.iterdir()
        file.write_bytes(b"\xff")
        tuning.tune_prefetching([matrix])
        assert measured.call_count == 2
