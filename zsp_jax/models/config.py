"""The shape of an encoder. Every supported model family is one setting of it."""

from dataclasses import dataclass
from typing import Literal, get_args

DType = Literal["float32", "bfloat16"]
DTYPES = get_args(DType)
AttentionKernel = Literal["auto", "dense", "blocked", "splash"]  # see attention.py


@dataclass(frozen=True)
class EncoderConfig:
    """The defaults are tagBERT's: BERT-base with half the feed-forward size."""

    vocab_size: int = 30_000
    width: int = 768
    layers: int = 12
    heads: int = 12
    feed_forward: int = 1536
    max_tokens: int = 512
    activation: str = "gelu"
    norm_epsilon: float = 1e-12
    dropout: float = 0.1
    attention_dropout: float = 0.1
    token_types: int = 2  # rows of the segment table; only the first is read
    position_offset: int = 0  # RoBERTa counts positions from after its padding id
    embedding_width: int | None = None  # small ELECTRA models project narrower embeddings up
    embedding_norm: bool = True
    pre_norm: bool = False  # GPT-2 normalises each sublayer's input,
    final_norm: bool = False  # and the last block's output
    causal: bool = False
    relative_positions: bool = False  # XLNet


@dataclass(frozen=True, kw_only=True)
class RotaryConfig(EncoderConfig):
    """ModernBERT and the Llama family: rotary positions, norms before sublayers, a gated feed-forward."""

    head_size: int
    key_value_heads: int  # fewer than `heads` if groups of queries share their keys and values
    frequencies: tuple[tuple[float, ...], ...]  # for each block, in radians a token
    reaches: tuple[int | None, ...]  # for each block, the furthest that a token sees; None if any distance
    rms_norm: bool = False
    query_key_norm: bool = False  # Qwen 3 normalises each head's queries and keys
    norm_bias: bool = False
    query_key_value_bias: bool = False
    output_bias: bool = False
    feed_forward_bias: bool = False
    classifier_bias: bool = False  # of the layer between ModernBERT's last block and its classifiers
    attention_output_dropout: float = 0.0  # ModernBERT is pretrained with no other dropout
