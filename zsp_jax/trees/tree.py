"""The tree type. It is flat, a list of spans, so no depth of nesting needs recursion."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress

Span = tuple[int, int]

UNLABELLED = "X"


@dataclass(frozen=True)
class Tree:
    """Words, and the half-open spans over them that are phrases, parents before children.

    `labels` and `confidence` run parallel to `spans`, and `tags` to `words`; each may be empty.
    In a gold tree a unary chain repeats a span. `status` is "ok", or what happened in parsing.
    """

    words: tuple[str, ...]
    spans: tuple[Span, ...]
    labels: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    confidence: tuple[float, ...] = field(default=(), compare=False)
    status: str = field(default="ok", compare=False)

    @classmethod
    def from_spans(cls, words: Sequence[str], spans: Iterable[Span]) -> "Tree":
        """An unlabelled tree from spans in any order. The whole sentence is always one of them."""
        ordered = sorted({(0, len(words)), *spans}, key=lambda span: (span[0], -span[1]))
        return cls(tuple(words), tuple(ordered))

    def restricted_to(self, keep: Sequence[bool]) -> "Tree":
        """The tree over the kept words, without the phrases that this leaves empty."""
        before = [0, *accumulate(map(int, keep))]
        spans = [(before[start], before[end]) for start, end in self.spans]
        filled = [start < end for start, end in spans]
        return Tree(
            tuple(compress(self.words, keep)),
            tuple(compress(spans, filled)),
            tuple(compress(self.labels, filled)),
            tuple(compress(self.tags, keep)),
            tuple(compress(self.confidence, filled)),
            self.status,
        )

    def __str__(self) -> str:
        """Penn-style brackets on one line. Every word has a preterminal, so any reader finds the leaves."""
        opening = defaultdict(list)
        for index, (start, _) in enumerate(self.spans):
            opening[start].append(f"({escape(self.labels[index]) if self.labels else UNLABELLED} ")
        closing = Counter(end for _, end in self.spans)
        tags = self.tags or (UNLABELLED,) * len(self.words)
        return " ".join(
            f"{''.join(opening[index])}({escape(tag)} {escape(word)}){')' * closing[index + 1]}"
            for index, (word, tag) in enumerate(zip(self.words, tags, strict=True))
        )


def escape(word: str) -> str:
    """A word as one bracket-format leaf."""
    return re.sub(r"\s", "_", word.replace("(", "-LRB-").replace(")", "-RRB-"))
