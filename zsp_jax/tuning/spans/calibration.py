"""Calibrate a span parser's confidence by one temperature, chosen on dev trees (Guo et al. 2017)."""

from collections.abc import Callable, Sequence

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from zsp_jax.parsing.span_parser.storing import StoredParser
from zsp_jax.trees.tree import Tree, category
from zsp_jax.tuning.spans.examples import Example
from zsp_jax.tuning.spans.scores import dev_scores

TEMPERATURES = (1.0, 1.2, 1.45, 1.75, 2.1)
_MOST_SENTENCES = 500
_F1_NOISE = 0.2  # in points: what a few brackets near the threshold move it by
# The layers whose weights the span scores and the labels' logits are proportional to.
_SCALED = (
    "phrases/gain",
    "phrases/left_width",
    "phrases/right_width",
    "phrases/attention_weight",
    "labels/output",
)


def calibrated(
    parser: StoredParser,
    dev: Sequence[Example],
    parse: Callable[[StoredParser, Sequence[Example]], list[Tree]],
) -> tuple[StoredParser, float]:
    """Raise the temperature while that brings the brackets' mean confidence nearer to their precision.

    A temperature also changes which brackets pass the threshold, so one that costs F1 is not taken.
    Returns the parser, with the temperature folded into its weights, and the temperature.
    """
    sample = dev[:: 1 + (len(dev) - 1) // _MOST_SENTENCES]
    best, *higher = TEMPERATURES
    trees = parse(parser, sample)
    least_gap = abs(_overconfidence(trees, sample))
    lowest_f1 = dev_scores(trees, sample)["f1"] - _F1_NOISE
    for temperature in higher:
        trees = parse(with_temperature(parser, temperature), sample)
        gap = abs(_overconfidence(trees, sample))
        if gap >= least_gap or dev_scores(trees, sample)["f1"] < lowest_f1:
            break
        best, least_gap = temperature, gap
    return with_temperature(parser, best), best


def with_temperature(parser: StoredParser, temperature: float) -> StoredParser:
    """Divide the parser's span scores and label logits by `temperature`."""
    params = flatten_dict(parser.params, sep="/")
    scaled = {path: weight / temperature for path, weight in params.items() if path.startswith(_SCALED)}
    return parser._replace(params=unflatten_dict(params | scaled, sep="/"))


def _overconfidence(predicted: Sequence[Tree], examples: Sequence[Example]) -> float:
    gaps = []
    for ours, example in zip(predicted, examples, strict=True):
        gold = set(_brackets(example.tree, labelled=bool(ours.labels)))
        for bracket, confidence in zip(_brackets(ours, bool(ours.labels)), ours.confidence, strict=True):
            if bracket[0] != (0, len(ours.words)):
                gaps.append(confidence - (bracket in gold))
    return float(np.mean(gaps or [0.0]))


def _brackets(tree: Tree, labelled: bool) -> list[tuple[tuple[int, int], str]]:
    labels = map(category, tree.labels) if labelled and tree.labels else [""] * len(tree.spans)
    return list(zip(tree.spans, labels, strict=True))
