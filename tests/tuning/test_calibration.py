"""The choice of a span parser's temperature, with a stand-in whose one gain decides its confidence."""

import numpy as np
import pytest

from zsp_jax.parsing.span_parser.storing import StoredParser
from zsp_jax.trees.tree import Tree
from zsp_jax.tuning.spans.calibration import calibrated
from zsp_jax.tuning.spans.examples import Example

WORDS = ("old", "cats", "sleep")
UNCALIBRATED = StoredParser(None, None, {"phrases": {"gain": np.float32(1)}}, {})


def tree_with(phrase, confidence=()):
    return Tree(WORDS, ((0, 3), phrase), ("S", "NP"), ("JJ", "NNS", "VBP"), confidence)


@pytest.mark.parametrize(("right_down_to", "expected"), [(0.0, 1.45), (0.8, 1.2), (0.9, 1.0)])
def test_the_temperature_brings_confidence_to_precision_unless_that_costs_f1(right_down_to, expected):
    """Seven in ten brackets are right, which a gain of 1 / 1.45 comes nearest to."""
    dev = [Example.of(tree_with((0, 2)))] * 20

    def parse(parser, examples):
        gain = float(parser.params["phrases"]["gain"])
        right = 14 if gain >= right_down_to else 13
        return [tree_with((0, 2) if index < right else (1, 3), (1.0, gain)) for index in range(len(examples))]

    parser, temperature = calibrated(UNCALIBRATED, dev, parse)
    assert temperature == expected
    assert parser.params["phrases"]["gain"] == pytest.approx(1 / expected)
