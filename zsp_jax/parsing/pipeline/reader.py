"""Drive a window of sentences through the device: encoder, word features, and a program of one's choice.

Only that program's output comes back to the host. Encoder shapes follow tokens and chart shapes follow
words, so they are compiled apart, and a small program between them cuts each sentence out of its row.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Int

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.models.local_devices import on_each_device, shard
from zsp_jax.parsing.charts.distances import normalise_rows
from zsp_jax.parsing.marked import HasChartWords, Marked, chart_lengths
from zsp_jax.parsing.members import Ensemble, Features
from zsp_jax.parsing.pipeline.batches import WORD_BUCKETS, Batch, Budget, plan_batches
from zsp_jax.parsing.pipeline.programs import (
    NO_SENTENCE,
    Chunk,
    SentenceProgram,
    by_bucket,
    by_sentence,
    deal_out,
    pick,
)
from zsp_jax.parsing.pipeline.sources import AdaptedWindow, Source, TokenizedWindow, WordReadout, WordRows
from zsp_jax.parsing.preset import Options

S = TypeVar("S", bound=HasChartWords)
# From the indices of a call's sentences and their padded length, further arrays for the program.
Inputs = Callable[[np.ndarray, int], Sequence[Any]]

_WINDOW_CHARACTERS = 2**20  # for each 1,024 sentences
_QUARTIC_MAX_WORDS = 128
_DEVICE_ERRORS = (jax.errors.JaxRuntimeError, ValueError)  # a lack of memory is reported as either


class Tokenized(NamedTuple):
    """Sentences that every model has tokenised."""

    lengths: Int[np.ndarray, " sentences"]  # in chart words
    by_model: list[TokenizedWindow | AdaptedWindow]
    fits: np.ndarray  # whether each sentence can be read whole


class Running(NamedTuple):
    """Work that the device has been given, and all that is needed to give it again."""

    window: Tokenized
    program: SentenceProgram
    inputs: Inputs | None
    chunks: list[Chunk]


class FeatureReader:
    """An ensemble with its models."""

    def __init__(self, sources: Sequence[Source], ensemble: Ensemble, options: Options) -> None:
        self.sources, self.ensemble, self.budget = sources, ensemble, Budget.here()
        self._options = options
        self._readouts = [
            WordReadout(ensemble.heads_of(model), ensemble.layers_of(model), options.pooling)
            for model in range(len(sources))
        ]
        # This score's time grows with the fourth power of the length: 512 words would take many minutes.
        is_quartic = any(member.score == "characteristic-jsd" for member in ensemble.members)
        self.max_words = _QUARTIC_MAX_WORDS if is_quartic else WORD_BUCKETS[-1]
        for model, layer, head, _ in ensemble.members:
            if layer > sources[model].layers or head > sources[model].heads:
                raise ZspError(f"the preset uses head {head} of layer {layer}, which its model does not have")
        if any(not sources[model].width for model, _ in ensemble.layers):
            raise ZspError("these scores need hidden states, which this model adapter does not give")

    def for_ensemble(self, ensemble: Ensemble) -> "FeatureReader":
        """The same models, read for other members."""
        return FeatureReader(self.sources, ensemble, self._options)

    def windows(self, sentences: Iterable[S]) -> Iterator[list[S]]:
        """Enough sentences to pack rows tightly and keep all devices busy, and few enough to bound memory."""
        most = self.budget.window_sentences * jax.local_device_count()
        window: list[S] = []
        characters = 0
        for sentence in sentences:
            window.append(sentence)
            characters += sum(map(len, sentence.words))
            if len(window) == most or characters >= _WINDOW_CHARACTERS * max(most // 1024, 1):
                yield window
                window, characters = [], 0
        if window:
            yield window

    def tokenize(self, sentences: Sequence[HasChartWords]) -> Tokenized:
        by_model = [source.prepare(sentences) for source in self.sources]
        fits = np.array([len(sentence.words) <= self.max_words for sentence in sentences])
        for prepared in by_model:
            fits &= prepared.fits
        return Tokenized(np.array(chart_lengths(sentences)), by_model, fits)

    def fits(self, words: Sequence[str]) -> bool:
        """Whether every model can read these words whole."""
        return bool(self.tokenize([Marked(tuple(words), (True,) * len(words))]).fits[0])

    def start(self, window: Tokenized, program: SentenceProgram, inputs: Inputs | None = None) -> Running:
        """Start `program(length, features, *inputs)` on every sentence, without waiting for it."""
        while True:
            try:
                return Running(window, program, inputs, list(self._start_batches(window, program, inputs)))
            except _DEVICE_ERRORS as error:
                self._halve_budget(error)

    def finish(self, running: Running) -> list[Chunk]:
        """Wait for the results, and fetch them."""
        while True:
            try:
                fetched = jax.device_get(running.chunks)
                break
            except _DEVICE_ERRORS as error:
                self._halve_budget(error)
                running.chunks.clear()
                running = self.start(running.window, running.program, running.inputs)
        # CKY would make a confident tree of NaN.
        if not all(is_finite.all() for _, (_, is_finite) in fetched):
            raise ZspError("the model gave NaN or infinite values; are its weights damaged?")
        return [Chunk(sentences, output) for sentences, (output, _) in fetched]

    def map(
        self, program: SentenceProgram, sentences: Sequence[HasChartWords], at_once: int = 1024
    ) -> Iterator[Any]:
        """Each sentence's padded result, in order. Lower `at_once` if results are large."""
        for first in range(0, len(sentences), at_once):
            part = sentences[first : first + at_once]
            yield from by_sentence(self.finish(self.start(self.tokenize(part), program)), len(part))

    def _start_batches(
        self, window: Tokenized, program: SentenceProgram, inputs: Inputs | None
    ) -> Iterator[Chunk]:
        # All models share one placement, so that a sentence's features lie on one device.
        token_counts = np.max([prepared.token_counts for prepared in window.by_model], axis=0).tolist()
        state_width = sum(self.sources[model].width for model, _ in self.ensemble.layers)
        heads = len(self.ensemble.heads)
        for batch in plan_batches(token_counts, window.lengths.tolist(), heads, state_width, self.budget):
            rows = [
                prepared.read(batch, readout)
                for prepared, readout in zip(window.by_model, self._readouts, strict=True)
                if readout.heads or readout.layers
            ]
            yield from self._start_charts(batch, rows, window.lengths[batch.sentences], program, inputs)

    def _start_charts(
        self,
        batch: Batch,
        rows: list[WordRows],
        lengths: np.ndarray,
        program: SentenceProgram,
        inputs: Inputs | None,
    ) -> Iterator[Chunk]:
        device, local_row = np.divmod(batch.placement.row, batch.rows)
        first_slots = local_row * batch.tokens + batch.first_slot
        for words, group in by_bucket(lengths):
            cut_out = _cutting_program(batch.mesh, words, self._options.renormalise)
            height = self.budget.sentences_at_once(program.charts, words)
            for places in deal_out(device[group], batch.mesh.size, height):
                chosen = pick(group, places, NO_SENTENCE)
                sentences = pick(batch.sentences, chosen, NO_SENTENCE)
                extra = inputs(sentences, words) if inputs else ()
                slot, length, *extra = shard(
                    [pick(first_slots, chosen, 0), pick(lengths, chosen, 0), *extra], batch.mesh
                )
                features, is_finite = cut_out(None, rows, slot, length)
                yield Chunk(sentences, (program.start(batch.mesh, length, features, *extra), is_finite))

    def _halve_budget(self, error: Exception) -> None:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise error
        if self.budget.step_tokens <= self.budget.row_sizes[0] // 8:
            raise ZspError("the device has too little memory for even one sentence") from error
        warnings.warn("the device ran out of memory; going on with half the batch", ZspWarning, stacklevel=2)
        self.budget = self.budget.halved()


def sentence_features(
    rows: Sequence[WordRows],
    first_slot: Int[Array, ""],
    length: Int[Array, ""],
    words: int,
    renormalise: bool,
) -> Features:
    """One sentence's features from all models, padded to `words`. Slots are numbered through the rows."""
    is_real = jnp.arange(words) < length

    def own_slots(array: Array) -> Array:
        by_slot = array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
        found = jnp.take(by_slot, first_slot + jnp.arange(words), axis=0, mode="clip")
        return jnp.where(is_real.reshape(-1, *[1] * (found.ndim - 1)), found, 0)

    attention = jnp.concatenate([own_slots(model.attention)[..., :words] for model in rows], axis=1).swapaxes(
        0, 1
    )
    states: list[Array] = []
    for model in rows:
        states += map(own_slots, model.states)
    return Features(normalise_rows(attention) if renormalise else attention, tuple(states))


@cache
def _cutting_program(mesh: Mesh, words: int, renormalise: bool) -> Callable[..., tuple[Features, Array]]:
    def cut_out(_: None, rows: list[WordRows], first_slots: Array, lengths: Array) -> tuple[Features, Array]:
        def one_sentence(first_slot: Array, length: Array) -> Features:
            return sentence_features(rows, first_slot, length, words, renormalise)

        features = jax.vmap(one_sentence)(first_slots, lengths)
        total = sum(array.sum() for array in jax.tree.leaves(features))
        return features, jnp.isfinite(total)[None]

    return on_each_device(cut_out, mesh)
