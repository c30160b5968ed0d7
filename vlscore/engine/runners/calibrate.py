"""Calibrate `int4`: run sample conversations through a model, then round its weights again.

The model is first packed by plain rounding, which changes its layers' inputs too little to matter.
So the samples run on its own kernels, whatever its family, and no second copy of it is loaded.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numba
import numpy as np
import torch
from PIL import Image

from plugins.base import Layout, Plugin
from plugins.markup import text_part
from plugins.prompt import PromptBuilder
from processing.picture import Size

from ...kernels.matmul import Format
from ...kernels.matrix import Floats
from ...kernels.target import use_threads
from ..faults import start_log
from ..loading.hessian import Hessian
from ..loading.samples import SAMPLES, Sample
from ..loading.weights import Weights
from .decoder import Decoder, ForwardInput

Encode = Callable[[Sequence[Image.Image], Layout], Floats]
_PICTURE_TOKENS = 320  # enough for a family that tiles its pictures to do so
_CHUNK = 128  # tokens, whose inputs to every matrix are held at once


@torch.inference_mode()
def calibrate(
    plugin: Plugin, encode: Encode, decoder: Decoder, weights: Weights, format: Format, threads: int
) -> None:
    """Round again, in place, each matrix of a 4-bit `format` that `weights.matrix` has packed."""
    start_log.info("Calibrating the 4-bit weights, which can take a few minutes")
    hessians = [Hessian(matrix) for matrix in weights.packed if matrix.format is format]
    builder, previous_threads = PromptBuilder(plugin), numba.get_num_threads()
    use_threads(threads)
    with ThreadPoolExecutor(threads) as pool:
        for sample in SAMPLES:
            for chunk in _chunks(sample, builder, encode, decoder):
                for hessian in hessians:
                    hessian.matrix.start_recording(len(chunk.ids))
                decoder.forward([chunk])
                list(pool.map(lambda each: each.add(each.matrix.stop_recording()), hessians))
        for hessian, factors in zip(hessians, pool.map(Hessian.factorize, hessians), strict=True):
            if factors is not None:
                weights.fill(hessian.matrix, factors)
    use_threads(previous_threads)


def _chunks(
    sample: Sample, builder: PromptBuilder, encode: Encode, decoder: Decoder
) -> Iterator[ForwardInput]:
    """A sample's prompt and answer, as the passes of one sequence."""
    content, layouts, features = [text_part(sample.question)], [], None
    if picture := sample.draw():
        content.insert(0, {"type": "image"})
        layouts = [builder.plugin.fit(Size(*picture.size), _PICTURE_TOKENS, True)]
        features = encode([picture], layouts[0])
    prompt = builder.expand(builder.render([{"role": "user", "content": content}]), layouts)
    answer = np.array(builder.vocabulary.encode(sample.answer), np.int64)
    ids = np.concatenate([prompt.ids, answer])
    positions = np.hstack([prompt.positions, prompt.positions_after(0, len(answer))])
    slots = prompt.slots[0] if layouts else np.zeros(0, np.int64)
    cuts = [*range(0, len(ids), _CHUNK), len(ids)]
    if layouts and builder.plugin.reads_pictures_whole:
        cuts = [cut for cut in cuts if not slots[0] < cut <= slots[-1]]
    kv_cache, visual = decoder.new_kv_cache(), np.isin(np.arange(len(ids)), slots)
    for first, end in pairwise(cuts):
        # The head, and a fused decoder's last layer, see only the tokens whose logits are wanted.
        num_logits = max(0, end - max(first, len(prompt.ids) - 1))
        chunk = ForwardInput(kv_cache, ids[first:end], positions[:, first:end], num_logits)
        if features is not None and visual[first:end].any():
            own = features[:, (first <= slots) & (slots < end)]
            chunk = chunk._replace(visual=visual[first:end], features=own)
        yield chunk
    kv_cache.release()
