"""Label raw text with teachers' trees and span probabilities. The labels are kept, so that a run resumes."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.writing import write_whole
from zsp_jax.parsing.batching.batcher import SentenceFunction, map_arrays
from zsp_jax.parsing.charts.tree_distribution import marginals
from zsp_jax.parsing.ensembles import log_odds_of_shares
from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.preset import Preset
from zsp_jax.progress import track
from zsp_jax.trees.punctuation import without_twins
from zsp_jax.trees.tree import Span, Tree
from zsp_jax.tuning.spans.config import TrainConfig
from zsp_jax.tuning.spans.examples import Example

_SENTENCES_A_FILE = 2048
_LEAST_PROBABILITY = 0.01  # spans below it are taken to be no phrases, which keeps the files small


class _Lesson(NamedTuple):
    """What one teacher makes of one sentence."""

    tree: Tree
    probabilities: dict[Span, float]


class Teachers:
    """Presets whose span probabilities, or trees, are averaged. Labels and tags come from the first."""

    def __init__(self, presets: Sequence[Preset], config: TrainConfig) -> None:
        if len({bool(preset.labels) for preset in presets}) > 1:
            raise ZspError("the teachers must be all labelled, or all unlabelled")
        self.presets, self._config = presets, config

    def label(self, examples: Sequence[Example], folder: Path, may_write: bool) -> list[Example]:
        """Give the examples the teachers' trees, reading from `folder` those that were made before.

        An example that a teacher cannot read whole is left out.
        """
        by_teacher = [self._lessons(preset, examples, folder, may_write) for preset in self.presets]
        taught = []
        for example, *lessons in zip(examples, *by_teacher, strict=True):
            if all(lessons):
                taught.append(self._example(example, lessons))
        return taught

    def _lessons(
        self, teacher: Preset, examples: Sequence[Example], folder: Path, may_write: bool
    ) -> list[_Lesson | None]:
        load = cache(partial(self._load, teacher))  # not at all, if every file is there
        lessons = []
        starts = range(0, len(examples), _SENTENCES_A_FILE)
        for first in track(starts, "the teacher parses", len(starts)):
            part = examples[first : first + _SENTENCES_A_FILE]
            path = folder / f"{self._digest(teacher, part)}.jsonl"
            if path.exists():
                lessons += _read_lessons(part, path.read_bytes().splitlines(), path)
                continue
            lines = list(map(json.dumps, _parse(load(), part)))
            if may_write:
                with write_whole(path) as stream:
                    stream.writelines(f"{line}\n" for line in lines)
            lessons += _read_lessons(part, lines, path)
        return lessons

    def _digest(self, teacher: Preset, examples: Sequence[Example]) -> str:
        content = [teacher.digest, self._config.dtype, [example.words for example in examples]]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]

    def _load(self, teacher: Preset) -> Parser:
        # Unlabelled trees have no punctuation, but a teacher that reads it makes better ones.
        return Parser.load(
            teacher,
            dtype=self._config.dtype,
            punctuation=None if teacher.labels else "context",
            function_tags=teacher.has_function_tags,
        )

    def _example(self, example: Example, lessons: Sequence[_Lesson]) -> Example:
        totals: Counter[Span] = Counter()
        for lesson in lessons:
            from_tree = self._config.targets == "trees"
            totals.update(set(lesson.tree.spans) if from_tree else lesson.probabilities)
        means = [(start, end, total / len(lessons)) for (start, end), total in totals.items()]
        return example._replace(
            tree=lessons[0].tree,
            scheme=self.presets[0].settings.get("scheme", example.scheme),
            has_functions=self.presets[0].has_function_tags,
            probabilities=np.array(means, np.float32),
        )


def _parse(teacher: Parser, examples: Sequence[Example]) -> Iterator[dict[str, Any] | None]:
    """A record for each example, or None if the teacher cannot read it whole."""
    sentences = [example.words for example in examples]
    fits = teacher.fits(sentences)
    parses = list(teacher.parse_with_charts(list(compress(sentences, fits))))
    charts = [confidence for _, confidence in parses]
    if teacher.preset.method in ("paper", "vote"):
        charts = _vote_marginals(charts)
    records = (_record(tree, chart) for (tree, _), chart in zip(parses, charts, strict=True))
    for is_whole in fits:
        yield next(records) if is_whole else None


def _vote_marginals(confidences: Sequence[np.ndarray]) -> list[np.ndarray]:
    """A vote's confidence is no probability. Each span gets that of being in a tree, as `n_best` has them."""
    lengths = [len(chart) - 1 for chart in confidences]
    stacked = [chart[None] for chart in confidences]
    padded = map_arrays(SentenceFunction(_marginals, 1), lengths, stacked) if lengths else []
    return [chart[: length + 1, : length + 1] for chart, length in zip(padded, lengths, strict=True)]


def _marginals(_: None, length: Array, confidence: Float[Array, "1 fenceposts fenceposts"]) -> Array:
    return marginals(log_odds_of_shares(confidence[0]), length)


def _record(tree: Tree, probabilities: np.ndarray) -> dict[str, Any]:
    tree = without_twins(tree) if tree.labels else tree
    likely = []
    for start, end in np.argwhere(probabilities >= _LEAST_PROBABILITY).tolist():
        likely.append([start, end, min(round(float(probabilities[start, end]), 3), 1.0)])
    return {"spans": tree.spans, "labels": tree.labels, "tags": tree.tags, "probabilities": likely}


def _read_lessons(
    examples: Sequence[Example], lines: Sequence[str | bytes], path: Path
) -> list[_Lesson | None]:
    try:
        records = zip(examples, map(json.loads, lines), strict=True)
        return [_lesson(example, record) if record else None for example, record in records]
    except (ValueError, KeyError, TypeError):
        raise InputError(path, None, "this file of the teacher's trees is damaged; delete it") from None


def _lesson(example: Example, record: dict[str, Any]) -> _Lesson:
    spans = tuple(map(tuple, record["spans"]))
    tree = Tree(example.tree.words, spans, tuple(record["labels"]), tuple(record["tags"]))
    return _Lesson(tree, {(start, end): probability for start, end, probability in record["probabilities"]})
