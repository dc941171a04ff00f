"""Read an n-best list in brackets, as `zsp parse --n-best` writes it, as one tree for each sentence."""

import re
from collections.abc import Callable, Iterable, Iterator

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line
from zsp_jax.treebanks.annotation import Annotation

Results = Iterator[Annotation | InputError]

_NUMBER = r"(?:[01]|\d\.\d+|[\d.]+e-\d+)"
_PROBABILITY = re.compile(rf"{_NUMBER}\t\(|# probability {_NUMBER}$")


def is_n_best(opening: Iterable[Line]) -> bool:
    """Say whether a file's first tree has a probability, before it or in a comment above it."""
    return any(_PROBABILITY.match(text) for _, text in opening)


def likeliest_trees(lines: Iterable[Line], parse: Callable[[Iterator[Line]], Results]) -> Results:
    """Parse the lines, and leave out the alternatives, which would count their sentence again."""
    less_likely: set[int] = set()

    def watched() -> Iterator[Line]:
        for number, text in lines:
            # Other files number their trees in the same place, and an alternative is never certain.
            if _PROBABILITY.match(text) and not text.startswith("1\t"):
                less_likely.add(number + text.startswith("#"))
            yield number, text

    best = None
    for result in parse(watched()):
        if isinstance(result, Annotation):
            tree, may_be_alternative = result.continuous, result.line in less_likely
            less_likely.discard(result.line)
            # A list's trees are distinct, so the best one again means that the sentence occurs again.
            if may_be_alternative and best is not None and tree.words == best.words and tree != best:
                continue
            best = tree
        yield result
