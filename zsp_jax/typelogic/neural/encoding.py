"""Sentences as the decoder and linker see them: tokens, and the encoder's output for each."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from zsp_jax.files.writing import whole_file
from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.models.runner import EncoderRunner, last_hidden_states
from zsp_jax.progress import track
from zsp_jax.tokens.subwords import Subwords
from zsp_jax.tokens.tokenized import TokenizedSentences

_ROW_TOKENS = 128


class Encoded(NamedTuple):
    words: tuple[str, ...]
    subwords: Subwords
    states: Float[np.ndarray, "tokens width"] | None = None  # absent while the encoder is being trained


def tokenize(encoder: LoadedModel, sentences: Sequence[Sequence[str]]) -> list[Encoded]:
    split = encoder.splitter.split(sentences)
    return [Encoded(tuple(words), subwords) for words, subwords in zip(sentences, split, strict=True)]


def with_states(config: EncoderConfig, params: Params, sentences: Sequence[Encoded]) -> list[Encoded]:
    states = dict(_run_encoder(config, params, sentences))
    return [sentence._replace(states=states[index]) for index, sentence in enumerate(sentences)]


def with_cached_states(encoder: LoadedModel, sentences: Sequence[Encoded], folder: Path) -> list[Encoded]:
    """The same from a memory-mapped file in `folder`, which is written if it is not there yet."""
    tokens = [sentence.subwords.ids for sentence in sentences]
    key = hashlib.sha256(f"{fingerprint(encoder.params)} {tokens}".encode()).hexdigest()[:16]
    path, starts = folder / f"states-v1-{key}.npy", np.cumsum([0, *map(len, tokens)])
    if not path.exists():
        with whole_file(path) as draft:
            shape = (int(starts[-1]), encoder.config.width)
            store = np.lib.format.open_memmap(draft, "w+", np.float16, shape)
            outputs = _run_encoder(encoder.config, encoder.params, sentences)
            for index, states in track(outputs, "Encoding", len(sentences)):
                store[starts[index] : starts[index + 1]] = states
            store.flush()
    cached = np.asarray(np.load(path, mmap_mode="r"))
    return [
        sentence._replace(states=cached[starts[i] : starts[i + 1]]) for i, sentence in enumerate(sentences)
    ]


def fingerprint(params: Params) -> str:
    """Tells one encoder's weights from another's, by a sample of each array."""
    digest = hashlib.sha256()
    for array in jax.tree.leaves(params):
        digest.update(np.asarray(array).ravel()[::97].tobytes())
    return digest.hexdigest()[:16]


def _run_encoder(
    config: EncoderConfig, params: Params, sentences: Sequence[Encoded]
) -> Iterator[tuple[int, np.ndarray]]:
    """(index, states) for every sentence, in the order of packing."""
    tokenized = TokenizedSentences.of([sentence.subwords for sentence in sentences])
    return EncoderRunner(config, {"encoder": params}).read_tokens(last_hidden_states, tokenized, _ROW_TOKENS)
