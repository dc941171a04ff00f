"""Scores by label and by length, and how far a score can be trusted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from zsp_jax.trees.scoring import Counts, pooled, scored_spans, sentence_f1
from zsp_jax.trees.tree import Span, Tree, category

RESAMPLES = 10_000
_LENGTH_STEP = 10


class Recall(NamedTuple):
    """The percentage of one label's gold phrases that were found, and their number."""

    recall: float
    gold: int


class LengthScore(NamedTuple):
    """The sentence F1 in one band of lengths, and the number of its sentences."""

    sentence_f1: float
    sentences: int


class Difference(NamedTuple):
    """A difference in F1, its 95% interval, and the two-sided p-value of there being none."""

    difference: float
    interval: tuple[float, float]
    p_value: float


def label_recall(predicted: Iterable[set[Span]], gold: Iterable[Tree]) -> dict[str, Recall]:
    """Compute each label's recall in percent, commonest first. A unary chain counts once a label."""
    found: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for spans, tree in zip(predicted, gold, strict=True):
        scored = scored_spans(tree)
        for span, label in set(zip(tree.spans, map(category, tree.labels), strict=False)):
            if span in scored:
                total[label] += 1
                found[label] += span in spans
    labels = sorted(total, key=lambda label: (-total[label], label))
    return {label: Recall(100 * found[label] / total[label], total[label]) for label in labels}


def f1_by_length(counts: Iterable[Counts], gold: Iterable[Tree]) -> dict[str, LengthScore]:
    """Compute the sentence F1 in each band of sentence lengths."""
    bands = defaultdict(list)
    for sentence, tree in zip(counts, gold, strict=True):
        bands[(len(tree.words) - 1) // _LENGTH_STEP * _LENGTH_STEP].append(sentence)
    return {
        f"{max(below + 1, 2)}-{below + _LENGTH_STEP}": LengthScore(sentence_f1(band), len(band))
        for below, band in sorted(bands.items())
    }


def bootstrap_interval(counts: Sequence[Counts], seed: int = 0) -> tuple[float, float]:
    """Give the 95% interval of sentence F1."""
    return _middle_95(_resampled_means(np.array([sentence.f1 for sentence in counts]), seed))


def paired_bootstrap(ours: Sequence[Counts], theirs: Sequence[Counts], seed: int = 0) -> Difference:
    """Resamples sentences, each with both its scores, so that their difficulty cancels out."""
    gains = np.array([a.f1 - b.f1 for a, b in zip(ours, theirs, strict=True)])
    return _difference(float(gains.mean()), _resampled_means(gains, seed), len(gains))


def corpus_bootstrap_interval(counts: Sequence[Counts], seed: int = 0) -> tuple[float, float]:
    """Give the 95% interval of corpus F1."""
    return _middle_95(_resampled_corpus_f1(counts, seed))


def paired_corpus_bootstrap(ours: Sequence[Counts], theirs: Sequence[Counts], seed: int = 0) -> Difference:
    """Test a difference in corpus F1. One seed draws the same sentences for both systems."""
    gains = _resampled_corpus_f1(ours, seed) - _resampled_corpus_f1(theirs, seed)
    return _difference(pooled(ours).f1 - pooled(theirs).f1, gains, len(ours))


def _difference(gain: float, resampled: np.ndarray, sentences: int) -> Difference:
    as_extreme = int((abs(resampled - gain) >= abs(gain)).sum())
    # One sentence cannot vary under resampling, which is no evidence.
    p_value = (as_extreme + 1) / (RESAMPLES + 1) if sentences > 1 else 1.0
    return Difference(gain, _middle_95(resampled), p_value)


def _resampled_corpus_f1(counts: Sequence[Counts], seed: int) -> np.ndarray:
    matched, predicted, gold = np.array(counts).T
    return 200 * _resampled_means(matched, seed) / np.maximum(_resampled_means(predicted + gold, seed), 1e-9)


def _resampled_means(values: np.ndarray, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    # In blocks, so that memory stays small on a large treebank.
    draws = (random.integers(len(values), size=(100, len(values))) for _ in range(RESAMPLES // 100))
    return np.concatenate([values[draw].mean(1) for draw in draws])


def _middle_95(means: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)
