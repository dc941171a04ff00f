"""Cut a sentence that is too long for a model into pieces that it can read."""

from collections.abc import Callable, Sequence
from itertools import accumulate

from zsp_jax.parsing.marked import Marked
from zsp_jax.trees.punctuation import is_punctuation
from zsp_jax.trees.tree import Span


def cut_into_pieces(
    sentence: Marked, fits: Callable[[Sequence[str]], bool]
) -> tuple[list[tuple[int, Marked]], list[Span]]:
    """The pieces, each with its first chart word's index, and the spans over chart words that join them.

    A part that does not fit is halved, after punctuation if there is some near the middle.
    """
    words, in_chart = sentence.words, sentence.in_chart
    before = [0, *accumulate(map(int, in_chart))]
    pieces, joins = [], []
    waiting = [(0, len(words))]
    while waiting:
        start, end = waiting.pop()
        if before[end] - before[start] < 2:
            continue
        joins.append((before[start], before[end]))
        if fits(words[start:end]):
            pieces.append((before[start], Marked(words[start:end], in_chart[start:end])))
            continue
        middle, reach = (start + end) // 2, (end - start) // 4
        cut = min(
            range(middle - reach, middle + reach + 1),
            key=lambda cut: (not is_punctuation(words[cut - 1]), abs(cut - middle)),
        )
        waiting += [(start, cut), (cut, end)]
    return pieces, joins
