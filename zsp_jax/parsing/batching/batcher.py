"""The one batcher: it runs any number of sentences through a few compiled shapes, on all local devices.

Encoder shapes follow tokens and chart shapes follow words, so the two halves of parsing are compiled
apart. Each batch of packed rows is encoded in one call. Its sentences then go, longest first and a few at
a time, to a function of one sentence, and only that function's results come back to the host.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Int

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.models.config import DType
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.models.local_devices import (
    local_mesh,
    on_each_device,
    one_ahead,
    replicate,
    shard,
)
from zsp_jax.models.runner import with_matrices_in
from zsp_jax.models.sharding import across_devices, is_sharded
from zsp_jax.parsing.batching.plans import (
    NO_SENTENCE,
    BatchPlan,
    Budget,
    every_shape,
    plan_batches,
    plan_calls,
)
from zsp_jax.parsing.features import WordEncoder, encode_rows, encoder_key, gather_sentences
from zsp_jax.parsing.inputs.batch import BatchBuilder, Tokenized
from zsp_jax.parsing.inputs.loading import Model, size_of
from zsp_jax.parsing.inputs.sentences import HasChartWords
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.preset import Options
from zsp_jax.tokens.packing import bucket

S = TypeVar("S", bound=HasChartWords)
# From the indices of a call's sentences and their padded length, a further array for the function.
Extra = Callable[[np.ndarray, int], Any]

SCORER = "span_scorer"  # the part of the weights that a function of one sentence is given

_CHUNK_CHARACTERS = 2**20  # for each 1,024 sentences
_DEVICE_ERRORS = (jax.errors.JaxRuntimeError, ValueError)  # a lack of memory is reported as either


class SentenceFunction(NamedTuple):
    """A pure function of one padded sentence: `function(weights, length, features, *extra)`."""

    function: Callable[..., Any]
    charts: int  # about how many charts it holds at once, which sets how many sentences share a call


class Results(NamedTuple):
    """One call's output, with the index of the sentence in each of its rows, or `NO_SENTENCE`."""

    sentences: Int[np.ndarray, " rows"]
    output: Any


class Dispatched(NamedTuple):
    """Calls that the device is working on, and how to make them again if it runs out of memory."""

    calls: list[Results]
    again: Callable[[], "Dispatched"]


class Batcher:
    """An ensemble's models and weights, and the programs that read its features from them."""

    def __init__(self, models: Sequence[Model], ensemble: Ensemble, options: Options, dtype: DType) -> None:
        _check_members(models, ensemble)
        self.models, self.ensemble, self.options, self.dtype = models, ensemble, options, dtype
        self.builder, self.budget = BatchBuilder(models, ensemble, options), Budget.here()
        self.params: Params = {}
        encoders: list[WordEncoder | None] = [None] * len(models)
        self._state_width = 0
        for index, model in enumerate(models):
            if isinstance(model, LoadedModel):
                heads, layers = self.builder.heads_of(index), self.builder.layers_of(index)
                encoders[index] = WordEncoder(model.config, dtype, heads, layers, options.pooling)
                self.params[encoder_key(index)] = with_matrices_in(model.params, dtype)
                self._state_width += len(layers) * model.config.width
        self.encoders = tuple(encoders)
        self._is_sharded = is_sharded(self.params)
        self._placed: dict[Mesh, tuple[Params, Any]] = {}

    def with_params(self, params: Params) -> "Batcher":
        """Copy the batcher with other weights: the encoders', and under `SCORER` a function's own."""
        other = copy(self)
        other.params, other._placed, other._is_sharded = params, {}, is_sharded(params)
        return other

    def for_ensemble(self, ensemble: Ensemble) -> "Batcher":
        """Make a batcher that runs the same models for another ensemble's members."""
        return Batcher(self.models, ensemble, self.options, self.dtype)

    def chunks(self, sentences: Iterable[S]) -> Iterator[list[S]]:
        """Group a stream into enough sentences to pack rows tightly, and few enough to bound memory."""
        most = self.budget.chunk_sentences * jax.local_device_count()
        chunk: list[S] = []
        characters = 0
        for sentence in sentences:
            chunk.append(sentence)
            characters += sum(map(len, sentence.words))
            if len(chunk) == most or characters >= _CHUNK_CHARACTERS * max(most // 1024, 1):
                yield chunk
                chunk, characters = [], 0
        if chunk:
            yield chunk

    def dispatch(self, tokenized: Tokenized, function: SentenceFunction, *extra: Extra) -> Dispatched:
        """Start `function` on every sentence, without waiting for it."""
        while True:
            try:
                calls: list[Results] = []
                for plan in plan_batches(tokenized.token_counts.tolist(), self.budget, self._heights):
                    calls += self._start_batch(tokenized, plan, function, extra)
                return Dispatched(calls, partial(self.dispatch, tokenized, function, *extra))
            except _DEVICE_ERRORS as error:
                self._halve_budget(error)

    def fetch(self, dispatched: Dispatched) -> list[Results]:
        """Wait for the results, and bring them to the host."""
        while True:
            try:
                fetched = jax.device_get(dispatched.calls)
                break
            except _DEVICE_ERRORS as error:
                self._halve_budget(error)
                dispatched.calls.clear()
                dispatched = dispatched.again()
        # CKY would make a confident tree of NaN.
        if not all(is_finite.all() for _, (_, is_finite) in fetched):
            raise ZspError("the model gave NaN or infinite values; are its weights damaged?")
        return [Results(sentences, output) for sentences, (output, _) in fetched]

    def map(
        self, function: SentenceFunction, sentences: Sequence[HasChartWords], at_once: int = 1024
    ) -> Iterator[Any]:
        """Yield each sentence's padded result, in order. Lower `at_once` if results are large."""
        for first in range(0, len(sentences), at_once):
            chunk = sentences[first : first + at_once]
            yield from _by_sentence(self.fetch(self.dispatch(self.builder.tokenize(chunk), function)))

    def warm_up(self, function: SentenceFunction, max_words: int, extras: Sequence[Sequence[Extra]]) -> None:
        """Compile every shape that sentences of up to `max_words` words can need, with each of `extras`."""
        nothing = self.builder.tokenize([])
        for plan in every_shape(self.builder.max_tokens, self.budget, self._heights):
            word_rows, _ = self._encode(nothing, plan)
            devices, _, tokens = plan.shape
            lengths = range(1, min(max_words, tokens) + 1)
            for words in {bucket(length, self.budget.word_buckets) for length in lengths}:
                zeros = np.zeros(devices * self._at_once(plan, function)(words), np.int32)
                for extra in extras:
                    arrays = [zeros, zeros, *(make(zeros + NO_SENTENCE, words) for make in extra)]
                    jax.block_until_ready(self._call(function, plan, word_rows, words, arrays))

    def _heights(self, tokens: int) -> tuple[int, int]:
        return self.budget.heights(tokens, len(self.ensemble.heads), self._state_width)

    def _at_once(self, plan: BatchPlan, function: SentenceFunction) -> Callable[[int], int]:
        return lambda words: 1 if plan.is_small else self.budget.sentences_at_once(function.charts, words)

    def _start_batch(
        self, tokenized: Tokenized, plan: BatchPlan, function: SentenceFunction, extra: Sequence[Extra]
    ) -> Iterator[Results]:
        word_rows, first_slots = self._encode(tokenized, plan)
        devices, height, _ = plan.shape
        lengths, at_once = tokenized.lengths[plan.sentences], self._at_once(plan, function)
        for words, chosen in plan_calls(lengths, plan.placement.row // height, devices, self.budget, at_once):
            sentences = _pick(plan.sentences, chosen, NO_SENTENCE)
            arrays = [_pick(first_slots, chosen, 0), _pick(lengths, chosen, 0)]
            arrays += [make(sentences, words) for make in extra]
            yield Results(sentences, self._call(function, plan, word_rows, words, arrays))

    def _encode(self, tokenized: Tokenized, plan: BatchPlan) -> tuple[Any, np.ndarray]:
        mesh = local_mesh(spread=plan.shape[0] > 1)
        rows, first_slots = self.builder.rows(tokenized, plan.sentences, plan.placement, plan.shape)
        program = _encoder_program(self.encoders, mesh, self._is_sharded)
        return program(
            self._weights_on(mesh)[0], rows if self._is_sharded else shard(rows, mesh)
        ), first_slots

    def _call(
        self, function: SentenceFunction, plan: BatchPlan, word_rows: Any, words: int, arrays: list[Any]
    ) -> tuple[Any, Any]:
        mesh = local_mesh(spread=plan.shape[0] > 1)
        first_slots, lengths, *extra = shard(arrays, mesh)
        gather = _gathering_program(words, self.options.renormalise, mesh)
        features, is_finite = gather(None, word_rows, first_slots, lengths)
        program = _sentence_program(function.function, mesh)
        return program(self._weights_on(mesh)[1], lengths, features, *extra), is_finite

    def _weights_on(self, mesh: Mesh) -> tuple[Params, Any]:
        if mesh not in self._placed:
            encoders = {name: weights for name, weights in self.params.items() if name != SCORER}
            encoders = encoders if self._is_sharded else replicate(encoders, mesh)
            self._placed[mesh] = encoders, replicate(self.params.get(SCORER), mesh)
        return self._placed[mesh]

    def _halve_budget(self, error: Exception) -> None:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise error
        if self.budget.batch_tokens <= self.budget.row_sizes[0] // 8:
            raise ZspError("the device has too little memory for even one sentence") from error
        warnings.warn("the device ran out of memory; going on with half the batch", ZspWarning, stacklevel=2)
        self.budget = self.budget.halved()


def map_arrays(
    function: SentenceFunction, lengths: Sequence[int], *columns: Sequence[np.ndarray]
) -> list[Any]:
    """Run `function(None, length, *arrays)` on each sentence's arrays, which are on the host.

    Every axis of a sentence's array but the first grows with the sentence, and is padded with zeros.
    """
    mesh, budget, sizes = local_mesh(), Budget.here(), np.array(lengths)
    program, at_once = (
        _sentence_program(function.function, mesh),
        partial(budget.sentences_at_once, function.charts),
    )

    def start_all() -> Iterator[Results]:
        for words, chosen in plan_calls(sizes, np.arange(len(sizes)) % mesh.size, mesh.size, budget, at_once):
            arrays = [_stack_padded(column, chosen, words - sizes[chosen[0]]) for column in columns]
            yield Results(chosen, program(None, *shard([_pick(sizes, chosen, 0), *arrays], mesh)))

    return _by_sentence(map(jax.device_get, one_ahead(start_all())))


@lru_cache(maxsize=256)
def _encoder_program(
    encoders: tuple[WordEncoder | None, ...], mesh: Mesh, sharded: bool
) -> Callable[..., Any]:
    def encode(params: Params, rows: Any) -> Any:
        return encode_rows(encoders, params, rows)

    return across_devices(encode, mesh) if sharded else on_each_device(encode, mesh)


@lru_cache(maxsize=256)
def _gathering_program(words: int, renormalise: bool, mesh: Mesh) -> Callable[..., Any]:
    """Apart from both halves, so that neither is compiled again for the other's shapes."""

    def gather(_: None, word_rows: Any, first_slots: Any, lengths: Any) -> Any:
        return gather_sentences(word_rows, first_slots, lengths, words, renormalise)

    return on_each_device(gather, mesh)


@lru_cache(maxsize=256)
def _sentence_program(function: Callable[..., Any], mesh: Mesh) -> Callable[..., Any]:
    def each_sentence(weights: Any, *batch: Any) -> Any:
        return jax.vmap(partial(function, weights))(*batch)

    return on_each_device(each_sentence, mesh)


def _check_members(models: Sequence[Model], ensemble: Ensemble) -> None:
    for model, layer, head, _ in ensemble.members:
        layers, heads = size_of(models[model])
        if layer > layers or head > heads:
            raise ZspError(f"the preset uses head {head} of layer {layer}, which its model does not have")
    if not all(isinstance(models[model], LoadedModel) for model, _ in ensemble.layers):
        raise ZspError("these scores need hidden states, which this model adapter does not give")


def _pick(values: np.ndarray, places: np.ndarray, padding: int) -> np.ndarray:
    return np.where(places == NO_SENTENCE, padding, values[places]).astype(np.int32)


def _stack_padded(column: Sequence[np.ndarray], chosen: np.ndarray, growth: int) -> np.ndarray:
    first = column[chosen[0]]
    stacked = np.zeros((len(chosen), len(first), *(axis + growth for axis in first.shape[1:])), first.dtype)
    for row, index in enumerate(chosen.tolist()):
        if index != NO_SENTENCE:
            stacked[row][tuple(map(slice, column[index].shape))] = column[index]
    return stacked


def _by_sentence(calls: Iterable[Results]) -> list[Any]:
    results = {}
    for sentences, output in calls:
        leaves, structure = jax.tree.flatten(output)
        for row, index in enumerate(sentences.tolist()):
            if index != NO_SENTENCE:
                results[index] = jax.tree.unflatten(structure, [leaf[row] for leaf in leaves])
    return [results[index] for index in range(len(results))]
