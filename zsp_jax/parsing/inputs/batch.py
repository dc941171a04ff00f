"""From words to arrays, on the host: tokenise sentences, and lay them out in rows for each model."""

import threading
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from zsp_jax.errors import ZspError
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.parsing.charts.f1 import span_masks
from zsp_jax.parsing.features import TokenRows, WordRows
from zsp_jax.parsing.inputs.adapters import AttentionSource
from zsp_jax.parsing.inputs.loading import Model
from zsp_jax.parsing.inputs.sentences import ChartSentence, GoldSpans, HasChartWords, chart_lengths
from zsp_jax.parsing.inputs.spelling import as_shown, letter_cases
from zsp_jax.parsing.members import Ensemble, Head
from zsp_jax.parsing.preset import Options
from zsp_jax.tokens.packing import Placement, balance_rows, bucket, round_up
from zsp_jax.tokens.rows import lay_out
from zsp_jax.tokens.subwords import NO_WORD
from zsp_jax.tokens.tokenized import TokenizedSentences, tokenize

WORD_BUCKETS = (8, 16, 24, 32, 48, 64, 96, 128, 256, 512)

_TOKEN_BUCKETS = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512)
_SENTENCE_BUCKETS = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_PACKED_ROW_TOKENS = 128
_QUARTIC_MAX_WORDS = 128
_TOKENIZING = threading.Lock()  # a model's splitter remembers words, and threads may share the model


class Batch(NamedTuple):
    """Sentences as arrays, from `Parser.encode`. The first axis of each can be divided among devices.

    Padding sentences follow the real ones, and have a length of 0. Masks are indexed [start, end].
    """

    rows: tuple[TokenRows | WordRows | None, ...]  # for each model: tokens, or an adapter's attention
    first_slot: Int[Any, " sentences"]  # where a sentence's words start in its shard's rows
    lengths: Int[Any, " sentences"]  # in chart words
    chart_words: Int[Any, "sentences words"]  # each chart word's index among its sentence's words, or -1
    real_spans: Bool[Any, "sentences fenceposts fenceposts"]  # those that the parser scores
    required_spans: Bool[Any, "sentences fenceposts fenceposts"] | None = None
    gold_spans: Bool[Any, "sentences fenceposts fenceposts"] | None = None
    is_scored: Bool[Any, "sentences words"] | None = None  # the chart words that the gold tree has too


class Tokenized(NamedTuple):
    """Sentences that every model has tokenised. A token's label is the index of its chart word."""

    sentences: Sequence[HasChartWords]
    by_model: list[TokenizedSentences | None]  # None for an adapter
    lengths: Int[np.ndarray, " sentences"]  # in chart words
    token_counts: Int[np.ndarray, " sentences"]  # the most of any model, since all share one placement
    fits: Bool[np.ndarray, " sentences"]  # whether every model can read the sentence whole


class BatchBuilder:
    """Makes the arrays from which an ensemble's heads and layers are read."""

    def __init__(self, models: Sequence[Model], ensemble: Ensemble, options: Options) -> None:
        self.models, self.ensemble, self.options = models, ensemble, options
        # This score's time grows with the fourth power of the length: 512 words would take many minutes.
        is_quartic = any(member.score == "characteristic-jsd" for member in ensemble.members)
        self.max_words = _QUARTIC_MAX_WORDS if is_quartic else WORD_BUCKETS[-1]
        encoders = [model for model in models if isinstance(model, LoadedModel)]
        self.max_tokens = min((model.config.max_tokens for model in encoders), default=self.max_words)

    def heads_of(self, model: int) -> tuple[Head, ...]:
        """List the heads that are read of the model with this index."""
        return tuple(Head(layer, head) for owner, layer, head in self.ensemble.heads if owner == model)

    def layers_of(self, model: int) -> tuple[int, ...]:
        """List the layers whose states are read of the model with this index."""
        return tuple(layer for owner, layer in self.ensemble.layers if owner == model)

    def for_model(self, sentence: ChartSentence) -> ChartSentence:
        """Take out a sentence's punctuation, if the options hide it from the models."""
        return sentence.chart_only() if self.options.punctuation == "remove" else sentence

    def tokenize(self, sentences: Sequence[HasChartWords]) -> Tokenized:
        """Split the sentences into each model's tokens, and find those that are too long for one."""
        shown = [as_shown(sentence.words, self.options.plain_spelling) for sentence in sentences]
        lengths = np.array(chart_lengths(sentences), int)
        fits = np.array([len(words) <= self.max_words for words in shown], bool)
        token_counts = np.maximum(lengths, 1)
        by_model: list[TokenizedSentences | None] = []
        for model in self.models:
            if isinstance(model, LoadedModel):
                with _TOKENIZING:
                    tokens = tokenize(model.splitter, shown, self.options.special_tokens)
                by_model.append(_labelled_by_chart_word(tokens, sentences))
                token_counts = np.maximum(token_counts, tokens.lengths)
                fits &= tokens.lengths <= model.config.max_tokens
            else:
                by_model.append(None)
                fits &= np.array(model.fits([sentence.words for sentence in sentences]), bool)
        return Tokenized(sentences, by_model, lengths, token_counts, fits)

    def fits(self, words: Sequence[str]) -> bool:
        """Say whether every model can read these words whole."""
        return bool(self.tokenize([ChartSentence.whole(words)]).fits[0])

    def rows(
        self, tokenized: Tokenized, chosen: np.ndarray, placement: Placement, shape: tuple[int, ...]
    ) -> tuple[tuple[TokenRows | WordRows | None, ...], Int[np.ndarray, " chosen"]]:
        """Lay out the `chosen` sentences in [shards, rows, tokens], as `placement` says.

        Returns each model's rows, and each sentence's first word slot, counted through its shard.
        A sentence has no more words than tokens, so its words start in the slot of its first token.
        """
        sentences = [tokenized.sentences[index] for index in chosen.tolist()]
        by_model: list[TokenRows | WordRows | None] = []
        for index, (model, tokens) in enumerate(zip(self.models, tokenized.by_model, strict=True)):
            heads = self.heads_of(index)
            if not heads and not self.layers_of(index):
                by_model.append(None)
            elif isinstance(model, LoadedModel):
                assert tokens is not None
                by_model.append(self._token_rows(tokens.take(chosen), sentences, placement, shape))
            else:
                by_model.append(_adapter_rows(model, heads, sentences, placement, shape))
        return tuple(by_model), (placement.row % shape[1] * shape[2] + placement.offset).astype(np.int32)

    def batch(
        self,
        sentences: Sequence[ChartSentence],
        gold: Sequence[GoldSpans] | None,
        narrowest: int,
        max_words: int | None,
        shards: int | None,
        multiple: int,
    ) -> Batch:
        """Make one batch, as `Parser.encode` describes. `narrowest` is the width of the least span scored."""
        tokenized = self.tokenize(list(map(self.for_model, sentences)))
        self._check_fit(tokenized, max_words)
        size = round_up(bucket(len(sentences), _SENTENCE_BUCKETS), shards or multiple)
        words = max(max_words or bucket(int(tokenized.lengths.max()), WORD_BUCKETS), 2)
        placement, shape = self._place(tokenized.token_counts, size, shards or size, max_words)
        rows, first_slot = self.rows(tokenized, np.arange(len(sentences)), placement, shape)

        padding = size - len(sentences)
        lengths = np.pad(tokenized.lengths, (0, padding)).astype(np.int32)
        chart_words = np.full((size, words), -1, np.int32)
        for row, sentence in zip(chart_words, sentences, strict=False):
            row[: sentence.in_chart.count(True)] = np.flatnonzero(sentence.in_chart)
        fencepost = np.arange(words + 1)
        real = (fencepost - fencepost[:, None] >= narrowest) & (fencepost <= lengths[:, None, None])
        batch = Batch(rows, np.pad(first_slot, (0, padding)), lengths, chart_words, real)

        if any(sentence.required for sentence in sentences):
            required = [sentence.required_in_chart() for sentence in sentences]
            batch = batch._replace(required_spans=span_masks(required + [[]] * padding, words))
        if gold is not None:
            is_scored = np.zeros((size, words), bool)
            for index, tree in enumerate(gold):
                is_scored[index, : len(tree.is_scored)] = tree.is_scored
            masks = span_masks([tree.spans for tree in gold] + [[]] * padding, words)
            batch = batch._replace(gold_spans=masks & real, is_scored=is_scored)
        return batch

    def _check_fit(self, tokenized: Tokenized, max_words: int | None) -> None:
        for index in np.flatnonzero(tokenized.lengths > (max_words or np.inf)):
            length = tokenized.lengths[index]
            raise ZspError(f"sentence {index + 1} has {length} words, but `max_words` is {max_words}")
        for index in np.flatnonzero(~tokenized.fits):
            raise ZspError(
                f"sentence {index + 1} is over {self.max_words} words or beyond the model's window; "
                "parse_all parses such a sentence in pieces"
            )

    def _place(
        self, token_counts: np.ndarray, size: int, shards: int, max_words: int | None
    ) -> tuple[Placement, tuple[int, int, int]]:
        """Shards take the sentences in order, and each balances its own among its rows."""
        # With max_words the shape should not depend on the sentences. Few need over two tokens a word.
        least = min(2 * max_words, self.max_tokens) if max_words else 1
        share = size // shards
        groups = [token_counts[first : first + share] for first in range(0, len(token_counts), share)]
        fullest = max(int(group.sum()) for group in groups)
        height = min(bucket(-(-fullest // _PACKED_ROW_TOKENS), _SENTENCE_BUCKETS), share)
        rows, offsets = [], []
        for shard, group in enumerate(groups):
            placement, longest = balance_rows(group, height)
            rows.append(shard * height + placement.row)
            offsets.append(placement.offset)
            least = max(least, longest)
        shape = (shards, height, bucket(least, _TOKEN_BUCKETS))
        return Placement(np.concatenate(rows), np.concatenate(offsets)), shape

    def _token_rows(
        self,
        tokens: TokenizedSentences,
        sentences: Sequence[HasChartWords],
        placement: Placement,
        shape: tuple[int, ...],
    ) -> TokenRows:
        packed, word_index = lay_out(tokens, placement, shape), tokens.labels
        is_word = word_index != NO_WORD
        word_slot = np.where(is_word, word_index + np.repeat(placement.offset, tokens.lengths), NO_WORD)
        rows = TokenRows(
            *packed.rows,
            packed.spread(word_index, NO_WORD),
            packed.spread(word_slot.astype(np.int32), NO_WORD),
        )
        if not self.options.letter_case:
            return rows
        cases = [letter_cases(sentence.words, sentence.in_chart) for sentence in sentences]
        first_word = np.cumsum([0, *map(len, cases)])[:-1]
        by_word = np.fromiter(chain(*cases, [0]), np.int32)
        by_token = by_word[np.where(is_word, word_index + np.repeat(first_word, tokens.lengths), -1)]
        return rows._replace(letter_case=packed.spread(by_token))


def _labelled_by_chart_word(
    tokens: TokenizedSentences, sentences: Sequence[HasChartWords]
) -> TokenizedSentences:
    """Label each token with its word's index among the chart words, or `NO_WORD`."""
    if all(all(sentence.in_chart) for sentence in sentences):
        return tokens
    in_chart = np.fromiter(chain.from_iterable(sentence.in_chart for sentence in sentences), bool)
    sizes = np.array([len(sentence.words) for sentence in sentences])
    first_word = np.repeat(np.cumsum(sizes) - sizes, tokens.lengths)
    word = first_word + tokens.labels
    chart_words_before = np.cumsum(in_chart) - in_chart
    is_kept = (tokens.labels != NO_WORD) & in_chart[word]
    labels = np.where(is_kept, chart_words_before[word] - chart_words_before[first_word], NO_WORD)
    return TokenizedSentences(tokens.ids, labels.astype(np.int32), tokens.lengths)


def _adapter_rows(
    adapter: AttentionSource,
    heads: Sequence[Head],
    sentences: Sequence[HasChartWords],
    placement: Placement,
    shape: tuple[int, ...],
) -> WordRows:
    shards, height, slots = shape
    rows = np.zeros((shards * height, slots, len(heads), slots), np.float32)
    found = adapter.attention([sentence.words for sentence in sentences], list(heads)) if sentences else []
    for sentence, attention, row, slot in zip(sentences, found, *placement, strict=True):
        expected = (len(heads), len(sentence.words), len(sentence.words))
        if np.shape(attention) != expected:
            raise ZspError(f"the adapter gave attention of shape {np.shape(attention)}, not {expected}")
        if not all(sentence.in_chart):
            attention = np.compress(sentence.in_chart, np.compress(sentence.in_chart, attention, 1), 2)
        length = attention.shape[1]
        rows[row, slot : slot + length, :, :length] = attention.swapaxes(0, 1)
    return WordRows(rows.reshape(*shape, *rows.shape[2:]), ())
