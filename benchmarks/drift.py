"""Each recipe's mean KL from float32, on trained weights, through the real kernels.

Every kind of CPU's recipe runs here, with the bits that it has there.
"""

import argparse
from pathlib import Path

import matplotlib
import numpy as np
import torch
from PIL import Image

from plugins.base import Source
from plugins.markup import text_part
from plugins.prompt import Prompt, PromptBuilder
from plugins.registry import load_plugin
from processing.picture import Size
from tests.support.pictures import disc, invoice, mosaic
from vlscore.engine.loading.recipes import BY_CPU, Recipe
from vlscore.engine.machine import usable_cores
from vlscore.engine.model import Model
from vlscore.engine.runners.decoder import ForwardInput
from vlscore.engine.sampler import log_softmax
from vlscore.kernels.matrix import Floats
from vlscore.service.drift import Drift
from vlscore.service.model_files import download

MODELS = ["HuggingFaceTB/SmolVLM-256M-Instruct", "HuggingFaceTB/SmolVLM-500M-Instruct"]
PROMPTS = "Describe this image in detail.", "Write a long story about this image."
RECIPES = ["avx2/w8a16", "avx2/int8", "vnni/int8", "vnni/int4"]
BUDGET, TOKENS = 64, 110


class Trial:
    """Every prompt about every picture."""

    def __init__(self, name: str, pictures: list[Image.Image]) -> None:
        self._folder, self._pictures = download(name, None), pictures
        self._plugin = load_plugin(Source(self._folder))
        self._layouts = [self._plugin.fit(Size(*p.size), BUDGET, True) for p in pictures]
        builder = PromptBuilder(self._plugin)
        self._stops = builder.ids_of(self._plugin.end_of_turn)
        messages = [{"role": "user", "content": [{"type": "image"}, text_part(t)]} for t in PROMPTS]
        self._prompts = [
            builder.expand(builder.render([m]), [layout])
            for m in messages
            for layout in self._layouts
        ]

    def load(self, recipe: Recipe | None) -> tuple[Model, list[Floats]]:
        """A model, and each prompt's features."""
        model = Model(self._plugin, self._folder, None, recipe, usable_cores())
        pairs = zip(self._pictures, self._layouts, strict=True)
        return model, [model.encode([picture], layout) for picture, layout in pairs] * len(PROMPTS)

    def answers(self, model: Model, features: list[Floats]) -> list[list[int]]:
        """Greedy, and as one batch."""
        answers = [[] for _ in self._prompts]
        inputs = {n: _whole(model, p, features[n], []) for n, p in enumerate(self._prompts)}
        while inputs:
            for number, logits in zip(
                [*inputs], model.decoder.forward([*inputs.values()]), strict=True
            ):
                answer, kv_cache = answers[number], inputs.pop(number).kv_cache
                answer.append(int(logits[-1].argmax()))
                if answer[-1] not in self._stops and len(answer) < TOKENS:
                    positions = self._prompts[number].positions_after(len(answer) - 1, 1)
                    inputs[number] = ForwardInput(kv_cache, np.array(answer[-1:]), positions, 1)
        return answers

    def logprobs(self, model: Model, features: list[Floats], answers: list[list[int]]) -> Floats:
        """In one pass for each answer, which batch invariance makes the same as decoding it."""
        cases = zip(self._prompts, features, answers, strict=True)
        inputs = (_whole(model, prompt, own, answer[:-1]) for prompt, own, answer in cases)
        return np.concatenate([log_softmax(*model.decoder.forward([each])) for each in inputs])


def _whole(model: Model, prompt: Prompt, features: Floats, answer: list[int]) -> ForwardInput:
    ids = np.concatenate([prompt.ids, np.array(answer, np.int64)])
    positions = np.hstack([prompt.positions, prompt.positions_after(0, len(answer))])
    visual = np.isin(np.arange(len(ids)), prompt.slots[0])
    return ForwardInput(
        model.decoder.new_kv_cache(), ids, positions, len(answer) + 1, visual, features
    )


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", nargs="*", type=Path, help="beside the built-in five")
    parser.add_argument("--model", nargs="+", default=MODELS)
    parser.add_argument("--recipe", nargs="+", default=RECIPES, metavar="CPU/PRECISION")
    options = parser.parse_args()
    photo = Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")
    files = [Image.open(file) for file in (photo, *options.pictures)]
    pictures = [invoice(), invoice("1200", "15.99").rotate(8), disc("red"), mosaic(1), *files]
    for name in options.model:
        trial = Trial(name, [picture.convert("RGB") for picture in pictures])
        exact = trial.load(None)
        # float32 decodes one answer at a time, which would take most of the run.
        quick = trial.load(BY_CPU["avx2"]["w8a16"])
        answers = trial.answers(*quick)
        reference = trial.logprobs(*exact, answers)
        for recipe in options.recipe:
            cpu, precision = recipe.split("/")
            loaded = quick if precision == "w8a16" else trial.load(BY_CPU[cpu][precision])
            drift = Drift.between(reference, trial.logprobs(*loaded, answers))
            print(name, recipe, drift, flush=True)


if __name__ == "__main__":
    main()
