"""How each Hugging Face model type maps onto our encoder: its shape, and the names of its weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.huggingface import rotary_families as rotary

Fetch = Callable[[str], np.ndarray]


def _as_stored(fetch: Fetch, name: str) -> np.ndarray:
    return fetch(name)


@dataclass(frozen=True)
class Family:
    """How one family of Hugging Face models maps onto our encoder.

    `modules` maps our parameter paths to theirs, less `prefix`; "{}" stands for a block's number.

    `tensor` gives a weight as `torch.nn.Linear` would hold it, for families that store it otherwise.
    `fixed` lists settings of which the encoder implements only one value.
    """

    prefix: str
    read_config: Callable[[Any], EncoderConfig]
    modules: Mapping[str, str]
    tensor: Callable[[Fetch, str], np.ndarray] = _as_stored
    fixed: tuple[tuple[str, object], ...] = (("position_embedding_type", "absolute"),)
    ties_embeddings: bool = True  # to the output layer, if config.json does not say


def _bert_config(source: Any) -> EncoderConfig:
    return EncoderConfig(
        vocab_size=source.vocab_size,
        width=source.hidden_size,
        layers=source.num_hidden_layers,
        heads=source.num_attention_heads,
        feed_forward=source.intermediate_size,
        max_tokens=source.max_position_embeddings,
        activation=source.hidden_act,
        norm_epsilon=source.layer_norm_eps,
        dropout=source.hidden_dropout_prob,
        attention_dropout=source.attention_probs_dropout_prob,
        token_types=source.type_vocab_size,
        causal=getattr(source, "is_decoder", False),
    )


def _roberta_config(source: Any) -> EncoderConfig:
    offset = source.pad_token_id + 1
    return replace(
        _bert_config(source), position_offset=offset, max_tokens=source.max_position_embeddings - offset
    )


def _electra_config(source: Any) -> EncoderConfig:
    narrow = source.embedding_size != source.hidden_size
    return replace(_bert_config(source), embedding_width=source.embedding_size if narrow else None)


def _distilbert_config(source: Any) -> EncoderConfig:
    return EncoderConfig(
        vocab_size=source.vocab_size,
        width=source.dim,
        layers=source.n_layers,
        heads=source.n_heads,
        feed_forward=source.hidden_dim,
        max_tokens=source.max_position_embeddings,
        activation=source.activation,
        dropout=source.dropout,
        attention_dropout=source.attention_dropout,
        token_types=0,
    )


def _gpt2_config(source: Any) -> EncoderConfig:
    return EncoderConfig(
        vocab_size=source.vocab_size,
        width=source.n_embd,
        layers=source.n_layer,
        heads=source.n_head,
        feed_forward=getattr(source, "n_inner", None) or 4 * source.n_embd,
        max_tokens=source.n_positions,
        activation=source.activation_function,
        norm_epsilon=source.layer_norm_epsilon,
        dropout=source.resid_pdrop,
        attention_dropout=source.attn_pdrop,
        token_types=0,
        embedding_norm=False,
        pre_norm=True,
        final_norm=True,
        causal=rotary.is_causal(source),
    )


def _xlnet_config(source: Any) -> EncoderConfig:
    return EncoderConfig(
        vocab_size=source.vocab_size,
        width=source.d_model,
        layers=source.n_layer,
        heads=source.n_head,
        feed_forward=source.d_inner,
        max_tokens=512,  # positions are relative, so this is only the length it was trained on
        activation=source.ff_activation,
        norm_epsilon=source.layer_norm_eps,
        dropout=source.dropout,
        attention_dropout=source.dropout,
        token_types=0,
        embedding_norm=False,
        relative_positions=True,
    )


def _xlm_config(source: Any) -> EncoderConfig:
    return EncoderConfig(
        vocab_size=source.vocab_size,
        width=source.emb_dim,
        layers=source.n_layers,
        heads=source.n_heads,
        feed_forward=4 * source.emb_dim,
        max_tokens=source.max_position_embeddings,
        activation="gelu" if source.gelu_activation else "relu",
        norm_epsilon=source.layer_norm_eps,
        dropout=source.dropout,
        attention_dropout=source.attention_dropout,
        token_types=0,
        pre_norm=source.model_type == "flaubert" and source.pre_norm,
        causal=source.causal,
    )


def _gpt2_tensor(fetch: Fetch, name: str) -> np.ndarray:
    """GPT-2 stores its products' weights transposed, with query, key and value side by side."""
    *module, part, leaf = name.split(".")
    if module[-1:] == ["c_attn"]:
        return np.split(fetch(".".join([*module, leaf])).T, 3)[int(part)]
    return fetch(name).T if part.startswith("c_") else fetch(name)


def _xlnet_tensor(fetch: Fetch, name: str) -> np.ndarray:
    """XLNet stores each attention projection as one bare tensor of width × heads × head size."""
    module = name.removesuffix(".weight")
    if not module.endswith((".q", ".k", ".v", ".o", ".r")):
        return fetch(name)
    tensor = fetch(module)
    matrix = tensor.reshape(len(tensor), -1)
    return matrix if module.endswith(".o") else matrix.T


BERT_MODULES = {
    "embeddings/tokens": "embeddings.word_embeddings",
    "embeddings/positions": "embeddings.position_embeddings",
    "embeddings/types": "embeddings.token_type_embeddings",
    "embeddings/norm": "embeddings.LayerNorm",
    "block_{}/attention/query": "encoder.layer.{}.attention.self.query",
    "block_{}/attention/key": "encoder.layer.{}.attention.self.key",
    "block_{}/attention/value": "encoder.layer.{}.attention.self.value",
    "block_{}/attention/output": "encoder.layer.{}.attention.output.dense",
    "block_{}/attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
    "block_{}/expand": "encoder.layer.{}.intermediate.dense",
    "block_{}/contract": "encoder.layer.{}.output.dense",
    "block_{}/feed_forward_norm": "encoder.layer.{}.output.LayerNorm",
}

_DISTILBERT_MODULES = {
    "embeddings/tokens": "embeddings.word_embeddings",
    "embeddings/positions": "embeddings.position_embeddings",
    "embeddings/norm": "embeddings.LayerNorm",
    "block_{}/attention/query": "transformer.layer.{}.attention.q_lin",
    "block_{}/attention/key": "transformer.layer.{}.attention.k_lin",
    "block_{}/attention/value": "transformer.layer.{}.attention.v_lin",
    "block_{}/attention/output": "transformer.layer.{}.attention.out_lin",
    "block_{}/attention_norm": "transformer.layer.{}.sa_layer_norm",
    "block_{}/expand": "transformer.layer.{}.ffn.lin1",
    "block_{}/contract": "transformer.layer.{}.ffn.lin2",
    "block_{}/feed_forward_norm": "transformer.layer.{}.output_layer_norm",
}

_GPT2_MODULES = {
    "embeddings/tokens": "wte",
    "embeddings/positions": "wpe",
    "final_norm": "ln_f",
    "block_{}/attention/query": "h.{}.attn.c_attn.0",
    "block_{}/attention/key": "h.{}.attn.c_attn.1",
    "block_{}/attention/value": "h.{}.attn.c_attn.2",
    "block_{}/attention/output": "h.{}.attn.c_proj",
    "block_{}/attention_norm": "h.{}.ln_1",
    "block_{}/expand": "h.{}.mlp.c_fc",
    "block_{}/contract": "h.{}.mlp.c_proj",
    "block_{}/feed_forward_norm": "h.{}.ln_2",
}

_XLNET_MODULES = {
    "embeddings/tokens": "word_embedding",
    "block_{}/attention/query": "layer.{}.rel_attn.q",
    "block_{}/attention/key": "layer.{}.rel_attn.k",
    "block_{}/attention/value": "layer.{}.rel_attn.v",
    "block_{}/attention/output": "layer.{}.rel_attn.o",
    "block_{}/attention_norm": "layer.{}.rel_attn.layer_norm",
    "block_{}/expand": "layer.{}.ff.layer_1",
    "block_{}/contract": "layer.{}.ff.layer_2",
    "block_{}/feed_forward_norm": "layer.{}.ff.layer_norm",
    "block_{}/attention/distance": "layer.{}.rel_attn.r",
    "block_{}/attention/content_bias": "layer.{}.rel_attn.r_w_bias",
    "block_{}/attention/distance_bias": "layer.{}.rel_attn.r_r_bias",
}

_XLM_MODULES = {
    "embeddings/tokens": "embeddings",
    "embeddings/positions": "position_embeddings",
    "embeddings/norm": "layer_norm_emb",
    "block_{}/attention/query": "attentions.{}.q_lin",
    "block_{}/attention/key": "attentions.{}.k_lin",
    "block_{}/attention/value": "attentions.{}.v_lin",
    "block_{}/attention/output": "attentions.{}.out_lin",
    "block_{}/attention_norm": "layer_norm1.{}",
    "block_{}/expand": "ffns.{}.lin1",
    "block_{}/contract": "ffns.{}.lin2",
    "block_{}/feed_forward_norm": "layer_norm2.{}",
}


def _llama_like(read_config: Callable[[Any], EncoderConfig]) -> Family:
    return Family("model", read_config, rotary.LLAMA_MODULES, fixed=(), ties_embeddings=False)


FAMILIES = {
    "bert": Family("bert", _bert_config, BERT_MODULES),
    "roberta": Family("roberta", _roberta_config, BERT_MODULES),
    "xlm-roberta": Family("roberta", _roberta_config, BERT_MODULES),
    "camembert": Family("roberta", _roberta_config, BERT_MODULES),
    "electra": Family(
        "electra", _electra_config, BERT_MODULES | {"embeddings/projection": "embeddings_project"}
    ),
    "distilbert": Family("distilbert", _distilbert_config, _DISTILBERT_MODULES),
    "gpt2": Family(
        "transformer",
        _gpt2_config,
        _GPT2_MODULES,
        _gpt2_tensor,
        fixed=(("scale_attn_weights", True), ("scale_attn_by_inverse_layer_idx", False)),
    ),
    "xlnet": Family(
        "transformer",
        _xlnet_config,
        _XLNET_MODULES,
        _xlnet_tensor,
        fixed=(("attn_type", "bi"), ("bi_data", False), ("clamp_len", -1)),
    ),
    "xlm": Family("transformer", _xlm_config, _XLM_MODULES),
    "flaubert": Family("transformer", _xlm_config, _XLM_MODULES),
    "modernbert": Family(
        "model", rotary.modernbert_config, rotary.MODERNBERT_MODULES, rotary.modernbert_tensor, fixed=()
    ),
    "llama": _llama_like(rotary.llama_config),
    "mistral": _llama_like(rotary.mistral_config),
    "qwen2": _llama_like(rotary.qwen2_config),
    "qwen3": _llama_like(rotary.qwen3_config),
}
