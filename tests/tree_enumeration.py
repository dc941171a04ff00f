"""Every binary tree, as the independent answer for the dynamic programs."""

from itertools import compress, product


def every_tree(start, end):
    if end - start == 1:
        return [frozenset()]
    return [
        left | right | {(start, end)}
        for split in range(start + 1, end)
        for left in every_tree(start, split)
        for right in every_tree(split, end)
    ]


def spans_of(tree, *chart):
    pairs = zip(tree.start[:, *chart].tolist(), tree.end[:, *chart].tolist(), strict=True)
    return {(start, end) for start, end in pairs if end}


def every_flat_tree(length):
    """Every set of spans that do not cross: each binary tree, less any of its spans, plus any words."""
    found = set()
    for tree in every_tree(0, length):
        spans = sorted(tree | {(word, word + 1) for word in range(length)})
        for keep in product((False, True), repeat=len(spans)):
            found.add(frozenset(compress(spans, keep)))
    return found
