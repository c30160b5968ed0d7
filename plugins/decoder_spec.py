"""A decoder as data: what its tensors are called, and what each of its layers is."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self


@dataclass(frozen=True)
class DecoderNames:
    """Paths of transformers' modules. The defaults are Llama's, which most families keep."""

    head: str = "lm_head"  # within the model
    # Within the decoder.
    embedding: str = "embed_tokens"
    rotary: str = "rotary_emb"
    layers: str = "layers"
    final_norm: str = "norm"
    # Within a layer.
    attention_norm: str = "input_layernorm"
    attention: str = "self_attn"
    query: str = "self_attn.q_proj"
    key: str = "self_attn.k_proj"
    value: str = "self_attn.v_proj"
    query_norm: str = "self_attn.q_norm"
    key_norm: str = "self_attn.k_norm"
    output: str = "self_attn.o_proj"
    mlp_norm: str = "post_attention_layernorm"
    gate: str = "mlp.gate_proj"
    up: str = "mlp.up_proj"
    down: str = "mlp.down_proj"
    # A mixture of experts: its module, and in that the tensors [expert, output, input].
    experts: str = "experts"
    experts_gate_up: str = "gate_up_proj"
    experts_down: str = "down_proj"
    experts_activation: str = "act_fn"


class LayerSpec(NamedTuple):
    kind: str  # full_attention, sliding_attention or linear_attention
    parameters: int
    num_heads: int = 0
    num_kv_heads: int = 0  # none if it keeps no KV cache of its own
    head_dim: int = 0


@dataclass(frozen=True)
class DecoderSpec:
    path: str
    names: DecoderNames
    layers: tuple[LayerSpec, ...]
    width: int
    vocabulary: int
    # Whether it is RMSNorm, RoPE attention and a SwiGLU MLP throughout. Only then do these apply.
    llama_style: bool = False
    mlp_width: int = 0
    norm_eps: float = 0.0

    @property
    def layers_path(self) -> str:
        return f"{self.path}.{self.names.layers}"

    @classmethod
    def of(cls, model: Any, path: str, names: DecoderNames, dense: bool) -> Self:
        """From transformers' modules, which need no weights for it."""
        decoder, head = model.get_submodule(path), model.get_submodule(names.head)
        config, modules = decoder.config, decoder.get_submodule(names.layers)
        kinds = getattr(config, "layer_types", None) or ["full_attention"] * len(modules)
        layers = tuple(
            _layer(module, kind, names, config.num_attention_heads)
            for module, kind in zip(modules, kinds, strict=False)
        )
        shape = path, names, layers, head.in_features, head.out_features
        if not dense or config.hidden_act != "silu":
            return cls(*shape)
        # These kinds of RoPE change with the sequence's length, and so with the batch.
        fixed = decoder.get_submodule(names.rotary).rope_type not in ("dynamic", "longrope")
        return cls(*shape, fixed, config.intermediate_size, float(config.rms_norm_eps))


def _layer(module: Any, kind: str, names: DecoderNames, num_heads: int) -> LayerSpec:
    parts = dict(module.named_modules())
    parameters = sum(parameter.numel() for parameter in module.parameters())
    if names.query not in parts:
        return LayerSpec(kind, parameters)
    head_dim = parts[names.attention].head_dim
    key_width = parts[names.key].out_features if names.key in parts else 0
    return LayerSpec(kind, parameters, num_heads, key_width // head_dim, head_dim)
