"""A model in memory: transformers' modules, filled tensor by tensor, and each part's runner."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from transformers.initialization import no_init_weights

from plugins.base import Layout, Plugin

from ..kernels.matrix import Floats
from .faults import start_log
from .loading.recipes import Recipe
from .loading.weights import Weights
from .loading.weights_cache import WeightsCache
from .runners.calibrate import calibrate
from .runners.decoder import Decoder
from .runners.fused import FusedDecoder
from .runners.quantize import quantize
from .runners.stock import StockDecoder
from .runners.vision import EncoderSpec, FusedBlock, yield_point


def _skeleton(plugin: Plugin) -> Any:
    """The modules with no memory behind their parameters. Buffers, being computed, are real."""

    def to_meta(module: nn.Module, name: str, parameter: nn.Parameter) -> Any:
        return nn.Parameter(parameter.to("meta"), requires_grad=False)

    with register_module_parameter_registration_hook(to_meta), no_init_weights():
        return plugin.build_model().float().eval()


class Model:
    """A loaded model: its vision encoder and its decoder, ready to run."""

    def __init__(
        self,
        plugin: Plugin,
        folder: Path,
        adapter: Path | None,
        recipe: Recipe | None,
        threads: int,
        cache: WeightsCache | None = None,
    ) -> None:
        self.plugin, self.module = plugin, _skeleton(plugin)
        self._blocks = self.module.get_submodule(f"{plugin.tower}.{plugin.tower_blocks}")
        for block in self._blocks:
            block.register_forward_pre_hook(yield_point)
        self.encoder_spec = EncoderSpec.of(self._blocks)
        self.decoder_spec = spec = plugin.describe_decoder(self.module)
        self.weights_cache = cache = cache or WeightsCache(None, folder, adapter, recipe)
        cache.load(threads)
        if not cache.has_entry:
            start_log.info("Packing the weights" if recipe else "Reading the weights")
        weights = Weights(self.module, plugin, spec, folder, adapter, cache, threads)
        fused = quantize(self.module, plugin, spec, weights, recipe) if recipe else None
        self.decoder: Decoder = fused or StockDecoder(self.module, plugin, spec)
        self.module.load_state_dict(weights.read_the_rest(), strict=False, assign=True)
        if recipe and recipe.is_calibrated and not cache.is_hit:
            calibrate(plugin, self.encode, self.decoder, weights, recipe.decoder, threads)

    @property
    def runners(self) -> dict[str, str]:
        """Which code runs each part. A part that misses its fast path is slow, but still right."""
        parts = {
            "vision encoder": isinstance(self._blocks[0].forward, FusedBlock),
            "decoder": isinstance(self.decoder, FusedDecoder),
        }
        return {part: "fused" if is_fused else "stock" for part, is_fused in parts.items()}

    def encode(self, frames: Sequence[Image.Image], layout: Layout) -> Floats:
        features = self.plugin.encode(self.module, frames, layout).numpy()
        if (rows := features.shape[1]) != layout.tokens:
            raise ValueError(f"the vision encoder gave {rows} rows for {layout.tokens} tokens")
        return features
