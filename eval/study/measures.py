"""From cached distances to scores: choose heads on dev, average them, and score the test trees."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import product
from statistics import fmean
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from head_cache import HeadCache, Job
from jaxtyping import Array, Float
from plan import PREVIOUS_WORK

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
    """One parser on one language's test trees. Baselines have no method.

    `tuned_on` is the language whose dev trees chose the heads, or `POOLED`. They also choose `k` and the
    score, unless these are given.
    """

    model: str
    language: str
    method: str = ""
    tuned_on: str = ""
    k: int | None = None
    only_score: str | None = None
    coo: bool = False


class Result(NamedTuple):
    """Test scores, and what was chosen. `dev_f1` decides wherever a table shows "the best"."""

    sentence_f1: float
    corpus_f1: float
    recall: dict[str, float]
    score: str = ""
    members: int | None = None
    dev_f1: float | None = None


class Choice(NamedTuple):
    """An ensemble: its score, its rows of that score's `HeadResults`, and its F1 on the tuning trees."""

    score: str
    rows: np.ndarray
    dev_f1: float


class Measures:
    """Chooses and scores ensembles from the cache, without a model."""

    def __init__(self, head_cache: HeadCache) -> None:
        self.plan, self.cache = head_cache.plan, head_cache
        self.heads = lru_cache(maxsize=32)(head_cache.read)
        self.head_f1 = cache(self._head_f1)
        self._ensemble = cache(self._best_heads)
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
                choice, job = self.choose(setting), self.job(setting, setting.language, "test")
                result = self._score(self._parse(job, choice.score, choice.rows, setting.coo), job.language)
                results[setting] = result._replace(
                    score=choice.score, members=len(choice.rows), dev_f1=choice.dev_f1
                )
        return results

    def choose(self, setting: Setting) -> Choice:
        """Find the score and the size whose ensemble is best on dev. Of equals, the smallest size wins."""
        sizes = [setting.k] if setting.k else self.plan.sizes
        scores = self.plan.scores_of(setting.model, setting.method)
        jobs = self.tuning_jobs(setting)
        choices = [
            self._ensemble(jobs, score, size)
            for size, score in product(sizes, scores)
            if setting.only_score in (None, score)
        ]
        return max(choices, key=lambda choice: choice.dev_f1)

    def job(self, setting: Setting, language: str, split: str) -> Job:
        """Name the pass in which this setting reads that file."""
        return Job(setting.model, language, split, self.plan.has_special_tokens(setting.method))

    def tuning_jobs(self, setting: Setting) -> tuple[Job, ...]:
        """List the passes over the dev files that choose this setting's heads."""
        languages = self.plan.pooled_languages if setting.tuned_on == POOLED else [setting.tuned_on]
        return tuple(self.job(setting, language, "dev") for language in languages)

    def is_cached(self, setting: Setting) -> bool:
        """Say whether all the passes that this setting needs are done."""
        jobs = [*self.tuning_jobs(setting), self.job(setting, setting.language, "test")]
        return not any(map(self.cache.missing, jobs))

    def _settings(self) -> Iterator[Setting]:
        plan = self.plan
        for model in plan.models:
            for language in plan.languages_of(model):
                for method in plan.methods_of(model, language):
                    yield from self._variants(Setting(model, language, method, language))

    def _variants(self, own: Setting) -> Iterator[Setting]:
        """The settings that the tables show of one model, language and method."""
        plan = self.plan
        if own.method == PREVIOUS_WORK:  # which has no ensemble
            yield own._replace(k=1)
            return
        yield own
        yield from (own._replace(k=k) for k in sorted({1, *plan.k_sweep}))
        yield from (own._replace(only_score=score) for score in plan.scores_of(own.model, own.method))
        is_multilingual = plan.models[own.model].language is None
        if own.language == plan.source_language:
            yield own._replace(coo=True)
        elif is_multilingual:
            yield own._replace(tuned_on=plan.source_language)
        if plan.pooled_languages and is_multilingual:
            yield own._replace(tuned_on=POOLED)

    def _head_f1(self, job: Job, score: str) -> Float[np.ndarray, "sentences heads"]:
        """The F1 by which heads are ranked. The paper's own ranking does not penalise ties."""
        gold = [sentence.tree for sentence in self.plan.gold[job.language, job.split].sentences]
        penalise_ties = self.plan.protocol != "authors"
        return paper.member_f1(self.heads(job, score).distances, gold, Options(), penalise_ties)

    def _best_heads(self, jobs: Sequence[Job], score: str, size: int) -> Choice:
        """The selection rule: the heads with the best dev F1, each tuning language counting equally."""
        rows = paper.top_k([self.head_f1(job, score) for job in jobs], size)
        dev = [self._counts(self._parse(job, score, rows), job.language, "dev") for job in jobs]
        return Choice(score, rows, fmean(map(scoring.sentence_f1, dev)))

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
