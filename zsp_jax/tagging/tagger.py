"""Label words with a fine-tuned model, or with the supertag classifier of a pretrained one."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.buckets import locate
from zsp_jax.files.reading import StrPath
from zsp_jax.files.versioned import read_json
from zsp_jax.models.classifiers import TagClassifier, TagInput, supertag_input, token_classifier_input
from zsp_jax.models.config import DType, EncoderConfig
from zsp_jax.models.encoder import Encoder, EncoderOutput
from zsp_jax.models.finite import check_finite_weights
from zsp_jax.models.huggingface.export import (
    SUPERTAG_FOLDER,
    TAGGER_FILE,
    TAGGER_VERSION,
    read_tag_classifier,
    read_word_classifier,
)
from zsp_jax.models.huggingface.loading import load_model, model_folder
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.models.runner import EncoderRunner
from zsp_jax.text.segmentation import split_words
from zsp_jax.text.sentences import as_sentence
from zsp_jax.text.splitter import Sentence
from zsp_jax.tokens.rows import Rows
from zsp_jax.tokens.subwords import WordSplitter
from zsp_jax.tokens.tokenized import NO_LABEL, encode

WINDOW_TOKENS = 128

_SENTENCES_AT_ONCE = 4096


class TaggerModel(nn.Module):
    """An encoder with a linear classifier over the output of `blocks`."""

    config: EncoderConfig
    classes: int
    blocks: tuple[int, ...]
    dtype: Any = jnp.float32
    reads: TagInput = "raw"

    @nn.compact
    def __call__(
        self, rows: Rows, index: Int[Array, " targets"], train: bool = False
    ) -> Float[Array, "targets classes"]:
        hidden = Encoder(self.config, self.dtype, name="encoder")(*rows, train=train).hidden
        return self.classifier(name="tag_classifier")(hidden, index, train)

    @nn.nowrap
    def classifier(self, name: str | None = None) -> TagClassifier:
        """Build the layers that follow the encoder."""
        config = self.config
        return TagClassifier(
            self.classes, self.blocks, config.dropout, self.dtype, self.reads, config, name=name
        )


@dataclass(frozen=True)
class Tagger:
    """A model that gives every word one tag. Make one with `Tagger.load`.

    A sentence over `max_tokens` is read in overlapping windows.
    """

    model: TaggerModel
    params: Params
    splitter: WordSplitter
    tags: Sequence[str]
    max_tokens: int

    @classmethod
    def load(cls, name: StrPath, *, dtype: DType = "float32") -> "Tagger":
        """Load what `zsp finetune` or `zsp export` wrote, or a transformers token classifier.

        Args:
            name: A folder, or a name on the hub.
            dtype: The precision of the model.

        Returns:
            The tagger.
        """
        folder = model_folder(os.fspath(name))
        has_settings = (folder / TAGGER_FILE).exists()
        saved = read_json(locate(folder / TAGGER_FILE), TAGGER_VERSION) if has_settings else {}
        if "tags" in saved:  # an export, whose supertag classifier is kept apart
            tags, classifier_folder = saved["tags"], folder / SUPERTAG_FOLDER
        else:
            tags, classifier_folder = _label_names(folder), folder
        source = load_model(folder, layers=max(saved["blocks"]) if "blocks" in saved else None, dtype=dtype)
        classifier = read_tag_classifier(classifier_folder, len(tags), source.config.width)
        reads = (supertag_input if "tags" in saved else token_classifier_input)(source.config)
        if reads == "transformed":
            transform = read_word_classifier(folder, transform_only=True)
            if transform is None:
                raise InputError(folder, None, "the weights of the classifier's head are missing")
            classifier |= transform
        blocks = tuple(saved.get("blocks", [source.config.layers]))
        model = TaggerModel(source.config, len(tags), blocks, jnp.dtype(dtype), reads)
        params = {"encoder": source.params, "tag_classifier": classifier}
        check_finite_weights(params, folder)
        max_tokens = min(saved.get("max_tokens", WINDOW_TOKENS), source.config.max_tokens)
        return cls(model, jax.device_put(params), source.splitter, tags, max_tokens)

    def tag(self, sentence: str | Sequence[str] | Sentence) -> list[tuple[str, str]]:
        """Return the (word, tag) pairs of `sentence`, which is given as text or as words."""
        words = split_words(sentence) if isinstance(sentence, str) else _words_of(sentence, 1)
        return list(zip(words, next(self.tag_all([words])), strict=True))

    def tag_all(self, sentences: Iterable[Sequence[str] | Sentence]) -> Iterator[list[str]]:
        """Yield the list of tags of each of `sentences`, which are already split into words."""
        for classes in self._read_words(sentences, _BestClass(self.model)):
            yield [self.tags[number] for number in classes.tolist()]

    def top_tags(
        self, sentences: Iterable[Sequence[str] | Sentence], top: int
    ) -> Iterator[list[list[tuple[str, float]]]]:
        """Yield each word's `top` likeliest (tag, probability) pairs, best first, for each of `sentences`."""
        if top < 1:
            raise ZspError(f"top must be at least 1, not {top}")
        readout = _LikeliestClasses(self.model, min(top, len(self.tags)))
        for words in self._read_words(sentences, readout):
            yield [
                [(self.tags[int(number)], probability) for number, probability in pairs]
                for pairs in words.tolist()
            ]

    def with_params(self, params: Params) -> "Tagger":
        """Copy the tagger with other weights, `params`, of the same shapes."""
        return replace(self, params=params)

    @cached_property
    def _runner(self) -> EncoderRunner:
        return EncoderRunner(self.model.config, self.params, jnp.dtype(self.model.dtype).name)  # type: ignore[arg-type]

    def _read_words(
        self, sentences: Iterable[Sequence[str] | Sentence], readout: Any
    ) -> Iterator[np.ndarray]:
        """Yield for each sentence what `readout` gives at the first token of each of its words."""
        remaining = (_words_of(sentence, number) for number, sentence in enumerate(sentences, 1))
        while chunk := list(islice(remaining, _SENTENCES_AT_ONCE)):
            windows = encode(self.splitter, chunk, [[0] * len(words) for words in chunk], self.max_tokens)
            by_window = dict(self._runner.read_tokens(readout, windows, self.max_tokens))
            by_token = np.concatenate([by_window[index] for index in range(len(windows))])
            ends = np.cumsum([len(words) for words in chunk])
            yield from np.split(by_token[windows.labels != NO_LABEL], ends[:-1])


@dataclass(frozen=True)
class _BestClass:
    """A readout: each token's likeliest class."""

    model: TaggerModel

    def __call__(self, params: Params, output: EncoderOutput) -> Int[Array, "rows tokens"]:
        return _logits(self.model, params, output).argmax(axis=-1)


@dataclass(frozen=True)
class _LikeliestClasses:
    """A readout: each token's likeliest classes, as pairs of a number and a probability."""

    model: TaggerModel
    top: int

    def __call__(self, params: Params, output: EncoderOutput) -> Float[Array, "rows tokens top 2"]:
        logits = _logits(self.model, params, output).astype(jnp.float32)
        best, classes = jax.lax.top_k(logits, self.top)
        probabilities = jnp.exp(best - jax.nn.logsumexp(logits, axis=-1, keepdims=True))
        return jnp.stack([classes.astype(jnp.float32), probabilities], axis=-1)


def _logits(model: TaggerModel, params: Params, output: EncoderOutput) -> Float[Array, "rows tokens classes"]:
    rows, tokens, _ = output.hidden[0].shape
    logits: Any = model.classifier().apply(
        {"params": params["tag_classifier"]}, output.hidden, jnp.arange(rows * tokens)
    )
    return logits.reshape(rows, tokens, -1)


def _words_of(sentence: object, number: int) -> Sequence[str]:
    if isinstance(sentence, str):
        raise ZspError(f"sentence {number}: expected a list of words, not a string; `tag` takes text")
    if isinstance(sentence, list | tuple) and all(isinstance(word, str) for word in sentence):
        return sentence
    return as_sentence(sentence, number).words


def _label_names(folder: Path) -> list[str]:
    try:
        settings = json.loads((folder / "config.json").read_bytes())
        if any(name.endswith("ForTokenClassification") for name in settings["architectures"]):
            return [settings["id2label"][str(number)] for number in range(len(settings["id2label"]))]
    except (OSError, ValueError, LookupError, TypeError):
        pass
    raise InputError(folder, None, "this model has no tag classifier; make one with `zsp finetune`")
