"""The tree type. It is flat, a list of spans, so no depth of nesting needs recursion."""

import operator
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate, compress, repeat
from typing import TYPE_CHECKING, Any

from zsp_jax.errors import ZspError
from zsp_jax.trees.labels import UNLABELLED, check_label, is_kind_of
from zsp_jax.trees.labels import category as category
from zsp_jax.trees.labels import function_tags as function_tags
from zsp_jax.trees.phrases import Phrase, nth_phrase, phrase_at

if TYPE_CHECKING:
    from zsp_jax.trees.forest import Forest
    from zsp_jax.trees.patterns.pattern import Match

Span = tuple[int, int]

_SPACE = re.compile(r"\s")


@dataclass(frozen=True)
class Tree:
    """A constituency tree: words, and the spans over them that are phrases. It prints as brackets.

    Attributes:
        words: The sentence's words.
        spans: Each phrase's (start, end), with the end excluded, parents before children. A unary chain
            repeats a span.
        labels: Each span's label. This and the next two may be empty.
        tags: Each word's part-of-speech tag.
        confidence: Each span's confidence, from 0 to 1.
        status: "ok", or what happened in parsing.
        offsets: Each word's (start, end) characters in the input, if those are known.
        probability: The tree's probability, if the parser was asked for its n best.
        alternatives: The runners-up, in the best of those trees.
        known_labels: All the labels that its parser could have given, with function tags as "-SBJ".
        id: The sentence's number, or the id of its row.
        source: The file that it came from.
        document: The document within that file.
        fields: The columns that were kept from its row.
        wrappers: The labels, such as TOP, that its file had around the sentence. Only patterns see them.
    """

    words: tuple[str, ...]
    spans: tuple[Span, ...]
    labels: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    confidence: tuple[float, ...] = field(default=(), compare=False)
    status: str = field(default="ok", compare=False)
    offsets: tuple[Span, ...] = field(default=(), compare=False, repr=False)
    probability: float | None = field(default=None, compare=False, repr=False)
    alternatives: tuple["Tree", ...] = field(default=(), compare=False, repr=False)
    known_labels: tuple[str, ...] = field(default=(), compare=False, repr=False)
    id: int | str | None = field(default=None, compare=False, repr=False)
    source: str = field(default="", compare=False, repr=False)
    document: int | str | None = field(default=None, compare=False, repr=False)
    fields: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    wrappers: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def from_spans(cls, words: Sequence[str], spans: Iterable[Sequence[int]]) -> "Tree":
        """Build an unlabelled tree.

        Args:
            words: The sentence's words.
            spans: Each phrase's (start, end), in any order. They must not cross. The whole sentence is added.

        Returns:
            The tree.
        """
        if isinstance(words, str | bytes | Mapping) or not all(isinstance(word, str) for word in words):
            raise ZspError(f"words must be a list of strings, such as split_words gives, not {words!r:.60}")
        ordered = sorted({(0, len(words)), *map(_as_span, spans)}, key=lambda span: (span[0], -span[1]))
        enclosing = [(0, len(words))]
        for span in ordered if words else ():
            if not 0 <= span[0] < span[1] <= len(words):
                raise ZspError(f"{span} is not a span of {len(words)} words")
            while enclosing[-1][1] <= span[0]:
                enclosing.pop()
            if span[1] > enclosing[-1][1]:
                raise ZspError(f"the spans {enclosing[-1]} and {span} cross")
            enclosing.append(span)
        return cls(tuple(words), tuple(ordered))

    def phrases(self, *labels: str) -> list[Phrase]:
        """List the phrases with one of `labels`, or all of them, parents first. NP also finds NP-SBJ."""
        for wanted in labels:
            check_label(wanted, self.labels, self.known_labels)
        return [
            nth_phrase(self, index)
            for index in range(len(self.spans))
            if not labels or any(is_kind_of(self.labels[index], wanted) for wanted in labels)
        ]

    @property
    def root(self) -> Phrase:
        """The whole sentence, from which the tree can be walked."""
        return phrase_at(self, 0)

    def text(self, start: int = 0, end: int | None = None) -> str:
        """Join the words from `start` up to `end`, with one space wherever the input had a gap."""
        end = len(self.words) if end is None else end
        if not self.offsets or start >= end:
            return " ".join(self.words[start:end])
        parts = [self.words[start]]
        for place in range(start + 1, end):
            touches = self.offsets[place - 1][1] == self.offsets[place][0]
            parts.append(self.words[place] if touches else f" {self.words[place]}")
        return "".join(parts)

    def restricted_to(self, keep: Sequence[bool]) -> "Tree":
        """Copy the tree with only the words for which `keep` is true. Emptied phrases are dropped."""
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
            tuple(compress(self.offsets, keep)),
        )

    def __str__(self) -> str:
        """Penn-style brackets on one line. Every word has a preterminal, so any reader finds the leaves."""
        if not self.words:
            return ""
        return " ".join(self._bracketed_words())

    def indented(self) -> str:
        """Write the tree as brackets with a phrase a line, for reading and for correcting by hand."""
        opening_at = Counter(start for start, _ in self.spans)
        closing_at = Counter(end for _, end in self.spans)
        lines: list[str] = []
        depth = 0
        for place, text in enumerate(self._bracketed_words()):
            *openings, leaf = text.split(" ", opening_at[place])
            for opening in openings:
                lines.append("  " * depth + opening)
                depth += 1
            if lines and (openings or not closing_at[place]):
                lines[-1] += f" {leaf}"
            else:
                lines.append("  " * depth + leaf)
            depth -= closing_at[place + 1]
        return "\n".join(lines)

    def _bracketed_words(self) -> list[str]:
        """Each word under its tag, with the brackets that open before it and close after it."""
        tags = map(escape, self.tags) if self.tags else repeat(UNLABELLED)
        texts = [f"({tag} {escape(word)})" for word, tag in zip(self.words, tags, strict=False)]
        labels = map(escape, reversed(self.labels)) if self.labels else repeat(UNLABELLED)
        for (start, end), label in zip(reversed(self.spans), labels, strict=False):
            texts[start] = f"({label} {texts[start]}"
            texts[end - 1] += ")"
        return texts

    # The modules behind these methods import this one, so they are imported on use.

    def search(self, pattern: str) -> list["Match"]:
        """List the matches of `pattern`, which is in Tregex's language or is a name such as "passive"."""
        from zsp_jax.trees.patterns.pattern import Pattern

        return Pattern(pattern).search(self)

    @cached_property
    def forest(self) -> "Forest":
        """The nodes as arrays, for walking and searching."""
        from zsp_jax.trees.forest import Forest

        return Forest.from_trees([self])

    def to_text(self, width: int = 160) -> str:
        """Draw the tree for a terminal. A tree wider than `width` columns becomes an outline."""
        from zsp_jax.trees.drawing.terminal import draw_text

        return draw_text(self, width)

    def to_svg(self) -> str:
        """Draw the tree as an SVG image, and return its source."""
        from zsp_jax.trees.drawing.svg import draw_svg

        return draw_svg(self)

    def to_latex(self) -> str:
        """Write the tree as an environment of LaTeX's forest package."""
        from zsp_jax.trees.drawing.latex import draw_latex

        return draw_latex(self)

    def to_nltk(self) -> Any:
        """Convert to an `nltk.Tree`, whose leaves are the words, unescaped, each under a preterminal."""
        from zsp_jax.trees.nltk_trees import to_nltk

        return to_nltk(self)

    @staticmethod
    def from_nltk(tree: Any) -> "Tree":
        """Convert `tree`, an `nltk.Tree`. Its preterminals become tags."""
        from zsp_jax.trees.nltk_trees import from_nltk

        return from_nltk(tree)

    def _repr_svg_(self) -> str:
        """Notebooks call this to draw the tree."""
        from zsp_jax.trees.drawing.layout import abridge

        return abridge(self).to_svg()


def cross(first: Span, second: Span) -> bool:
    """Say whether two spans overlap without either holding the other."""
    return first[0] < second[0] < first[1] < second[1] or second[0] < first[0] < second[1] < first[1]


def _as_span(pair: Sequence[int]) -> Span:
    """JSON gives spans as lists, and NumPy as arrays."""
    try:
        start, end = map(operator.index, pair)
    except (TypeError, ValueError):
        raise ZspError(f"a span must be two whole numbers, start and end, not {pair!r:.60}") from None
    return start, end


@lru_cache(maxsize=2**16)
def escape(word: str) -> str:
    """Escape a word so that it is one leaf in the bracket format."""
    if word.isalnum():
        return word
    leaf = _SPACE.sub("_", word.replace("(", "-LRB-").replace(")", "-RRB-"))
    # NLTK would take a backslash and the closing bracket after it for an escaped bracket.
    return leaf + " " if leaf.endswith("\\") else leaf
