"""The head report as one HTML page that needs no other file. `heads.html` draws the data given here."""

import base64
import gzip
import json
from importlib.resources import files
from typing import Any

import numpy as np

from zsp_jax.evaluation.head_scores import HeadMeasurements, HeadScores
from zsp_jax.files.outputs import Output
from zsp_jax.trees.drawing.layout import is_right_to_left, printable
from zsp_jax.trees.drawing.report import page_style, summary_list
from zsp_jax.trees.drawing.svg import draw_svg
from zsp_jax.trees.scoring import count_matches, scored_spans
from zsp_jax.trees.tree import Tree


def write_head_page(output: Output, report: HeadMeasurements) -> None:
    """Write the HTML page of a report on attention heads."""
    examples = [_Pictures(sentence.tree) for sentence in report.examples]
    models = []
    for model in report.models:
        untrained = _heads(model.untrained, examples) if model.untrained else None
        models.append(
            {"name": model.name, "trained": _heads(model.trained, examples), "untrained": untrained}
        )
    data = {
        "scores": report.scores,
        "baselines": report.baselines,
        "models": models,
        "examples": [example.to_dict() for example in examples],
    }
    summary = {"Sentences": str(report.sentences), "Punctuation": report.gold.punctuation}
    summary |= {name.capitalize(): f"{f1:.1f}" for name, f1 in report.baselines.items()}

    page = files(__package__).joinpath("heads.html").read_text(encoding="utf-8")
    page = page.replace("<!-- style -->", page_style()).replace("<!-- summary -->", summary_list(summary))
    with output.open() as stream:
        # Without "<", no word can end the script element.
        stream.write(
            page.replace("<!-- data -->", json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))
        )


class _Pictures:
    """One sentence's trees. Many heads make the same one, which is drawn once."""

    def __init__(self, gold: Tree) -> None:
        self._gold, self._wanted = gold, scored_spans(gold)
        self._numbers: dict[bytes, int] = {}
        self._drawings: list[str] = []
        self._f1: list[float] = []

    def number_of(self, spans: np.ndarray) -> int:
        if spans.tobytes() not in self._numbers:
            self._numbers[spans.tobytes()] = len(self._drawings)
            tree = Tree.from_spans(self._gold.words, map(tuple, spans.tolist()))
            found = scored_spans(tree)
            self._drawings.append(
                draw_svg(tree, {span: "matched" if span in self._wanted else "extra" for span in found})
            )
            self._f1.append(round(count_matches(found, self._wanted).f1, 1))
        return self._numbers[spans.tobytes()]

    def to_dict(self) -> dict[str, Any]:
        words = self._gold.words
        return {
            "words": list(map(printable, words)),
            "direction": "rtl" if is_right_to_left(words) else "ltr",
            "gold": draw_svg(Tree.from_spans(words, self._wanted)),
            "f1": self._f1,
            # A thousand drawings of the same words shrink to a twentieth.
            "drawings": _base64(gzip.compress(json.dumps(self._drawings).encode(), mtime=0)),
        }


def _heads(heads: HeadScores, pictures: list[_Pictures]) -> dict[str, Any]:
    examples = []
    for (attention, trees), own in zip(heads.examples, pictures, strict=True):
        # A byte for each weight's square root, which keeps small weights apart.
        roots = np.rint(255 * np.sqrt(attention.clip(0, 1))).astype(np.uint8)
        numbers = [own.number_of(spans) for spans in trees.reshape(-1, *trees.shape[-2:])]
        examples.append({"attention": _base64(roots.tobytes()), "trees": numbers})
    return {"f1": heads.f1.round(1).tolist(), "examples": examples}


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
