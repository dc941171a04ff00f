"""Trees for raw text without any gold tree: students of different models teach each other (co-training).

A student is a `fit` over one model's heads. It learns only what two or more trees of a sentence agree on:
a span that all of them have is a phrase, a span that none has is not, and the rest are left open. The
first trees come from the heads' consensus and from the punctuation, and the later ones from the students.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float
from scipy.special import expit

from zsp_jax.parsing.batching.batcher import Batcher, SentenceFunction, map_arrays
from zsp_jax.parsing.charts.cky import Splits, cky
from zsp_jax.parsing.charts.span_sums import spans_by_end
from zsp_jax.parsing.inputs.sentences import chart_lengths
from zsp_jax.parsing.members import Ensemble
from zsp_jax.treebanks.gold import GoldSentence
from zsp_jax.trees.tree import Span, Tree
from zsp_jax.tuning.heads import fit
from zsp_jax.tuning.heads.candidates import candidates
from zsp_jax.tuning.heads.punctuation_cues import PunctuationCues

# No setting here or in `punctuation_cues` was chosen on gold trees.
ROUNDS = 3  # in which the students learn from each other's trees
_MOST_SENTENCES = 1000  # that the students learn from
_USUAL_WORDS = 40  # longer sentences come last, since their spans take much room

Scores = Float[np.ndarray, "spans members"]  # of one sentence, in the order of `spans_by_end`


class _Student(NamedTuple):
    members: np.ndarray  # the indices of its model's
    weights: np.ndarray
    bias: float

    def probabilities(self, scores: Scores, length: int) -> Float[np.ndarray, " spans"]:
        log_odds = scores[:, self.members].astype(np.float32) @ self.weights + self.bias
        return _probabilities(log_odds, length)


def by_consensus(batcher: Batcher, sentences: Sequence[GoldSentence]) -> list[GoldSentence]:
    """Give the sentences the trees that the students of the batcher's models come to agree on."""
    depth = max(member.layer for member in batcher.ensemble.members)
    batcher = batcher.for_ensemble(Ensemble.of(candidates(batcher.models, fit.SCORES, depth)))
    cues = PunctuationCues(sentences)

    shuffled = np.random.default_rng(0).permutation(len(sentences)).tolist()
    order = sorted(shuffled, key=lambda index: len(sentences[index].tree.words) > _USUAL_WORDS)
    ordered = [sentences[index] for index in order]
    sample, rest = ordered[:_MOST_SENTENCES], ordered[_MOST_SENTENCES:]
    table = fit.SpanTable(batcher, sample)
    students = _co_train(table, sample, cues, [member.model for member in batcher.ensemble.members])

    scores = chain(table.by_sentence(), fit.member_scores(batcher, rest) if rest else ())
    trees = dict(zip(order, _parse(students, scores, ordered, cues), strict=True))
    return [
        replace(sentence, tree=Tree.from_spans(sentence.tree.words, trees[index]))
        for index, sentence in enumerate(sentences)
    ]


def _co_train(
    table: fit.SpanTable, sample: Sequence[GoldSentence], cues: PunctuationCues, models: Sequence[int]
) -> list[_Student]:
    """Train a student for each model. `models` says whose each of the table's members is."""

    def taught_by(*treebanks: Sequence[set[Span]]) -> list[_Student]:
        by_sentence = list(zip(*treebanks, strict=True))
        table.set_targets(
            phrases=[set.intersection(*trees) for trees in by_sentence],
            disputed=[set.union(*trees) - set.intersection(*trees) for trees in by_sentence],
        )
        own_members = [np.flatnonzero(np.equal(models, model)) for model in sorted(set(models))]
        return [_Student(members, *table.learn(np.arange(len(sample)), members)) for members in own_members]

    grades = map(_mean_grades, table.by_sentence(), chart_lengths(sample))
    first_trees = [_best_trees(grades, sample, cues)]
    if cues.branching:
        first_trees.append([cues.branching_spans(sentence) for sentence in sample])
    students = taught_by(*first_trees)
    for _ in range(ROUNDS):
        students = taught_by(*(_parse([student], table.by_sentence(), sample, cues) for student in students))
    return students


def _mean_grades(scores: Scores, length: int) -> Float[np.ndarray, " spans"]:
    """The heads' consensus. A vote of their own trees would favour the spans at the sentence's edges."""
    values = scores.astype(np.float32)
    standardised = (values - values.mean(0)) / (values.std(0) + 1e-4)
    return _probabilities(standardised.T, length).mean(0)


def _probabilities(log_odds: Float[np.ndarray, "*members spans"], length: int) -> np.ndarray:
    """The probabilities, after dividing each span's odds by its width."""
    starts, ends = spans_by_end(length)
    return expit(log_odds - np.log(ends - starts, dtype=np.float32))


def _parse(
    students: Sequence[_Student],
    scores: Iterable[Scores],
    sentences: Sequence[GoldSentence],
    cues: PunctuationCues,
) -> list[set[Span]]:
    def probabilities() -> Iterator[np.ndarray]:
        for own, length in zip(scores, chart_lengths(sentences), strict=True):
            yield np.mean([student.probabilities(own, length) for student in students], axis=0)

    return _best_trees(probabilities(), sentences, cues)


def _best_trees(
    probabilities: Iterable[Float[np.ndarray, " spans"]],
    sentences: Sequence[GoldSentence],
    cues: PunctuationCues,
) -> list[set[Span]]:
    """Each sentence's tree with the most expected phrases, of those that respect its punctuation."""
    lengths, charts = chart_lengths(sentences), []
    for own, sentence, length in zip(probabilities, sentences, lengths, strict=True):
        chart = cues.chart(sentence)
        chart[spans_by_end(length)] += own
        charts.append(chart[None])
    trees = map_arrays(SentenceFunction(_best_tree, 1), lengths, charts)
    return [
        set(zip(starts[: length - 1].tolist(), ends[: length - 1].tolist(), strict=True))
        for (starts, ends), length in zip(trees, lengths, strict=True)
    ]


def _best_tree(_: None, length: Array, chart: Float[Array, "1 fenceposts fenceposts"]) -> Splits:
    return cky(chart[0], length)[0]
