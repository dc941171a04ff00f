"""Label raw text with teachers' trees and span probabilities. The labels are kept, so that a run resumes."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.writing import write_whole
from zsp_jax.parsing.charts.f1 import span_masks
from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.preset import METHODS, SUPERVISION, Preset
from zsp_jax.progress import track
from zsp_jax.trees.punctuation import without_twins
from zsp_jax.trees.tree import Tree
from zsp_jax.tuning.spans.config import TrainConfig
from zsp_jax.tuning.spans.examples import Example

_SENTENCES_A_FILE = 2048
_LEAST_PROBABILITY = 0.01  # spans below it are taken to be no phrases, which keeps the files small


class Teachers:
    """Presets whose span probabilities are averaged. Labels and tags come from the first.

    A teacher whose confidence is no probability, such as a vote, gives 1 to the spans of its tree.
    """

    def __init__(self, presets: Sequence[Preset], config: TrainConfig) -> None:
        if len({bool(preset.labels) for preset in presets}) > 1:
            raise ZspError("the teachers must be all labelled, or all unlabelled")
        self.presets, self._config = presets, config
        self._parsers: list[Parser] = []

    def label(self, examples: Sequence[Example], folder: Path, may_write: bool) -> list[Example]:
        """Give the examples the teachers' trees, reading from `folder` those that were made before.

        An example that a teacher cannot read whole is left out.
        """
        taught = []
        starts = range(0, len(examples), _SENTENCES_A_FILE)
        for first in track(starts, "the teachers parse", len(starts)):
            part = examples[first : first + _SENTENCES_A_FILE]
            path = folder / f"{self._digest(part)}.jsonl"
            lines = (
                path.read_text("utf-8").splitlines()
                if path.exists()
                else list(map(json.dumps, self._parse(part)))
            )
            if may_write and not path.exists():
                with write_whole(path) as stream:
                    stream.writelines(f"{line}\n" for line in lines)
            try:
                records = zip(part, map(json.loads, lines), strict=True)
                taught += [self._example(example, record) for example, record in records if record]
            except (ValueError, KeyError, TypeError):
                raise InputError(
                    path, None, "this file of the teachers' trees is damaged; delete it"
                ) from None
        self._parsers = []  # the student needs their memory
        return taught

    def _digest(self, examples: Sequence[Example]) -> str:
        teachers = [preset.digest for preset in self.presets]
        content = [
            teachers,
            self._config.targets,
            self._config.dtype,
            [example.words for example in examples],
        ]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]

    def _parse(self, examples: Sequence[Example]) -> Iterator[dict[str, Any] | None]:
        self._parsers = self._parsers or list(map(self._load, self.presets))
        sentences = [example.words for example in examples]
        fits = np.all([parser.fits(sentences) for parser in self._parsers], axis=0)
        parses = [parser.parse_with_charts(list(compress(sentences, fits))) for parser in self._parsers]
        for is_whole in fits:
            if not is_whole:
                yield None
                continue
            found = list(map(next, parses))
            charts = [
                self._targets(preset, *parse) for preset, parse in zip(self.presets, found, strict=True)
            ]
            mean, tree = np.mean(charts, axis=0), found[0][0]
            tree = without_twins(tree) if tree.labels else tree
            likely = [
                [start, end, round(float(mean[start, end]), 3)]
                for start, end in np.argwhere(mean >= _LEAST_PROBABILITY).tolist()
            ]
            yield {"spans": tree.spans, "labels": tree.labels, "tags": tree.tags, "probabilities": likely}

    def _load(self, preset: Preset) -> Parser:
        # The student's chart has no punctuation if its trees are unlabelled, so the teachers' must have none.
        keeps_marks = not preset.labels and preset.options.punctuation == "keep"
        return Parser.load(
            preset,
            dtype=self._config.dtype,
            punctuation="context" if keeps_marks else None,
            function_tags=preset.has_function_tags,
        )

    def _targets(self, preset: Preset, tree: Tree, confidence: np.ndarray) -> np.ndarray:
        if self._config.targets == "probabilities" and METHODS[preset.method] != SUPERVISION[0]:
            return np.minimum(confidence, 1)
        return span_masks([tree.spans], len(tree.words))[0].astype(np.float32)

    def _example(self, example: Example, record: dict[str, Any]) -> Example:
        first = self.presets[0]
        spans = tuple(map(tuple, record["spans"]))
        return example._replace(
            tree=Tree(example.tree.words, spans, tuple(record["labels"]), tuple(record["tags"])),
            scheme=first.settings.get("scheme", example.scheme),
            has_functions=first.has_function_tags,
            probabilities=np.array(record["probabilities"], np.float32),
        )
