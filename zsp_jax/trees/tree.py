"""The tree type. It is flat, a list of spans, so no depth of nesting needs recursion."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress
from typing import Any

Span = tuple[int, int]

UNLABELLED = "X"
_SPACE = re.compile(r"\s")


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
        if not self.words:
            return ""
        tags = map(escape, self.tags) if self.tags else (UNLABELLED,) * len(self.words)
        leaves = [f"({tag} {escape(word)})" for word, tag in zip(self.words, tags, strict=True)]
        opening = defaultdict(list)
        for index, (start, _) in enumerate(self.spans):
            opening[start].append(f"({escape(self.labels[index]) if self.labels else UNLABELLED} ")
        for start, brackets in opening.items():
            leaves[start] = "".join(brackets) + leaves[start]
        for end, count in Counter(end for _, end in self.spans).items():
            leaves[end - 1] += ")" * count
        return " ".join(leaves)

    # The modules behind these methods import this one, so they are imported on use.

    def to_text(self, width: int = 160) -> str:
        """A drawing for a terminal. A tree wider than `width` columns becomes an outline."""
        from zsp_jax.trees.drawing.terminal import draw_text

        return draw_text(self, width)

    def to_svg(self) -> str:
        from zsp_jax.trees.drawing.svg import draw_svg

        return draw_svg(self)

    def to_latex(self) -> str:
        """An environment for the forest package."""
        from zsp_jax.trees.drawing.latex import draw_latex

        return draw_latex(self)

    def to_nltk(self) -> Any:
        """An `nltk.Tree` whose leaves are the words, unescaped, each under a preterminal."""
        from zsp_jax.trees.nltk_trees import to_nltk

        return to_nltk(self)

    @staticmethod
    def from_nltk(tree: Any) -> "Tree":
        """The same tree as an `nltk.Tree`, whose preterminals become tags."""
        from zsp_jax.trees.nltk_trees import from_nltk

        return from_nltk(tree)

    def _repr_svg_(self) -> str:
        """Notebooks call this to draw the tree."""
        from zsp_jax.trees.drawing.layout import abridge

        return abridge(self).to_svg()


def escape(word: str) -> str:
    """A word as one bracket-format leaf."""
    if word.isalnum():
        return word
    leaf = _SPACE.sub("_", word.replace("(", "-LRB-").replace(")", "-RRB-"))
    # NLTK would take a backslash and the closing bracket after it for an escaped bracket.
    return leaf + " " if leaf.endswith("\\") else leaf
