"""The fused decoder's layers: which kinds it can run, and the weights of each."""

from collections.abc import Iterable

import numpy as np

from plugins.decoder_spec import DecoderSpec

from ...kernels import delta_net
from ...kernels.attention import spans
from ...kernels.attention.paged_kv import Heads
from ...kernels.delta_net import DeltaHeads, Parameters
from ...kernels.matrix import NO_NORM, Floats, Matrix, Norm
from ..loading.recipes import Recipe
from ..loading.weights import Weights

Layer = list[Matrix | Norm | Parameters]  # in the order of the kernel's columns


def heads_of(spec: DecoderSpec) -> Heads:
    layer = next(layer for layer in spec.layers if layer.kind == "full_attention")
    shape = layer.num_heads, layer.num_kv_heads, layer.head_dim
    return Heads(*shape, True, layer.head_dim**-0.5, spec.norm_eps, layer.is_gated)


def delta_heads_of(spec: DecoderSpec) -> DeltaHeads:
    return next((DeltaHeads(*x.delta[:-1]) for x in spec.layers if x.delta), DeltaHeads())


def can_fuse(spec: DecoderSpec) -> bool:
    """Whether the layers are of one shape of full attention, and at most one of DeltaNet."""
    attention = {layer for layer in spec.layers if not layer.delta}
    deltas = {layer.delta for layer in spec.layers if layer.delta}
    return (
        spec.is_dense
        and [layer.kind for layer in attention] == ["full_attention"]
        and spans.supported(heads_of(spec))
        and len(deltas) <= 1
        and all(delta_net.supported(delta_heads_of(spec), delta.taps) for delta in deltas)
    )


def read_norm(spec: DecoderSpec, weights: Weights, module: str) -> Norm:
    if f"{module}.weight" not in weights.shapes:
        return NO_NORM
    gains, shifts = (
        weights.read(name).numpy() if name in weights.shapes else None
        for name in (f"{module}.weight", f"{module}.bias")
    )
    assert gains is not None
    return Norm.of(gains + 1 if spec.has_centred_norms else gains, shifts, spec.norm_eps)


def read_layer(spec: DecoderSpec, number: int, weights: Weights, recipe: Recipe) -> Layer:
    names, path = spec.names, f"{spec.layers_path}.{number}"

    def norm(name: str) -> Norm:
        return read_norm(spec, weights, f"{path}.{name}")

    def matrix(*parts: str, whole_blocks: bool = False) -> Matrix:
        modules = (f"{path}.{part}" for part in parts)
        return weights.matrix(recipe.decoder, *modules, whole_blocks=whole_blocks)

    first = norm(names.attention_norm)
    mixer: Iterable[Matrix | Norm | Parameters]
    if spec.layers[number].delta:
        parameters = _delta_parameters(spec, weights, path, first.table[0, : spec.width])
        projection = matrix(names.delta_qkv, names.delta_gate)
        mixer = projection, NO_NORM, NO_NORM, parameters, matrix(names.delta_output)
    else:
        qkv = matrix(names.query, names.key, names.value)
        mixer = qkv, norm(names.query_norm), norm(names.key_norm), NO_NORM, matrix(names.output)
    gate_up = matrix(names.gate, names.up, whole_blocks=True)
    return [first, *mixer, norm(names.mlp_norm), gate_up, matrix(names.down)]


def _delta_parameters(spec: DecoderSpec, weights: Weights, path: str, gains: Floats) -> Parameters:
    def read(name: str) -> Floats:
        return weights.read(f"{path}.{name}").numpy()

    names = spec.names
    gates = np.stack([read(f"{names.delta_decay}.weight"), read(f"{names.delta_beta}.weight")])
    return Parameters.of(
        delta_heads_of(spec),
        read(f"{names.delta_convolution}.weight")[:, 0],
        gates * gains,
        read(names.delta_log_rates),
        read(names.delta_step_biases),
        read(f"{names.delta_norm}.weight"),
    )
