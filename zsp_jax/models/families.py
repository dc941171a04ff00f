"""How each Hugging Face model type maps onto our encoder: its shape, and the names of its weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from zsp_jax.models.config import EncoderConfig


@dataclass(frozen=True)
class Family:
    """`modules` maps our parameter paths to theirs, less `prefix`; "{}" stands for a block's number."""

    prefix: str
    read_config: Callable[[Any], EncoderConfig]
    modules: Mapping[str, str]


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
    )


def _roberta_config(source: Any) -> EncoderConfig:
    offset = source.pad_token_id + 1
    return replace(
        _bert_config(source), position_offset=offset, max_tokens=source.max_position_embeddings - offset
    )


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

FAMILIES = {
    "bert": Family("bert", _bert_config, BERT_MODULES),
    "roberta": Family("roberta", _roberta_config, BERT_MODULES),
    "xlm-roberta": Family("roberta", _roberta_config, BERT_MODULES),
    "camembert": Family("roberta", _roberta_config, BERT_MODULES),
}
