"""The only step that runs a model: every head's syntactic distances, kept on disk.

Ranking, ensembles of any size, transfer and COO are all computed from these files.
"""

import hashlib
import json
import sys
import time
import warnings
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from plan import Plan

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.locks import Locked, locked
from zsp_jax.files.writing import whole_file
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.parsing.batching.batcher import Batcher
from zsp_jax.parsing.charts.span_scores import SpanScore
from zsp_jax.parsing.inputs.loading import Model
from zsp_jax.parsing.inputs.sentences import ChartSentence, chart_lengths, cut_into_pieces
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.preset import Options
from zsp_jax.tuning.heads import paper
from zsp_jax.tuning.heads.candidates import candidates

FORMAT_VERSION = 1


class Job(NamedTuple):
    """One pass of a model over one file."""

    model: str
    language: str
    split: str
    special_tokens: bool = True

    def __str__(self) -> str:
        name = f"{self.model} {self.language} {self.split}"
        return name if self.special_tokens else f"{name}, without special tokens"


class HeadResults(NamedTuple):
    """Of one job and score: each head's (layer, head), and for each sentence [heads, split points].

    A score over hidden states has one row for each layer, as head 0.
    """

    heads: np.ndarray
    distances: list[np.ndarray]


def all_jobs(plan: Plan) -> list[Job]:
    """List the passes that the plan needs, model by model."""
    jobs = []
    for model in plan.models:
        for language in plan.languages_of(model):
            for method, split in product(plan.methods_of(model, language), ("dev", "test")):
                jobs.append(Job(model, language, split, plan.has_special_tokens(method)))
    return list(dict.fromkeys(jobs))


class HeadCache:
    """A folder with one file for each job and score."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self.plan, self.folder = plan, folder
        self._hashes = {key: gold.sha256 for key, gold in plan.gold.items()}

    def path(self, job: Job, score: str) -> Path:
        """The name holds a hash of all that decides the contents, so a stale file is never read."""
        plan = self.plan
        key = [FORMAT_VERSION, self._hashes[job.language, job.split], plan.pooling, plan.renormalise]
        key += map(plan.fingerprint, (plan.models[job.model].name, plan.scores.get(score, score)))
        if not job.special_tokens:
            key.append("without special tokens")
        digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]
        return self.folder / f"{job.language}.{job.split}.{score}.{digest}.npz"

    def scores(self, job: Job) -> list[str]:
        """List the scores that are read in this pass."""
        scores = []
        for method in self.plan.methods_of(job.model, job.language):
            if self.plan.has_special_tokens(method) == job.special_tokens:
                scores += self.plan.scores_of(job.model, method)
        return list(dict.fromkeys(scores))

    def missing(self, job: Job) -> list[str]:
        """List the job's scores that have no file yet."""
        return [score for score in self.scores(job) if not self.path(job, score).exists()]

    def read(self, job: Job, score: str) -> HeadResults:
        """Load the distances of one job and score."""
        try:
            with np.load(self.path(job, score)) as stored:
                distances = np.split(stored["distances"], np.cumsum(stored["gaps"])[:-1], axis=1)
                return HeadResults(stored["heads"], distances)
        except Exception as error:  # NumPy and zipfile raise several kinds
            raise InputError(
                self.path(job, score), None, f"damaged ({error}); delete it and run again"
            ) from None

    def fill(self, jobs: Sequence[Job], deadline: float) -> list[str]:
        """Do the jobs that are neither done nor held by another process, and return the models that failed.

        No job starts after the deadline.
        """
        failed = []
        self.folder.mkdir(parents=True, exist_ok=True)
        for model in dict.fromkeys(job.model for job in jobs):
            try:
                self._fill_model([job for job in jobs if job.model == model], deadline)
            except ZspError as error:
                warnings.warn(f"leaving out {model}: {error}", ZspWarning, stacklevel=2)
                failed.append(model)
        return failed

    def _fill_model(self, jobs: Sequence[Job], deadline: float) -> None:
        source = None
        for job in jobs:
            if time.monotonic() > deadline or not self.missing(job):
                continue
            try:
                with locked(self.path(job, self.scores(job)[0]).with_suffix(".lock")):
                    if scores := self.missing(job):
                        started = time.monotonic()
                        source = source or self._source(job.model)
                        for score, results in self._run(job, source, scores).items():
                            _write(self.path(job, score), results)
                        print(f"{job}: {time.monotonic() - started:.0f} s", file=sys.stderr)
            except Locked:
                continue

    def _source(self, name: str) -> Model:
        model = self.plan.models[name]
        return self.plan.function(model.name)() if model.is_adapter else load_model(model.name)

    def _run(self, job: Job, source: Model, scores: Sequence[str]) -> dict[str, HeadResults]:
        """Read all the scores from one encoder pass."""
        plan, members = self.plan, candidates([source], scores)
        options = Options(
            pooling=plan.pooling, renormalise=plan.renormalise, special_tokens=job.special_tokens
        )
        batcher = Batcher([source], Ensemble.of(members, self._own_scores), options, "float32")
        gold = plan.gold[job.language, job.split].sentences
        distances = _distances(
            batcher, [ChartSentence(sentence.words, sentence.in_chart) for sentence in gold]
        )

        heads = np.array([(member.layer, member.head) for member in members])
        results = {}
        for score in scores:
            rows = np.flatnonzero([member.score == score for member in members])
            results[score] = HeadResults(heads[rows], [sentence[rows] for sentence in distances])
        return results

    @cached_property
    def _own_scores(self) -> dict[str, SpanScore]:
        """Loaded once, since only the same functions share their compiled programs."""
        return {name: self.plan.function(reference) for name, reference in self.plan.scores.items()}


def _distances(batcher: Batcher, sentences: list[ChartSentence]) -> list[np.ndarray]:
    """A sentence that is too long for the model is read in pieces, and split between them first."""
    whole = batcher.builder.tokenize(sentences).fits.tolist()
    if not all(whole):
        warnings.warn(f"reading {whole.count(False)} long sentences in pieces", ZspWarning, stacklevel=2)
    pieces = []
    for index, sentence in enumerate(sentences):
        parts = [(0, sentence)]
        if not whole[index]:
            parts, _ = cut_into_pieces(sentence, batcher.builder.fits)
        pieces += [(index, *part) for part in parts]
    members = len(batcher.ensemble.members)
    found = [np.full((members, length - 1), np.inf, np.float32) for length in chart_lengths(sentences)]
    distances = paper.read_distances(batcher, [piece for _, _, piece in pieces])
    for (index, start, _), part in zip(pieces, distances, strict=True):
        found[index][:, start : start + part.shape[1]] = part
    return [np.where(np.isinf(d), d.max(where=np.isfinite(d), initial=0) + 1, d) for d in found]


def _write(path: Path, results: HeadResults) -> None:
    gaps = [sentence.shape[1] for sentence in results.distances]
    with whole_file(path) as draft, open(draft, "wb") as stream:
        np.savez(stream, heads=results.heads, distances=np.hstack(results.distances), gaps=gaps)
