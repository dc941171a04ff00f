"""From cached distances to scores: choose heads on dev, average them, and score the test trees."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from statistics import fmean
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from head_cache import HeadCache, Job
from jaxtyping import Array

from zsp_jax.evaluation.breakdown import label_recall
from zsp_jax.parsing.batching.batcher import SentenceFunction, map_arrays
from zsp_jax.parsing.ensembles import distance_tree
from zsp_jax.parsing.preset import Options
from zsp_jax.trees import scoring
from zsp_jax.trees.baselines import BASELINES, baseline_trees
from zsp_jax.trees.tree import Span
from zsp_jax.tuning.heads import paper

POOLED = "pooled"
RANDOM_SEEDS = 5


class Setting(NamedTuple):
    """`tuned_on` is the language whose dev trees chose the heads, or `POOLED`. Baselines have no method."""

    model: str
    language: str
    method: str = ""
    tuned_on: str = ""
    k: int = 0
    coo: bool = False


class Result(NamedTuple):
    """Test scores. `dev_f1` is on the tuning trees, and decides wherever a table shows "the best"."""

    sentence_f1: float
    corpus_f1: float
    recall: dict[str, float]
    score: str = ""
    dev_f1: float | None = None


class Choice(NamedTuple):
    score: str
    rows: np.ndarray
    dev_f1: float


class Measures:
    def __init__(self, cache: HeadCache) -> None:
        self.plan, self.cache = cache.plan, cache
        self.heads = lru_cache(maxsize=32)(cache.read)
        self.choose = lru_cache(maxsize=None)(self._choose)
        self._trees = {coo: SentenceFunction(partial(_tree, coo=coo), charts=1) for coo in (False, True)}
        self._wanted = {
            key: [scoring.gold_spans(sentence.tree, self.plan.protocol) for sentence in gold.sentences]
            for key, gold in self.plan.gold.items()
        }

    def all_results(self) -> dict[Setting, Result]:
        """Every setting whose passes are in the cache."""
        results = {
            Setting(name, language): self._baseline(name, language)
            for language in self.plan.languages
            for name in BASELINES
        }
        for setting in self._settings():
            if self.is_cached(setting):
                choice = self.choose(setting.model, setting.method, setting.tuned_on, setting.k)
                job = Job(setting.model, setting.language, "test")
                result = self._score(self._parse(job, choice.score, choice.rows, setting.coo), job.language)
                results[setting] = result._replace(score=choice.score, dev_f1=choice.dev_f1)
        return results

    def tuning_languages(self, tuned_on: str) -> Sequence[str]:
        return self.plan.pooled_languages if tuned_on == POOLED else [tuned_on]

    def is_cached(self, setting: Setting) -> bool:
        jobs = [Job(setting.model, language, "dev") for language in self.tuning_languages(setting.tuned_on)]
        return not any(map(self.cache.missing, [*jobs, Job(setting.model, setting.language, "test")]))

    def _settings(self) -> Iterator[Setting]:
        plan = self.plan
        for model in plan.models:
            for language in plan.languages_of(model):
                for method in plan.methods:
                    own = Setting(model, language, method, language, plan.top_k)
                    yield from (own._replace(k=k) for k in sorted({1, plan.top_k, *plan.k_sweep}))
                    if language == plan.source_language:
                        yield own._replace(coo=True)
                    elif plan.models[model].language is None:
                        yield own._replace(tuned_on=plan.source_language)
                    if plan.pooled_languages and plan.models[model].language is None:
                        yield own._replace(tuned_on=POOLED)

    def _choose(self, model: str, method: str, tuned_on: str, k: int) -> Choice:
        """The selection rule: the K heads with the best dev F1, each tuning language counting equally."""
        jobs = [Job(model, language, "dev") for language in self.tuning_languages(tuned_on)]
        choices = []
        for score in self.plan.methods[method]:
            rows = paper.top_k([self.heads(job, score).f1 for job in jobs], k)
            dev = [self._counts(self._parse(job, score, rows), job.language, "dev") for job in jobs]
            choices.append(Choice(score, rows, fmean(map(scoring.sentence_f1, dev))))
        return max(choices, key=lambda choice: choice.dev_f1)

    def _parse(self, job: Job, score: str, rows: np.ndarray, coo: bool = False) -> list[set[Span]]:
        means = paper.average(self.heads(job, score).distances, rows)
        lengths = [mean.shape[1] + 1 for mean in means]
        return [
            {(start, end) for start, end in zip(*spans.tolist(), strict=True) if 1 < end - start < length}
            for spans, length in zip(map_arrays(self._trees[coo], lengths, means), lengths, strict=True)
        ]

    def _counts(self, spans: list[set[Span]], language: str, split: str) -> list[scoring.Counts]:
        return list(map(scoring.count_matches, spans, self._wanted[language, split]))

    def _score(self, spans: list[set[Span]], language: str) -> Result:
        counts = self._counts(spans, language, "test")
        recall = label_recall(
            spans, (sentence.tree for sentence in self.plan.gold[language, "test"].sentences)
        )
        by_label = {label: found.recall for label, found in recall.items()}
        return Result(scoring.sentence_f1(counts), scoring.pooled(counts).f1, by_label)

    def _baseline(self, name: str, language: str) -> Result:
        gold = [sentence.tree for sentence in self.plan.gold[language, "test"].sentences]
        runs = [
            self._score(list(map(scoring.scored_spans, baseline_trees(name, gold, seed))), language)
            for seed in range(RANDOM_SEEDS if name == "random" else 1)
        ]
        recall = {label: fmean(run.recall[label] for run in runs) for label in runs[0].recall}
        return Result(fmean(run.sentence_f1 for run in runs), fmean(run.corpus_f1 for run in runs), recall)


def _tree(_: None, length: Array, distances: Array, coo: bool) -> Array:
    return jnp.stack(distance_tree(distances[0], length, Options(coo=coo)))
