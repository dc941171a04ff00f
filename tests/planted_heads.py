"""Random treebanks, and attention in which one head knows their trees."""

import numpy as np

from zsp_jax import Tree, read_gold

PLANTED = (2, 3)


def random_spans(rng, start, end):
    if end - start < 2:
        return set()
    split = rng.integers(start + 1, end)
    return {(start, end)} | random_spans(rng, start, split) | random_spans(rng, split, end)


def write_treebank(path, count, seed):
    rng, trees = np.random.default_rng(seed), []
    for number in range(count):
        length = int(rng.integers(5, 9))
        words = [f"s{seed}n{number}w{index}" for index in range(length)]
        trees.append(Tree.from_spans(words, random_spans(rng, 0, length)))
    path.write_text("".join(f"{tree}\n" for tree in trees))
    return read_gold(path)


def attention_for(tree, rng, planted):
    """Noise in every head but one, where words attend to those that share many phrases with them."""
    length = len(tree.words)
    attention = rng.dirichlet(np.ones(length), (2, 4, length)).astype(np.float32)
    if planted:
        shared = np.zeros((length, length))
        for start, end in tree.spans:
            shared[start:end, start:end] += 1 / (end - start) ** 2
        attention[PLANTED[0] - 1, PLANTED[1] - 1] = shared / shared.sum(1, keepdims=True)
    return attention
