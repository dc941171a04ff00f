"""How ModernBERT and the Llama family map onto `RotaryConfig`, and the names of their weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zsp_jax.models.config import RotaryConfig

_LOCAL = "sliding_attention"


def modernbert_config(source: Any) -> RotaryConfig:
    """Convert transformers' config of a ModernBERT to ours."""
    head_size = source.hidden_size // source.num_attention_heads
    kinds, rope = source.layer_types, _rope_settings(source)
    return RotaryConfig(
        **_common_settings(source),
        activation=source.hidden_activation,
        norm_epsilon=source.norm_eps,
        dropout=source.mlp_dropout,
        head_size=head_size,
        key_value_heads=source.num_attention_heads,
        frequencies=tuple(_frequencies(rope[kind], head_size) for kind in kinds),
        reaches=tuple(source.local_attention // 2 if kind == _LOCAL else None for kind in kinds),
        norm_bias=source.norm_bias,
        query_key_value_bias=source.attention_bias,
        output_bias=source.attention_bias,
        feed_forward_bias=source.mlp_bias,
        classifier_bias=source.classifier_bias,
        attention_output_dropout=source.attention_dropout,
    )


def llama_config(source: Any) -> RotaryConfig:
    """SmolLM2 is a Llama too."""
    return replace(
        _decoder_config(source, source.head_dim),
        query_key_value_bias=source.attention_bias,
        output_bias=source.attention_bias,
        feed_forward_bias=source.mlp_bias,
    )


def mistral_config(source: Any) -> RotaryConfig:
    """Read Mistral's settings. Every layer has its window, unless `layer_types` names those that do."""
    kinds = getattr(source, "layer_types", None) or [_LOCAL] * source.num_hidden_layers
    return replace(_decoder_config(source, source.head_dim), reaches=_decoder_reaches(source, kinds))


def qwen2_config(source: Any) -> RotaryConfig:
    """Convert transformers' config of a Qwen2 to ours."""
    config = _decoder_config(source, getattr(source, "head_dim", None))
    return replace(config, reaches=_decoder_reaches(source, source.layer_types), query_key_value_bias=True)


def qwen3_config(source: Any) -> RotaryConfig:
    """Convert transformers' config of a Qwen3 to ours."""
    return replace(
        _decoder_config(source, source.head_dim),
        reaches=_decoder_reaches(source, source.layer_types),
        query_key_norm=True,
        query_key_value_bias=source.attention_bias,
        output_bias=source.attention_bias,
    )


def _decoder_config(source: Any, head_size: int | None) -> RotaryConfig:
    head_size = head_size or source.hidden_size // source.num_attention_heads
    return RotaryConfig(
        **_common_settings(source),
        activation=source.hidden_act,
        norm_epsilon=source.rms_norm_eps,
        dropout=0.0,
        embedding_norm=False,
        causal=is_causal(source),
        head_size=head_size,
        key_value_heads=source.num_key_value_heads or source.num_attention_heads,
        frequencies=(_frequencies(_rope_settings(source), head_size),) * source.num_hidden_layers,
        reaches=(None,) * source.num_hidden_layers,
        rms_norm=True,
    )


def _common_settings(source: Any) -> dict[str, Any]:
    return {
        "vocab_size": source.vocab_size,
        "width": source.hidden_size,
        "layers": source.num_hidden_layers,
        "heads": source.num_attention_heads,
        "feed_forward": source.intermediate_size,
        "max_tokens": source.max_position_embeddings,
        "attention_dropout": source.attention_dropout,
        "token_types": 0,
        "pre_norm": True,
        "final_norm": True,
    }


def is_causal(source: Any) -> bool:
    """Tell whether a decoder still hides later tokens. `is_causal: false` makes it bidirectional."""
    return bool(getattr(source, "is_causal", True))


def _decoder_reaches(source: Any, kinds: Sequence[str]) -> tuple[int | None, ...]:
    """As in transformers, a causal window counts the token itself, and a bidirectional one does not."""

    def reach() -> int | None:
        if not source.sliding_window:
            return None
        return source.sliding_window - 1 if is_causal(source) else source.sliding_window

    return tuple(reach() if kind == _LOCAL else None for kind in kinds)


def _rope_settings(source: Any) -> Mapping[str, Any]:
    """The older name wins, as it does in transformers."""
    return getattr(source, "rope_scaling", None) or source.rope_parameters


def _frequencies(rope: Mapping[str, Any], head_size: int) -> tuple[float, ...]:
    frequencies = float(rope["rope_theta"]) ** -(np.arange(0, head_size, 2) / head_size)
    kind = rope["rope_type"]
    if rope.get("partial_rotary_factor", 1) != 1:
        raise NotImplementedError("rotating only a part of each head is not supported")
    if kind == "linear":
        frequencies /= rope["factor"]
    elif kind == "llama3":  # slow rotations are stretched, fast ones are not, and those between are blended
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        frequencies *= kept + (1 - kept) / rope["factor"]
    elif kind != "default":
        raise NotImplementedError(f"the rope type {kind!r} is not supported, only default, linear and llama3")
    return tuple(frequencies.tolist())


def modernbert_tensor(fetch: Callable[[str], np.ndarray], name: str) -> np.ndarray:
    """ModernBERT stacks query, key and value in one matrix, and both halves of the gate in another."""
    *module, part, leaf = name.split(".")
    parts = {"Wqkv": 3, "Wi": 2}.get(module[-1] if module else "")
    if parts is None:
        return fetch(name)
    return np.array_split(fetch(".".join([*module, leaf])), parts)[int(part)]


MODERNBERT_MODULES = {
    "embeddings/tokens": "embeddings.tok_embeddings",
    "embeddings/norm": "embeddings.norm",
    "final_norm": "final_norm",
    "block_{}/attention_norm": "layers.{}.attn_norm",
    "block_{}/attention/query": "layers.{}.attn.Wqkv.0",
    "block_{}/attention/key": "layers.{}.attn.Wqkv.1",
    "block_{}/attention/value": "layers.{}.attn.Wqkv.2",
    "block_{}/attention/output": "layers.{}.attn.Wo",
    "block_{}/feed_forward_norm": "layers.{}.mlp_norm",
    "block_{}/gate": "layers.{}.mlp.Wi.0",
    "block_{}/expand": "layers.{}.mlp.Wi.1",
    "block_{}/contract": "layers.{}.mlp.Wo",
}

LLAMA_MODULES = {
    "embeddings/tokens": "embed_tokens",
    "final_norm": "norm",
    "block_{}/attention_norm": "layers.{}.input_layernorm",
    "block_{}/attention/query": "layers.{}.self_attn.q_proj",
    "block_{}/attention/key": "layers.{}.self_attn.k_proj",
    "block_{}/attention/value": "layers.{}.self_attn.v_proj",
    "block_{}/attention/output": "layers.{}.self_attn.o_proj",
    "block_{}/attention/query_norm": "layers.{}.self_attn.q_norm",
    "block_{}/attention/key_norm": "layers.{}.self_attn.k_norm",
    "block_{}/feed_forward_norm": "layers.{}.post_attention_layernorm",
    "block_{}/gate": "layers.{}.mlp.gate_proj",
    "block_{}/expand": "layers.{}.mlp.up_proj",
    "block_{}/contract": "layers.{}.mlp.down_proj",
}
