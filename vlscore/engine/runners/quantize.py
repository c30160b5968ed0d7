"""Swap a model's modules for ones that run on our kernels, packing their weights as it goes."""

import re
from typing import Any

from torch import nn

from plugins.base import Plugin
from plugins.decoder_spec import DecoderSpec

from ...kernels.matmul import Format
from ...kernels.matrix import Matrix
from ..loading.recipes import Recipe
from ..loading.weights import Weights
from . import fused, fused_layers, vision
from .layers import (
    ENCODER_ATTENTION,
    PatchLinear,
    QuantizedEmbedding,
    QuantizedExperts,
    QuantizedLinear,
)


def quantize(
    model: Any, plugin: Plugin, spec: DecoderSpec, weights: Weights, recipe: Recipe
) -> fused.FusedDecoder | None:
    """Gives the fused decoder, if that fits. Tensors that stay float32 are left unread."""
    embedding, head = _embedding_and_head(model, spec, weights, recipe)
    decoder = None
    if fused_layers.can_fuse(spec):
        rotary = model.get_submodule(f"{spec.path}.{spec.names.rotary}")
        decoder = fused.FusedDecoder(spec, rotary, weights, recipe, embedding, head)
    _vision_blocks(model, plugin, weights, recipe)
    for path, module in list(model.named_modules()):
        if not any(re.search(pattern, path) for pattern in plugin.keep_float):
            format = _format_of(path, plugin, spec, recipe)
            if replacement := _replacement(path, module, spec, weights, format):
                model.set_submodule(path, replacement)
    return decoder


def _format_of(path: str, plugin: Plugin, spec: DecoderSpec, recipe: Recipe) -> Format:
    if path.startswith(f"{spec.layers_path}."):
        return recipe.decoder
    in_block = path.startswith(f"{plugin.tower}.{plugin.tower_blocks}.")
    return recipe.encoder if in_block else recipe.sensitive


def _embedding_and_head(
    model: Any, spec: DecoderSpec, weights: Weights, recipe: Recipe
) -> tuple[Matrix, Matrix]:
    decoder, tables = model.get_submodule(spec.path), {}
    for name, child in list(decoder.named_children()):
        if isinstance(child, nn.Embedding):
            tables[name] = weights.matrix(recipe.sensitive, f"{spec.path}.{name}")
            scale = float(getattr(child, "embed_scale", 1.0))
            setattr(decoder, name, QuantizedEmbedding(tables[name], scale))
    embedding = tables[spec.names.embedding]
    is_shared = weights.head_is_embedding and recipe.decoder is embedding.format
    head = embedding if is_shared else weights.matrix(recipe.decoder, spec.names.head)
    weights.unread.discard(weights.head)
    model.set_submodule(spec.names.head, QuantizedLinear(head))
    return embedding, head


def _vision_blocks(model: Any, plugin: Plugin, weights: Weights, recipe: Recipe) -> None:
    config, path = model.get_submodule(plugin.tower).config, f"{plugin.tower}.{plugin.tower_blocks}"
    config._attn_implementation = ENCODER_ATTENTION
    names, blocks = plugin.block_names, model.get_submodule(path)
    if names and vision.can_fuse(blocks[0], names, config.hidden_act):
        for number, block in enumerate(blocks):
            block.forward = vision.FusedBlock(
                block, f"{path}.{number}", names, weights, recipe, not plugin.keeps_hidden_states
            )


def _replacement(
    path: str, module: nn.Module, spec: DecoderSpec, weights: Weights, format: Format
) -> nn.Module | None:
    names = spec.names
    if isinstance(module, nn.Linear) and f"{path}.weight" in weights.unread:
        return QuantizedLinear(weights.matrix(format, path))
    if isinstance(module, nn.Conv3d):
        return PatchLinear(module)
    if f"{path}.{names.experts_gate_up}" in weights.unread:
        gate_up = weights.experts(format, f"{path}.{names.experts_gate_up}")
        down = weights.experts(format, f"{path}.{names.experts_down}")
        return QuantizedExperts(gate_up, down, getattr(module, names.experts_activation))
    return None
