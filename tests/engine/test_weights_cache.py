"""The packed weights on disk: whatever happens to them, a model is the one that its files hold."""

import fcntl
import os
import random
import resource
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from plugins.base import Source
from plugins.registry import load_plugin
from processing.picture import Size
from vlscore.engine.loading import packed_file, weights_cache
from vlscore.engine.loading.huge_pages import Arena
from vlscore.engine.loading.recipes import RECIPES
from vlscore.engine.loading.weights_cache import CacheFolder, WeightsCache
from vlscore.engine.model import Model
from vlscore.engine.runners.decoder import ForwardInput
from vlscore.kernels.matrix import Matrix

from ..conftest import Scorer
from ..support.pictures import mosaic
from .test_loading import BODY, edit_json, fine_tune

KEY = "0" * 32


@pytest.fixture
def place(tmp_path):
    return CacheFolder(tmp_path / "cache", 2**30)


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny()[0], tmp_path / "base")


def load(folder, place, adapter=None, precision="int8"):
    cache = WeightsCache(place, folder, adapter, recipe := RECIPES[precision])
    return Model(load_plugin(Source(folder)), folder, adapter, recipe, 2, cache)


@torch.inference_mode()
def start(folder, place, **options):
    """Whether the cache served the model, and the bits of its features and logits."""
    model = load(folder, place, **options)
    model.weights_cache.save()
    features = model.encode([mosaic(1)], model.plugin.fit(Size(64, 64), 4, True))
    ids = np.arange(5)
    [logits] = model.decoder.forward(
        [ForwardInput(model.decoder.new_kv_cache(), ids, ids[None], 1)]
    )
    return model.weights_cache.is_hit, features.tobytes() + logits.tobytes()


def entries(place):
    return sorted(place.path.glob("*.packed"))


def arrays(*sizes):
    draw = np.random.default_rng(0)
    return {str(n): draw.integers(-128, 128, size, np.int8) for n, size in enumerate(sizes)}


def overwrite(file, at, data):
    """In place, and with the file's times set back."""
    before = file.stat()
    with file.open("r+b") as stream:
        stream.seek(at)
        stream.write(data)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def change_weights(folder, count):
    """The first numbers of one packed matrix."""
    file = folder / "model.safetensors"
    [tensor] = [t for key, t in load_file(file).items() if key.endswith("0.mlp.up_proj.weight")]
    stored = tensor.view(torch.uint8).numpy().tobytes()
    overwrite(file, file.read_bytes().index(stored), b"?" * count * tensor.element_size())


@pytest.mark.parametrize("family", ["qwen3-vl", "qwen3-vl-moe"])
def test_a_second_start_packs_nothing_and_gives_the_same_answer(tiny, place, family, monkeypatch):
    settings = {"weights_cache_dir": place.path, "weights_cache_mb": 100}
    with Scorer(tiny(family)[0], **settings) as first:
        expected = first(**BODY, logprobs=True)
        first.service.saving.join()
    monkeypatch.delattr(Matrix, "set_rows")
    with Scorer(tiny(family)[0], **settings) as second:
        assert second.engine.model.weights_cache.is_hit
        assert second(**BODY, logprobs=True) | {"timings": 0} == expected | {"timings": 0}
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (place.path, *entries(place))]
    assert modes == [0o700, 0o600]


def test_it_can_be_switched_off(tiny, place):
    with Scorer(tiny()[0], weights_cache_dir=place.path, weights_cache_mb=0) as scorer:
        scorer.service.saving.join()
    assert not place.path.exists()


def test_a_weight_changed_in_place_with_the_same_mtime_is_seen(folder, place, monkeypatch):
    monkeypatch.setattr(weights_cache, "sampled_digest", lambda files: "no sample fell on it")
    _, before = start(folder, place)
    change_weights(folder, 1)
    assert start(folder, place) == start(folder, None) != (False, before)


def test_new_weights_are_seen_where_the_file_system_shows_no_change(folder, place, monkeypatch):
    monkeypatch.setattr(weights_cache, "stamps", lambda files: [])
    start(folder, place)
    change_weights(folder, 5000)
    assert start(folder, place) == start(folder, None)


def test_weights_that_change_while_they_are_packed_are_not_kept(folder, place):
    model = load(folder, place)
    change_weights(folder, 1)
    model.weights_cache.save()
    assert not entries(place)


@pytest.mark.filterwarnings("ignore")
def test_each_adapter_recipe_and_version_has_its_own_entry(tiny, folder, place, monkeypatch):
    fine_tune(tiny()[1], adapter := folder.parent / "tuned")
    seen = [start(folder, place), start(folder, place, adapter=adapter)]
    edit_json(adapter / "adapter_config.json", lora_alpha=2)
    seen += [start(folder, place, adapter=adapter), start(folder, place, precision="w8a16")]
    assert len({bits for is_hit, bits in seen if not is_hit}) == 4
    assert start(folder, place) == (True, seen[0][1])
    monkeypatch.setattr(weights_cache, "_PACKING_CODE", "newer")
    assert start(folder, place) == seen[0]


def test_a_damaged_entry_is_packed_again_and_replaced(folder, place):
    _, expected = start(folder, place)
    overwrite(*entries(place), 100_000, b"damage")
    assert [start(folder, place) for _ in range(2)] == [(False, expected), (True, expected)]


def test_any_damage_to_a_file_is_found(place):
    place.add(KEY, stored := arrays(8, 70))
    file, draw = place.entry(KEY), random.Random(0)
    whole = file.read_bytes()
    read = packed_file.read(file, KEY, 2)
    assert {n: a.tobytes() for n, a in read.items()} == {n: a.tobytes() for n, a in stored.items()}
    with pytest.raises(ValueError, match="checksum"):
        packed_file.read(file, "another model's key", 2)
    damaged = [whole[:length] for length in range(len(whole))] + [whole + b"\0", b"[" * 10**5]
    for at in range(len(whole)):
        damaged.append(whole[:at] + bytes([whole[at] ^ 1 << draw.randrange(8)]) + whole[at + 1 :])
    for content in damaged:
        file.write_bytes(content)
        with pytest.raises(ValueError, match=r"checksum|length|validation"):
            packed_file.read(file, KEY, 1)


def test_a_folder_that_cannot_be_written_stops_no_start(folder, place):
    place.path.write_text("a file")
    assert start(folder, place) == start(folder, None)


def test_a_write_that_fails_part_way_leaves_nothing(place):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            place.add(KEY, arrays(2**21))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.name for file in place.path.iterdir()] == ["packed.lock"]


def test_it_never_fills_the_disk(place, monkeypatch):
    place.add(KEY, arrays(64))
    monkeypatch.setattr(weights_cache, "_KEPT_FREE_BYTES", 2**60)
    with pytest.raises(OSError, match="too full"):
        place.add("1" * 32, arrays(64))
    assert entries(place) == [place.entry(KEY)]


def test_the_entries_used_longest_ago_make_room_and_other_files_stay(folder, place):
    start(folder, place)
    [used] = entries(place)
    place = place._replace(most_bytes=used.stat().st_size + 15_000)
    os.utime(used, (0, 0))
    (own := place.path / "notes.packed").write_bytes(bytes(50_000))
    place.add(KEY, arrays(10_000))
    os.utime(place.entry(KEY), (1, 1))
    assert start(folder, place)[0]
    place.add("1" * 32, arrays(10_000))
    assert set(entries(place)) == {used, own, place.entry("1" * 32)}
    with pytest.raises(OSError, match="VLSCORE_WEIGHTS_CACHE_MB"):
        place.add(KEY, arrays(place.most_bytes + 1))
    assert len(entries(place)) == 3


def test_a_start_neither_waits_for_another_writer_nor_reads_its_file(folder, place):
    place.path.mkdir()
    (partial := place.path / "packed.partial").write_bytes(b"half")
    with (place.path / "packed.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert start(folder, place) == start(folder, None)
        assert (partial.read_bytes(), entries(place)) == (b"half", [])
    assert [start(folder, place)[0] for _ in range(2)] == [False, True]
    assert not partial.exists()


def test_writers_at_once_leave_one_sound_entry(place):
    stored = arrays(2**20, 2**20)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(place.add, [KEY] * 12, [stored] * 12))
    assert packed_file.read(*entries(place), KEY, 2).keys() == stored.keys()


def test_an_arena_gives_aligned_zeros_that_do_not_overlap():
    arena = Arena()
    parts = [arena.zeros(size) for size in (1, 64, 100, 2**28 + 1, 7)]
    for number, part in enumerate(parts, 1):
        assert (part.ctypes.data % 64, part[0], part[-1]) == (0, 0, 0)
        part[[0, -1]] = number
    assert [(part[0], part[-1]) for part in parts] == [(n, n) for n in range(1, 6)]
