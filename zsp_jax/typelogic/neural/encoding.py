"""Sentences as the decoder and linker see them: tokens, and the encoder's output for each."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from zsp_jax.data.packing import pack
from zsp_jax.data.subwords import Subwords
from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.encoder import Encoder
from zsp_jax.models.loading import LoadedModel
from zsp_jax.models.weights import Params
from zsp_jax.progress import track

_ROW_TOKENS = 128
_BATCH_TOKENS = 1024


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
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.urandom(4).hex()}.tmp")
        try:
            shape = (int(starts[-1]), encoder.config.width)
            store = np.lib.format.open_memmap(draft, "w+", np.float16, shape)
            outputs = _run_encoder(encoder.config, jax.device_put(encoder.params), sentences)
            for index, states in track(outputs, "Encoding", len(sentences)):
                store[starts[index] : starts[index + 1]] = states
            store.flush()
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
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


@partial(jax.jit, static_argnums=0)
def _last_block(config: EncoderConfig, params: Params, *rows: np.ndarray) -> Any:
    output: Any = Encoder(config).apply({"params": params}, *rows)
    return output.hidden[-1]


def _run_encoder(
    config: EncoderConfig, params: Params, sentences: Sequence[Encoded]
) -> Iterator[tuple[int, np.ndarray]]:
    """(index, states) for every sentence, in the order of packing."""
    tokens = [sentence.subwords.ids for sentence in sentences]
    for size, rows in pack([len(ids) for ids in tokens], [_ROW_TOKENS]).items():
        height = max(1, _BATCH_TOKENS // size)
        for first in range(0, len(rows), height):
            ids, positions, segments = np.zeros((3, height, size), np.int32)
            places = {}
            for row, members in enumerate(rows[first : first + height]):
                start = 0
                for index in members:
                    places[index] = place = row, slice(start, start + len(tokens[index]))
                    ids[place], segments[place] = tokens[index], index + 1
                    positions[place] = np.arange(len(tokens[index]))
                    start += len(tokens[index])
            states = np.asarray(_last_block(config, params, ids, positions, segments))
            yield from ((index, states[place]) for index, place in places.items())
