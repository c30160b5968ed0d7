"""The page pool and the two caches. A page's bytes stand for the tokens whose keys it holds."""

import random

import numpy as np
import pytest

from vlscore.engine.kv_cache.caches import Caches
from vlscore.engine.kv_cache.pool import PagedKVCache, Pool
from vlscore.kernels.attention.paged_kv import PAGE

PAGE_BYTES = 1024 * PAGE


def keys(tokens):
    return np.repeat(np.array(tokens, np.int64).reshape(-1, 1), 4, axis=1)


def append(kv_cache, tokens):
    kv_cache.reserve(len(tokens))
    for position, token in enumerate(tokens, kv_cache.length):
        kv_cache.pages[position // PAGE].data[position % PAGE] = token
    kv_cache.length += len(tokens)


def content(kv_cache):
    return [token for page in kv_cache.pages for token in page.data[:PAGE].tolist()][
        : kv_cache.length
    ]


@pytest.mark.parametrize("seed", range(25))
def test_forks_truncations_evictions_and_cancellations_end_with_every_page_free(seed):
    draw, pool, caches = random.Random(seed), Pool(PAGE_BYTES), Caches(9 * PAGE_BYTES)
    live = {}  # each sequence's true tokens
    for step in range(300):
        if not live:
            live[PagedKVCache(pool)] = []
        kv_cache, tokens = draw.choice(list(live.items()))
        length = draw.choice(
            [len(tokens), draw.randint(0, len(tokens)), len(tokens) // PAGE * PAGE]
        )
        match draw.choice(
            ["append", "append", "fork", "truncate", "keep", "reuse", "evict", "cancel"]
        ):
            case "append":
                append(
                    kv_cache, more := [draw.randrange(1, 100) for _ in range(draw.randint(1, 90))]
                )
                tokens += more
            case "fork":
                live[kv_cache.fork(length)] = tokens[:length]
            case "truncate":
                kv_cache.truncate(length)
                del tokens[length:]
            case "keep":
                caches.prefix.insert(keys(tokens), kv_cache)
            case "reuse" if (found := caches.prefix.match(keys([*tokens, 0]))).length:
                live[caches.prefix.fork(found)] = tokens[: found.length]
            case "evict":
                caches.encoder.insert(
                    b"%d" % step, np.zeros(draw.randint(1, 3 * PAGE_BYTES), np.float32)
                )
            case "cancel":
                kv_cache.release()
                del live[kv_cache]
        assert all(content(each) == truth for each, truth in live.items())
        assert 0 <= caches.budget.used <= caches.budget.limit
    for kv_cache in live:
        kv_cache.release()
    assert pool.in_use * PAGE_BYTES <= caches.budget.used
    caches.budget.clear()
    assert (pool.in_use, caches.budget.used) == (0, 0)


def test_a_fork_copies_only_the_page_that_it_writes_to():
    append(parent := PagedKVCache(pool := Pool(PAGE_BYTES)), [1] * (3 * PAGE + 5))
    fork = parent.fork(parent.length)
    assert pool.in_use == 4
    append(fork, [2])
    append(parent, [3])
    assert pool.in_use == 5


def test_both_caches_share_one_lru_order():
    caches, tokens = Caches(3.5 * PAGE_BYTES), [1] * 20
    append(kv_cache := PagedKVCache(Pool(PAGE_BYTES)), tokens)
    caches.prefix.insert(keys(tokens), kv_cache)
    for digest in b"a", b"b", b"c":
        caches.prefix.fork(caches.prefix.match(keys([*tokens, 0])))
        caches.encoder.insert(digest, np.zeros(PAGE_BYTES // 4, np.float32))
    assert [digest in caches.encoder for digest in (b"a", b"b", b"c")] == [False, True, True]
    assert caches.prefix.match(keys([*tokens, 0])).length == 20
