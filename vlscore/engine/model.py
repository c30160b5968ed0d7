"""A model in memory: transformers' modules, filled tensor by tensor and swapped for our kernels."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from PIL import Image
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from transformers.initialization import no_init_weights

from plugins.base import Layout, Plugin

from ..kernels.matrix import Floats, Matrix
from .loading.weights import HEAD, Weights
from .runners import fused, vision
from .runners.decoder import Decoder
from .runners.layers import TOWER_ATTENTION, Int8Embedding, Int8Experts, Int8Linear, PatchLinear
from .runners.stock import StockDecoder

Precision = Literal["int8", "float32"]


def skeleton(plugin: Plugin) -> Any:
    """The modules with no memory behind their parameters. Buffers, being computed, are real."""

    def to_meta(module: nn.Module, name: str, parameter: nn.Parameter) -> Any:
        return nn.Parameter(parameter.to("meta"), requires_grad=False)

    with register_module_parameter_registration_hook(to_meta), no_init_weights():
        return plugin.build_model().float().eval()


class Dimensions(NamedTuple):
    """What a model's costs follow from. Channels are attention's width, summed over the layers."""

    encoder_parameters: int
    encoder_channels: int
    encoder_width: int
    decoder_parameters: int
    decoder_channels: int
    width: int
    vocabulary: int

    @classmethod
    def of(cls, model: Any, plugin: Plugin) -> Self:
        blocks = model.get_submodule(f"{plugin.tower}.{plugin.tower_blocks}")
        layers = model.get_submodule(plugin.decoder).layers
        width = min(p.shape[-1] for p in blocks[0].parameters() if p.ndim == 2)
        queries = [m.out_features for name, m in layers.named_modules() if name.endswith(".q_proj")]
        return cls(
            sum(parameter.numel() for parameter in blocks.parameters()),
            width * len(blocks),
            width,
            sum(parameter.numel() for parameter in layers.parameters()),
            sum(queries),
            model.lm_head.in_features,
            model.lm_head.out_features,
        )

    @property
    def feature_bytes(self) -> int:
        """A token's features in float32, with DeepStack's three further levels."""
        return 4 * 4 * self.width

    @property
    def patch_bytes(self) -> int:
        """The vision encoder's activations for a patch."""
        return 16 * 4 * self.encoder_width


class Model:
    def __init__(
        self, plugin: Plugin, folder: Path, adapter: Path | None, precision: Precision, threads: int
    ) -> None:
        self.plugin, self.module = plugin, skeleton(plugin)
        self.dimensions = Dimensions.of(self.module, plugin)
        self.decoder: Decoder = StockDecoder(self.module, plugin)
        weights = Weights(self.module, plugin, folder, adapter, threads)
        for block in self._blocks():
            block.register_forward_pre_hook(vision.yield_point)
        if precision == "int8":
            self._quantize_decoder(weights)
            self._quantize_tower(weights)
            self._quantize_the_rest(weights)
        elif weights.head_is_embedding:
            weights.unread.remove(HEAD)
        floats = {name: weights.read(name) for name in sorted(weights.unread)}
        if precision == "float32" and weights.head_is_embedding:
            floats[HEAD] = floats[weights.embedding]
        self.module.load_state_dict(floats, strict=False, assign=True)

    @property
    def runners(self) -> dict[str, str]:
        """Which code runs each part. A part that misses its fast path is slow, but still right."""
        parts = {
            "vision encoder": isinstance(self._blocks()[0].forward, vision.FusedBlock),
            "decoder": isinstance(self.decoder, fused.FusedDecoder),
        }
        return {part: "fused" if is_fused else "stock" for part, is_fused in parts.items()}

    def encode(self, frames: Sequence[Image.Image], layout: Layout) -> Floats:
        features = self.plugin.encode(self.module, frames, layout).numpy()
        if features.shape[1] != layout.tokens:
            raise ValueError(f"the tower gave {features.shape[1]} rows for {layout.tokens} tokens")
        return features

    def _blocks(self) -> Any:
        return self.module.get_submodule(f"{self.plugin.tower}.{self.plugin.tower_blocks}")

    def _quantize_decoder(self, weights: Weights) -> None:
        path = self.plugin.decoder
        decoder, tables = self.module.get_submodule(path), {}
        for name, child in list(decoder.named_children()):
            if isinstance(child, nn.Embedding):
                tables[name] = weights.matrix(f"{path}.{name}")
                scale = float(getattr(child, "embed_scale", 1.0))
                setattr(decoder, name, Int8Embedding(tables[name], scale))
        embedding = tables["embed_tokens"]
        head = embedding if weights.head_is_embedding else weights.matrix("lm_head")
        weights.unread.discard(HEAD)
        self.module.lm_head = Int8Linear(head)
        if self.plugin.dense and fused.can_fuse(decoder):
            self.decoder = fused.FusedDecoder(decoder, path, weights, embedding, head)

    def _quantize_tower(self, weights: Weights) -> None:
        config = self.module.get_submodule(self.plugin.tower).config
        config._attn_implementation = TOWER_ATTENTION
        names, blocks = self.plugin.block_names, self._blocks()
        if names and vision.can_fuse(blocks[0], names, config.hidden_act):
            for number, block in enumerate(blocks):
                path = f"{self.plugin.tower}.{self.plugin.tower_blocks}.{number}"
                block.forward = vision.FusedBlock(block, path, names, weights)

    def _quantize_the_rest(self, weights: Weights) -> None:
        for path, module in list(self.module.named_modules()):
            if any(re.search(pattern, path) for pattern in self.plugin.keep_float):
                continue
            if isinstance(module, nn.Linear) and f"{path}.weight" in weights.unread:
                self.module.set_submodule(path, Int8Linear(weights.matrix(path)))
            elif isinstance(module, nn.Conv3d):
                self.module.set_submodule(path, PatchLinear(module))
            elif f"{path}.gate_up_proj" in weights.unread:
                parts = (
                    _experts(weights, f"{path}.{name}") for name in ("gate_up_proj", "down_proj")
                )
                self.module.set_submodule(
                    path, Int8Experts(next(parts), next(parts), module.act_fn)
                )


def _experts(weights: Weights, name: str) -> list[Matrix]:
    count, outputs, inputs = weights.shapes[name]
    matrices = [Matrix(outputs, inputs) for _ in range(count)]
    for number, matrix in enumerate(matrices):
        matrix.set_rows(0, weights.read(name, slice(number, number + 1))[0].numpy())
    return matrices
