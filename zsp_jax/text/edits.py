"""Change a text, and still say where each of its words stood in the original."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from zsp_jax.trees.tree import Span


class Edit(NamedTuple):
    """The characters from `start` to `end` give way to `text`."""

    start: int
    end: int
    text: str = ""


class EditedText:
    """A text after its edits. An edit that overlaps an earlier one is not made."""

    def __init__(self, original: str, edits: Iterable[Edit]) -> None:
        pieces = []
        self._starts: list[int] = []  # of each piece, in the edited text
        self._origins: list[tuple[Span, bool]] = []  # where each piece came from, and whether it is unchanged
        done = length = 0
        for edit in [*sorted(edits), Edit(len(original), len(original))]:
            if edit.start < done:
                continue
            unchanged = (original[done : edit.start], (done, edit.start), True)
            for piece, origin, is_unchanged in (unchanged, (edit.text, (edit.start, edit.end), False)):
                if piece:
                    pieces.append(piece)
                    self._starts.append(length)
                    self._origins.append((origin, is_unchanged))
                    length += len(piece)
            done = edit.end
        self.text = "".join(pieces)

    def original_spans(self, spans: Iterable[Span], shift: int = 0) -> list[Span]:
        """Find the spans of the original, `shift` characters on, that spans of the edited text came from."""
        return [(shift + self._origin(start)[0], shift + self._origin(end - 1)[1]) for start, end in spans]

    def _origin(self, character: int) -> Span:
        piece = bisect_right(self._starts, character) - 1
        (start, end), is_unchanged = self._origins[piece]
        if not is_unchanged:
            return start, end
        start += character - self._starts[piece]
        return start, start + 1
