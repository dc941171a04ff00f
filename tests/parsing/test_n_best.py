"""Lists of the likeliest trees, against enumeration."""

import json
from itertools import product

import jax
import numpy as np
import pytest
from parsing_samples import make_preset
from scipy.special import log_softmax, softmax
from tree_enumeration import every_flat_tree, every_tree

from zsp_jax import Parser, ZspError
from zsp_jax.cli.main import main

WORDS = ["The", "old", "ferry", "leaves", "dawn"]


@pytest.fixture(scope="module")
def labelled(tiny_probe):
    return Parser.load(tiny_probe, n_best=5)


def ranked(tree):
    return [tree, *tree.alternatives]


def test_binary_trees_match_enumeration(tiny_bert):
    preset = make_preset(tiny_bert, "fit", weights=(3.0, -1.0, 5.0, 2.0, 4.0), bias=6.0)
    parser = Parser.load(preset, n_best=4)
    log_odds = np.asarray(jax.jit(parser.apply)(parser.params, parser.encode([WORDS])).span_scores[0])
    trees = every_tree(0, len(WORDS))
    probabilities = softmax([sum(log_odds[span] for span in tree) for tree in trees])
    best = np.argsort(-probabilities)[:4]

    found = ranked(parser.parse(WORDS))
    assert [set(tree.spans) for tree in found] == [trees[index] for index in best]
    assert [tree.probability for tree in found] == pytest.approx(probabilities[best], abs=1e-4)
    assert [len(ranked(parser.parse(WORDS[:length]))) for length in (1, 2, 3)] == [1, 1, 2]


def test_labelled_trees_match_enumeration(labelled):
    words = ["Anna", "sees", "Ben"]
    outputs = jax.jit(labelled.apply)(labelled.params, labelled.encode([words]))
    log_odds, by_label = np.asarray(outputs.span_scores[0]), log_softmax(outputs.label_scores[0], -1)
    bracketings = [sorted(tree) for tree in every_flat_tree(3) if (0, 3) in tree]
    chances = softmax([sum(log_odds[span] for span in spans) for spans in bracketings])
    trees = {}
    for spans, chance in zip(bracketings, chances, strict=True):
        for labels in product(*(np.argsort(-by_label[span])[:5] for span in spans)):
            chosen = list(zip(spans, labels, strict=True))
            brackets = frozenset((span, name) for span, label in chosen for name in labelled.labels[label])
            trees[brackets] = chance * np.exp(sum(by_label[span][label] for span, label in chosen))
    best = sorted(trees, key=trees.get, reverse=True)[:5]

    found = ranked(labelled.parse(words))
    assert [set(zip(tree.spans, tree.labels, strict=True)) for tree in found] == best
    assert [tree.probability for tree in found] == pytest.approx([trees[tree] for tree in best], abs=1e-4)


def test_the_command_writes_distinct_trees(labelled, tiny_probe, capsys):
    assert (
        main(
            ["parse", "--text", "Anna sees Ben", "--preset", tiny_probe, "--n-best", "5", "--format", "jsonl"]
        )
        == 0
    )
    record = json.loads(capsys.readouterr().out)
    trees = [record, *record["alternatives"]]
    probabilities = [tree["probability"] for tree in trees]
    assert len({tree["tree"] for tree in trees}) == 5
    assert probabilities == sorted(probabilities, reverse=True) and sum(probabilities) <= 1.0001


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("paper", {"n_best": 2}, "no single chart"),
        ("vote", {"n_best": 1000}, "from 1 to"),
        ("vote", {"n_best": 2, "min_confidence": 0.5}, "neither"),
    ],
)
def test_what_cannot_work_is_refused(tiny_bert, method, settings, message):
    with pytest.raises(ZspError, match=message):
        Parser.load(make_preset(tiny_bert, method), **settings)
