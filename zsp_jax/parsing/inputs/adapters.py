"""Models that are not our encoder. An adapter gives word-level attention as NumPy arrays."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.models.huggingface.through_pytorch import PyTorchModel
from zsp_jax.parsing.members import MEAN_HEAD, Head
from zsp_jax.parsing.preset import Pooling

Sentences = Sequence[Sequence[str]]


class AttentionSource(Protocol):
    """The protocol of an adapter, through which a parser reads the attention of a model of your own."""

    layers: int
    heads: int

    def fits(self, sentences: Sentences) -> list[bool]:
        """Say of each of `sentences`, given as words, whether the model can read it whole."""

    def attention(self, sentences: Sentences, heads: Sequence[Head]) -> list[np.ndarray]:
        """Compute how much each word attends to each other word.

        Args:
            sentences: The words of each sentence.
            heads: The (layer, head) pairs wanted. Both count from 1, and head 0 is the mean of the layer's
                heads.

        Returns:
            An array for each sentence, [heads, words, words].
        """


class PrecomputedAttention:
    """An adapter for attention that you have already computed.

    Args:
        attention: A mapping from each sentence, as a tuple of words, to [layers, heads, words, words].
    """

    def __init__(self, attention: Mapping[tuple[str, ...], np.ndarray]) -> None:
        if not attention:
            raise ZspError("no precomputed attention was given")
        self._attention = attention
        self.layers, self.heads = next(iter(attention.values())).shape[:2]

    def fits(self, sentences: Sentences) -> list[bool]:
        """Return True for each of `sentences`, since no model limits their length."""
        return [True] * len(sentences)

    def attention(self, sentences: Sentences, heads: Sequence[Head]) -> list[np.ndarray]:
        """Look up the attention of `heads` in each of `sentences`, as [heads, words, words]."""
        found = []
        for words in sentences:
            layers = self._attention.get(tuple(words))
            shape = (self.layers, self.heads, len(words), len(words))
            if layers is None or layers.shape != shape:
                raise ZspError(f"no precomputed attention of shape {shape} for: {' '.join(words)}")
            found.append(_choose_heads(layers, heads))
        return found


class PyTorchAttention:
    """An adapter for a model that only transformers can run."""

    def __init__(self, model: PyTorchModel, pooling: Pooling) -> None:
        self.model, self.pooling = model, pooling
        self.layers, self.heads, self.causal = model.layers, model.heads, model.causal

    def fits(self, sentences: Sentences) -> list[bool]:
        """Say whether each sentence's tokens fit the model's window."""
        return [len(ids) <= self.model.max_tokens for ids, _ in self.model.splitter.split(sentences)]

    def attention(self, sentences: Sentences, heads: Sequence[Head]) -> list[np.ndarray]:
        """Run the model on each sentence, and pool these heads' attention from tokens to words."""
        found = []
        for ids, word_index in self.model.splitter.split(sentences):
            found.append(self._pooled(_choose_heads(self.model.attention(ids), heads), np.array(word_index)))
        return found

    def _pooled(self, attention: np.ndarray, word_index: np.ndarray) -> np.ndarray:
        """As `word_attention`, but in NumPy, since JAX would compile it anew for every length."""
        owns = (word_index == np.arange(word_index.max() + 1)[:, None]).astype(np.float32)
        sizes = owns.sum(1, keepdims=True)
        if self.pooling == "mean":
            return (owns / sizes) @ attention @ owns.T
        first = owns.argmax(1)
        queries = first if self.pooling == "first" else first + sizes[:, 0].astype(int) - 1
        return attention[:, queries] @ owns.T


def _choose_heads(layers: Sequence[np.ndarray] | np.ndarray, heads: Sequence[Head]) -> np.ndarray:
    chosen = []
    for layer, head in heads:
        chosen.append(layers[layer - 1].mean(0) if head == MEAN_HEAD else layers[layer - 1][head - 1])
    return np.stack(chosen, dtype=np.float32)
