"""Compiling the kernels and measuring this machine, before any request comes."""

import time

import torch

from plugins.markup import text_part
from plugins.prompt import PromptBuilder
from processing.errors import RequestError, StartupError
from processing.picture import Size

from .cost_model import CostModel
from .jobs import Generate, Job, Visual
from .kv_cache.caches import Caches
from .model import Model
from .model_runner import ModelRunner
from .prefill import Prefill, SpecialTokens
from .runners.fused import FusedDecoder
from .sampler import SamplingParams
from .scheduler import Scheduler
from .tuning import tune_prefetching

_QUESTION = {"role": "user", "content": [{"type": "image"}, text_part("Describe this image.")]}


@torch.inference_mode()
def warm_up(model: Model, prompts: PromptBuilder, roughly: bool = False) -> CostModel:
    """Run the model, and give its speed. Rough costs do if no request can have a deadline."""
    if isinstance(model.decoder, FusedDecoder):
        tune_prefetching(model.decoder.matrices)
    rough = _describe_a_picture(model, prompts, budget=4, tokens=2)
    return rough if roughly else _describe_a_picture(model, prompts, budget=100, tokens=4)


def _describe_a_picture(
    model: Model, prompts: PromptBuilder, budget: int, tokens: int
) -> CostModel:
    costs, picture = CostModel(model.encoder_spec, model.decoder_spec), model.plugin.dummy_input()
    visual = Visual(model.plugin.fit(Size(*picture.size), budget, True), bytes(32))
    prompt = prompts.expand(prompts.render([_QUESTION]), [visual.layout])
    job = Job([Generate(prompt, [visual], SamplingParams(), max_tokens=tokens)])
    special = SpecialTokens(stops=(), banned=prompts.feature_ids)
    prefill = Prefill(job, {visual.digest: [picture]}, model, Caches(0), special)
    prefill.extend(job.inferences)
    scheduler = Scheduler(ModelRunner(model.decoder, costs), time.monotonic)
    scheduler.add(prefill, 0.0)
    while not scheduler.is_idle:
        scheduler.step()
    prefill.release()
    while not job.events.empty():
        if isinstance(job.events.get()[1], RequestError):
            raise StartupError("The model failed on a test picture. The cause is logged above.")
    return costs
