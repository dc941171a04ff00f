"""The parts of a label, and which labels a request for one means."""

import re
from collections.abc import Sequence

from zsp_jax.errors import ZspError

UNLABELLED = "X"
ROOT = "ROOT"
WRAPPERS = frozenset({"", "TOP", ROOT, "VROOT", "S1"})  # around a whole sentence, they say nothing of it

_CATEGORY = re.compile(r"-[A-Z]+-|.[^-=]*|")


def category(label: str) -> str:
    """Cut the function tags and indices off a label: NP for NP-SBJ-1, but -LRB- stays whole."""
    return _CATEGORY.match(label)[0]  # type: ignore[index]


def function_tags(label: str) -> tuple[str, ...]:
    """List a label's function tags, without its indices: SBJ and TPC for NP-SBJ-TPC-1."""
    parts = re.split("[-=]", label[len(category(label)) :])
    return tuple(part for part in parts if part and not part.isdigit())


def is_kind_of(label: str, wanted: str) -> bool:
    """Say whether a label is the wanted one, perhaps with more function tags or an index."""
    kind = category(label)
    if wanted in (label, kind):
        return True
    tags = set(function_tags(wanted))
    return kind == category(wanted) and bool(tags) and tags.issubset(function_tags(label))


def check_label(wanted: str, labels: Sequence[str], known_labels: Sequence[str]) -> None:
    """Refuse a label that would find nothing in any tree like the one that has `labels`.

    `known_labels` are all that its parser can give, if those are known.
    """
    if not labels:
        raise ZspError("this tree has no labels; parse with a labelled preset, such as multi-parser")
    if wanted in labels:
        return
    if not isinstance(wanted, str) or re.search(r"[,\s]", wanted):
        raise ZspError(f'{wanted!r} is not one label; give each on its own, as in phrases("NP", "PP")')
    kind = category(wanted)
    present = set(map(category, labels))
    if known_labels:
        known = present.union(known_labels)
        parts = {kind, *(f"-{tag}" for tag in function_tags(wanted))}
        if wanted not in known and not parts <= known:
            raise ZspError(f"the parser has no label {wanted}, only {', '.join(known_labels)}")
    elif kind not in present:
        in_capitals = kind.islower() and all(label.isupper() for label in present)
        respelt = [label for label in present if label.casefold() == kind.casefold()]
        if respelt or in_capitals:
            spelling = respelt[0] if respelt else wanted.upper()
            raise ZspError(f"these trees have no label {wanted}; did you mean {spelling}?")
