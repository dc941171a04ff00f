"""Follow the syntax in a model's attention while it trains: parse a treebank with the current weights."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import jax

from zsp_jax.errors import InputError
from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.parsing.device_scorer import DeviceScorer
from zsp_jax.parsing.preset import Member, Preset
from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.tokens.tokenized import tokenize
from zsp_jax.treebanks.gold import read_gold

_MAX_WORDS = 40


def parse_f1(
    config: PretrainConfig, encoder: EncoderConfig, tokenizer: Path
) -> Callable[[Params], jax.Array]:
    """Build a function from an encoder's weights to their F1 on `config.parse_gold`'s short sentences."""
    preset = Preset.load(config.parse_preset) if config.parse_preset else _every_layer_votes(encoder)
    model = LoadedModel(encoder, {}, tokenizer)
    gold = read_gold(config.parse_gold, preset.options.punctuation, split="dev", max_words=_MAX_WORDS)
    lengths = tokenize(model.splitter, [sentence.words for sentence in gold.sentences]).lengths
    fitting = [
        sentence for sentence, n in zip(gold.sentences, lengths, strict=True) if n <= encoder.max_tokens
    ]
    if not fitting:
        raise InputError(config.parse_gold, None, f"no sentence fits in {encoder.max_tokens} tokens")
    scorer = DeviceScorer(replace(gold, sentences=fitting), preset, model, dtype=config.dtype)
    return jax.jit(scorer.sentence_f1)


def _every_layer_votes(encoder: EncoderConfig) -> Preset:
    """Which heads will be good is not known before training, so each layer takes part with its mean."""
    members = tuple(
        Member(model=0, layer=layer + 1, head=0, score="inflow") for layer in range(encoder.layers)
    )
    return Preset("vote", ("the model in training",), members)
