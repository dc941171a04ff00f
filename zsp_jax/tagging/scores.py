"""Tagging scores: accuracy, and entity F1 by the rule of the CoNLL evaluation script."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from zsp_jax.errors import ZspError

Labels = Sequence[Sequence[str]]

_ENTITY_LABEL = re.compile(r"O|[BIESLU]-.+")
_BILOU_TO_IOBES = {"L": "E", "U": "S"}


class TagCounts(NamedTuple):
    """Scores are in percent."""

    correct: int
    predicted: int
    gold: int

    @property
    def precision(self) -> float:
        """The percentage of the predictions that are correct."""
        return 100 * self.correct / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        """The percentage of the gold items that were found."""
        return 100 * self.correct / max(self.gold, 1)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall, in percent."""
        return 200 * self.correct / max(self.predicted + self.gold, 1)


class Scores(NamedTuple):
    """A tagger's counts, in all and by class.

    For words, which each have one gold and one predicted tag, `total.f1` is the accuracy.
    """

    total: TagCounts
    by_class: dict[str, TagCounts]


def word_scores(gold: Labels, predicted: Labels) -> Scores:
    """Score predicted tags against gold ones, word by word."""
    _check_aligned(gold, predicted)
    return _compare(set(_tagged_places(gold)), set(_tagged_places(predicted)))


def entity_scores(gold: Labels, predicted: Labels, strict: bool = False) -> Scores:
    """Score predicted entities against gold ones. One is right if its class and both its ends are.

    The CoNLL script lets `I-X` open an entity. With `strict`, only well-formed IOB2 counts, or
    well-formed IOBES if the gold labels mark ends.
    """
    _check_aligned(gold, predicted)
    marks_ends = any(label[0] in "ESLU" for label in chain.from_iterable(gold))

    def entities(sentences: Labels) -> Iterator[tuple[str, int, int, int]]:
        for number, labels in enumerate(sentences):
            for name, start, prefixes in _chunks(labels):
                if not strict or re.fullmatch("S|BI*E" if marks_ends else "BI*", prefixes):
                    yield name, number, start, len(prefixes)

    return _compare(set(entities(gold)), set(entities(predicted)))


def is_entity_label(label: str) -> bool:
    """Say whether a label is written in an entity scheme, as B-PER is."""
    return _ENTITY_LABEL.fullmatch(label) is not None


def _tagged_places(sentences: Labels) -> Iterator[tuple[str, int, int]]:
    for number, tags in enumerate(sentences):
        for at, tag in enumerate(tags):
            yield tag, number, at


def _chunks(labels: Sequence[str]) -> Iterator[tuple[str, int, str]]:
    """(class, first word, the prefixes of its labels). `B-LOC-DERIV` is of class `LOC-DERIV`."""
    name, start, prefixes = "", 0, ""
    for at, label in enumerate([*labels, "O"]):
        if not is_entity_label(label):
            raise ZspError(f"entity F1 needs labels such as O, B-PER and I-PER, not {label!r}")
        prefix = _BILOU_TO_IOBES.get(label[0], label[0])
        if prefix in "IE" and label[2:] == name and prefixes[-1:] in ("B", "I"):
            prefixes += prefix
            continue
        if name:
            yield name, start, prefixes
        name, start, prefixes = label[2:], at, prefix


def _compare(gold: set, predicted: set) -> Scores:
    """Items are tuples that begin with their class."""
    right, found, wanted = _count_classes(gold & predicted), _count_classes(predicted), _count_classes(gold)
    names = sorted(found | wanted, key=lambda name: (-wanted[name], name))
    by_class = {name: TagCounts(right[name], found[name], wanted[name]) for name in names}
    return Scores(TagCounts(right.total(), found.total(), wanted.total()), by_class)


def _count_classes(items: set) -> Counter[str]:
    return Counter(item[0] for item in items)


def _check_aligned(gold: Labels, predicted: Labels) -> None:
    if len(gold) != len(predicted):
        raise ZspError(f"{len(gold)} gold sentences but {len(predicted)} predicted")
    for number, (ours, theirs) in enumerate(zip(gold, predicted, strict=True), 1):
        if len(ours) != len(theirs):
            raise ZspError(f"sentence {number} has {len(ours)} gold labels but {len(theirs)} predicted")
