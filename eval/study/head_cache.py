"""The only step that runs a model: every head's syntactic distances, kept on disk.

Ranking, ensembles of any size, transfer and COO are all computed from these files.
"""

import hashlib
import json
import sys
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from plan import Plan

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.locks import Locked, locked
from zsp_jax.files.writing import whole_file
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.parsing.batching.batcher import Batcher
from zsp_jax.parsing.inputs.loading import Model
from zsp_jax.parsing.inputs.sentences import ChartSentence, chart_lengths, cut_into_pieces
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.preset import Options
from zsp_jax.treebanks.gold import Gold
from zsp_jax.tuning.heads import paper
from zsp_jax.tuning.heads.candidates import candidates

FORMAT_VERSION = 1


class Job(NamedTuple):
    """One pass of a model over one file."""

    model: str
    language: str
    split: str


class HeadResults(NamedTuple):
    """Of one job and score: each head's (layer, head), [heads, gaps] a sentence, and [sentences, heads]."""

    heads: np.ndarray
    distances: list[np.ndarray]
    f1: np.ndarray


def all_jobs(plan: Plan) -> list[Job]:
    return [
        Job(model, language, split)
        for model in plan.models
        for language in plan.languages_of(model)
        for split in ("dev", "test")
    ]


class HeadCache:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self.plan, self.folder = plan, folder
        self._hashes = {key: gold.sha256 for key, gold in plan.gold.items()}

    def path(self, job: Job, score: str) -> Path:
        """The name holds a hash of all that decides the contents, so a stale file is never read."""
        plan = self.plan
        key = [FORMAT_VERSION, self._hashes[job.language, job.split], plan.pooling, plan.renormalise]
        key += map(plan.fingerprint, (plan.models[job.model].name, plan.scores.get(score, score)))
        digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]
        return self.folder / f"{job.language}.{job.split}.{score}.{digest}.npz"

    def missing(self, job: Job) -> list[str]:
        return [score for score in self.plan.used_scores if not self.path(job, score).exists()]

    def read(self, job: Job, score: str) -> HeadResults:
        try:
            with np.load(self.path(job, score)) as stored:
                distances = np.split(stored["distances"], np.cumsum(stored["gaps"])[:-1], axis=1)
                return HeadResults(stored["heads"], distances, stored["f1"])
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
        passes: dict[tuple[str, ...], _Pass] = {}
        for job in jobs:
            if time.monotonic() > deadline or not self.missing(job):
                continue
            try:
                with locked(self.path(job, self.plan.used_scores[0]).with_suffix(".lock")):
                    if scores := tuple(self.missing(job)):
                        started = time.monotonic()
                        source = source or self._source(job.model)
                        passes[scores] = passes.get(scores) or _Pass(self.plan, source, scores)
                        for score, results in (
                            passes[scores].run(self.plan.gold[job.language, job.split]).items()
                        ):
                            _write(self.path(job, score), results)
                        print(f"{' '.join(job)}: {time.monotonic() - started:.0f} s", file=sys.stderr)
            except Locked:
                continue

    def _source(self, model: str) -> Model:
        name = self.plan.models[model].name
        return self.plan.function(name)() if ".py:" in name else load_model(name)


class _Pass:
    """Reads all the scores from one encoder pass. It is kept between files, with its compiled programs."""

    def __init__(self, plan: Plan, source: Model, scores: Sequence[str]) -> None:
        own = {name: plan.function(reference) for name, reference in plan.scores.items()}
        options = Options(pooling=plan.pooling, renormalise=plan.renormalise)
        self.scores = scores
        self.batcher = Batcher([source], Ensemble.of(candidates([source], scores), own), options, "float32")

    def run(self, gold: Gold) -> dict[str, HeadResults]:
        distances = self._distances(
            [ChartSentence(sentence.words, sentence.in_chart) for sentence in gold.sentences]
        )
        f1 = paper.member_f1(distances, [sentence.tree for sentence in gold.sentences], Options())
        count = len(self.batcher.ensemble.members) // len(self.scores)
        heads = np.array([(member.layer, member.head) for member in self.batcher.ensemble.members[:count]])
        rows = {score: slice(index * count, (index + 1) * count) for index, score in enumerate(self.scores)}
        return {
            score: HeadResults(heads, [d[own] for d in distances], f1[:, own]) for score, own in rows.items()
        }

    def _distances(self, sentences: list[ChartSentence]) -> list[np.ndarray]:
        """A sentence that is too long for the model is read in pieces, and split between them first."""
        whole = self.batcher.builder.tokenize(sentences).fits.tolist()
        if not all(whole):
            warnings.warn(f"reading {whole.count(False)} long sentences in pieces", ZspWarning, stacklevel=2)
        pieces = []
        for index, sentence in enumerate(sentences):
            parts = [(0, sentence)]
            if not whole[index]:
                parts, _ = cut_into_pieces(sentence, self.batcher.builder.fits)
            pieces += [(index, *part) for part in parts]
        members = len(self.batcher.ensemble.members)
        found = [np.full((members, length - 1), np.inf, np.float32) for length in chart_lengths(sentences)]
        distances = paper.read_distances(self.batcher, [piece for _, _, piece in pieces])
        for (index, start, _), part in zip(pieces, distances, strict=True):
            found[index][:, start : start + part.shape[1]] = part
        return [np.where(np.isinf(d), d.max(where=np.isfinite(d), initial=0) + 1, d) for d in found]


def _write(path: Path, results: HeadResults) -> None:
    gaps = [sentence.shape[1] for sentence in results.distances]
    with whole_file(path) as draft, open(draft, "wb") as stream:
        np.savez(
            stream, heads=results.heads, distances=np.hstack(results.distances), gaps=gaps, f1=results.f1
        )
