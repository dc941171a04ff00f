"""From a model's name to a source of attention: our encoder if it can, or else transformers."""

import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

import numpy as np

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.reading import StrPath
from zsp_jax.models.config import DType
from zsp_jax.models.huggingface.hub import find_model
from zsp_jax.models.huggingface.loading import LoadedModel, UnsupportedModel, load_model
from zsp_jax.models.huggingface.through_pytorch import PyTorchModel
from zsp_jax.parsing.members import Head
from zsp_jax.parsing.pipeline.sources import (
    AdapterSource,
    AttentionSource,
    EncoderSource,
    Sentences,
    Source,
    as_source,
    head_of,
)
from zsp_jax.parsing.preset import Pooling, names_code

Model = StrPath | AttentionSource | LoadedModel | Source
Models = StrPath | Sequence[StrPath] | Mapping[str, Model]


def by_name(models: Models) -> Mapping[str, Model]:
    """Under the names that a preset is to store."""
    if isinstance(models, Mapping):
        return models
    names = map(stored_name, [models] if isinstance(models, str | PathLike) else models)
    return {name: name for name in names}


def open_sources(models: Models, layers: int | None, dtype: DType, pooling: Pooling) -> dict[str, Source]:
    if not models:
        raise ZspError("name a model, with --model")
    sources = {}
    for name, model in by_name(models).items():
        if isinstance(model, str | PathLike):
            sources[name] = open_source(str(model), layers, dtype, pooling)
        else:
            sources[name] = as_source(model, dtype)
    return sources


def open_source(name: str, layers: int | None, dtype: DType, pooling: Pooling) -> Source:
    if names_code(name):
        raise ZspError(
            f"the model {name} is Python code, which a preset alone never runs. "
            f"If you trust it, add --model {name}; in Python, pass it in `models`"
        )
    try:
        return EncoderSource(load_model(name, layers), dtype)
    except UnsupportedModel as error:
        if not find_spec("torch"):
            advice = "With the pytorch extra, transformers can run it: pip install '.[pytorch]'"
            raise InputError(error.path, None, f"{error.cause}. {advice}") from None
        reason = error.cause.partition(", only")[0]
    model = PyTorchModel(find_model(name))
    note = f"{name} runs through transformers and PyTorch, in float32 on the CPU, which is slower: {reason}"
    warnings.warn(note, ZspWarning, stacklevel=2)
    return AdapterSource(PyTorchAttention(model, pooling))


def stored_name(model: StrPath) -> str:
    """A folder is stored by its full path, so that the preset works from anywhere."""
    return str(Path(model).resolve()) if Path(model).is_dir() else str(model)


def with_random_weights(source: Source) -> Source | None:
    """The same architecture, untrained. A user's adapter has none that we know of."""
    if isinstance(source, EncoderSource):
        return source.with_random_weights()
    if isinstance(adapter := source.adapter, PyTorchAttention):
        return AdapterSource(PyTorchAttention(adapter.model.with_random_weights(), adapter.pooling))
    return None


class PyTorchAttention:
    """A `PyTorchModel` as an adapter: its attention between tokens, pooled to words."""

    def __init__(self, model: PyTorchModel, pooling: Pooling) -> None:
        self.model, self.pooling = model, pooling
        self.layers, self.heads, self.causal = model.layers, model.heads, model.causal

    def fits(self, sentences: Sentences) -> list[bool]:
        return [len(ids) <= self.model.max_tokens for ids, _ in self.model.splitter.split(sentences)]

    def attention(self, sentences: Sentences, heads: Sequence[Head]) -> list[np.ndarray]:
        found = []
        for ids, word_index in self.model.splitter.split(sentences):
            layers = self.model.attention(ids)
            chosen = np.stack([head_of(layers[layer - 1], head) for layer, head in heads])
            found.append(self._pooled(chosen, np.array(word_index)))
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
