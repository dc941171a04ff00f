"""Every binary tree, as the independent answer for the dynamic programs."""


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
