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
    # Gated DeltaNet, in the place of attention.
    delta: str = "linear_attn"
    delta_qkv: str = "linear_attn.in_proj_qkv"
    delta_gate: str = "linear_attn.in_proj_z"
    delta_decay: str = "linear_attn.in_proj_a"
    delta_beta: str = "linear_attn.in_proj_b"
    delta_convolution: str = "linear_attn.conv1d"
    delta_log_rates: str = "linear_attn.A_log"
    delta_step_biases: str = "linear_attn.dt_bias"
    delta_norm: str = "linear_attn.norm"
    delta_output: str = "linear_attn.out_proj"
    # A mixture of experts: its module, and in that the tensors [expert, output, input].
    experts: str = "experts"
    experts_gate_up: str = "gate_up_proj"
    experts_down: str = "down_proj"
    experts_activation: str = "act_fn"


class DeltaNetSpec(NamedTuple):
    """The shape of a Gated DeltaNet, which keeps a recurrent state where attention keeps tokens."""

    num_key_heads: int
    num_value_heads: int
    key_dim: int
    value_dim: int
    taps: int  # of its causal convolution

    @property
    def state_size(self) -> int:
        return self.num_value_heads * self.key_dim * self.value_dim


class LayerSpec(NamedTuple):
    kind: str  # full_attention, sliding_attention or linear_attention
    parameters: int
    num_heads: int = 0
    num_kv_heads: int = 0  # none if it keeps no KV cache of its own
    head_dim: int = 0
    is_gated: bool = False  # whether the query's projection also gives a gate for the output
    delta: DeltaNetSpec | None = None


@dataclass(frozen=True)
class DecoderSpec:
    path: str
    names: DecoderNames
    layers: tuple[LayerSpec, ...]
    width: int
    vocabulary: int
    # Whether it has RMSNorm, RoPE and a SwiGLU MLP throughout. Only then do the rest apply.
    is_dense: bool = False
    mlp_width: int = 0
    norm_eps: float = 0.0
    has_centred_norms: bool = False  # whether a norm's gain is 1 more than its stored weight

    @property
    def layers_path(self) -> str:
        return f"{self.path}.{self.names.layers}"

    @property
    def state_size(self) -> int:
        """The numbers in one sequence's recurrent states."""
        return sum(layer.delta.state_size for layer in self.layers if layer.delta)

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
    if (net := parts.get(names.delta)) is not None:
        heads = net.num_k_heads, net.num_v_heads, net.head_k_dim, net.head_v_dim
        return LayerSpec(kind, parameters, delta=DeltaNetSpec(*heads, net.conv_kernel_size))
    if names.query not in parts:
        return LayerSpec(kind, parameters)
    head_dim = parts[names.attention].head_dim
    key_width = parts[names.key].out_features if names.key in parts else 0
    is_gated = parts[names.query].out_features == 2 * num_heads * head_dim
    return LayerSpec(kind, parameters, num_heads, key_width // head_dim, head_dim, is_gated)
