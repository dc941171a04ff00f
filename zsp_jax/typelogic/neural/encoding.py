"""Sentences as the decoder and linker see them: tokens, and the encoder's output for each."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from zsp_jax.errors import ZspWarning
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
    """A tokenised sentence, with the encoder's states once those are computed."""

    words: tuple[str, ...]
    subwords: Subwords
    states: Float[np.ndarray, "tokens width"] | None = None  # absent while the encoder is being trained


def tokenize(encoder: LoadedModel, sentences: Sequence[Sequence[str]]) -> list[Encoded]:
    """Split each sentence's words into the encoder's tokens."""
    split = encoder.splitter.split(sentences)
    return [Encoded(tuple(words), subwords) for words, subwords in zip(sentences, split, strict=True)]


def with_states(config: EncoderConfig, params: Params, sentences: Sequence[Encoded]) -> list[Encoded]:
    """Run the encoder, and add its last hidden states to each sentence."""
    states = dict(_run_encoder(config, params, sentences))
    return [sentence._replace(states=states[index]) for index, sentence in enumerate(sentences)]


def with_cached_states(encoder: LoadedModel, sentences: Sequence[Encoded], folder: Path) -> list[Encoded]:
    """Add the encoder's states from a memory-mapped file in `folder`, written if it is missing or cut."""
    tokens = [sentence.subwords.ids for sentence in sentences]
    key = hashlib.sha256(f"{fingerprint(encoder.params)} {tokens}".encode()).hexdigest()[:16]
    path, starts = folder / f"states-v1-{key}.npy", np.cumsum([0, *map(len, tokens)])
    shape = (int(starts[-1]), encoder.config.width)
    if path.exists() and not _is_whole(path, shape):
        warnings.warn(f"{path} is damaged, so it is made again", ZspWarning, stacklevel=2)
    if not _is_whole(path, shape):
        # A memory map would be killed by a full disk, where a write fails with a message.
        with whole_file(path) as draft, open(draft, "wb") as stream:
            with suppress(OSError):  # some file systems have no modes
                draft.chmod(0o600)  # states give their text away, and the folder may be a shared one
            header = {"descr": np.dtype(np.float16).str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(stream, header)
            offsets = stream.tell() + starts * encoder.config.width * np.dtype(np.float16).itemsize
            outputs = _run_encoder(encoder.config, encoder.params, sentences)
            for index, states in track(outputs, "Encoding", len(sentences)):
                stream.seek(offsets[index])
                stream.write(np.asarray(states, np.float16).tobytes())
    cached = np.asarray(np.load(path, mmap_mode="r"))
    return [
        sentence._replace(states=cached[starts[i] : starts[i + 1]]) for i, sentence in enumerate(sentences)
    ]


def fingerprint(params: Params) -> str:
    """Tell one encoder's weights from another's, by a sample of each array."""
    digest = hashlib.sha256()
    for array in jax.tree.leaves(params):
        digest.update(np.asarray(array).ravel()[::97].tobytes())
    return digest.hexdigest()[:16]


def _is_whole(path: Path, shape: tuple[int, int]) -> bool:
    try:
        states = np.lib.format.open_memmap(path, "r")
    except (FileNotFoundError, ValueError, EOFError):
        return False
    return states.shape == shape and states.dtype == np.float16


def _run_encoder(
    config: EncoderConfig, params: Params, sentences: Sequence[Encoded]
) -> Iterator[tuple[int, np.ndarray]]:
    """(index, states) for every sentence, in the order of packing."""
    tokenized = TokenizedSentences.of([sentence.subwords for sentence in sentences])
    return EncoderRunner(config, {"encoder": params}).read_tokens(last_hidden_states, tokenized, _ROW_TOKENS)
