"""Presets, sentences and trees that the parsing tests share, so that they share compiled programs."""

import numpy as np

from zsp_jax import Preset
from zsp_jax.parsing.preset import Member

HEADS = [(1, 2), (2, 0), (2, 4), (3, 1), (3, 3)]
VOCABULARY = ["The", "old", "ferry", "leaves", "before", "dawn", "cats", "sea", "dog", "up"]


def random_sentences(count, longest, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.choice(VOCABULARY, rng.integers(3, longest + 1)).tolist() for _ in range(count)]


def make_preset(model, method="paper", score="pair-hellinger", heads=HEADS, **fields):
    return Preset(method, (str(model),), tuple(Member(0, *head, score) for head in heads), **fields)


def write_gold(path, sentences):
    """Flat trees with a comma, a phrase of the first two words, and one of the rest."""
    with open(path, "w") as stream:
        for first, second, *rest in sentences:
            leaves = " ".join(f"(NN {word})" for word in rest)
            print(f"(S (NP (NN {first}) (NN {second})) (, ,) (VP {leaves}) (. .))", file=stream)
    return path
