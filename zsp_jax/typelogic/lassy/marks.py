"""Put punctuation back into samples, with the type of a word that plays no part in the derivation."""

from bisect import bisect
from collections import defaultdict
from dataclasses import replace
from itertools import count

from zsp_jax.typelogic.lassy.alpino import Node
from zsp_jax.typelogic.lassy.transforms import words_under
from zsp_jax.typelogic.samples import Sample
from zsp_jax.typelogic.types import UNUSED, polarized_atoms

_MARK = "let"


def with_marks(samples: list[Sample], words: list[Node], parts: list[Node]) -> list[Sample]:
    """Put the punctuation marks back into a sentence's samples.

    A mark among the sentence's `words` goes with the word before it, or else with the first word.

    `parts` are all its derivations, so that the marks of one that could not be typed go to no other.
    """
    in_parts: set[Node] = set()
    covered: set[int] = set()
    for part in parts:
        in_parts.update(words_under(part))
    for word in in_parts:
        covered.update(range(word.begin, word.end))
    starts = sorted(word.begin for word in in_parts)
    marks_by_word = defaultdict(list)
    for word in words:
        if word.category == _MARK and word.begin not in covered and starts:
            marks_by_word[starts[max(bisect(starts, word.begin) - 1, 0)]].append(word)

    marked = []
    for sample in samples:
        marks = []
        for begin in sample.begin:
            marks += marks_by_word[begin]
        marked.append(_insert(sample, marks))
    return marked


def _insert(sample: Sample, marks: list[Node]) -> Sample:
    """A mark's type is an atom, so the atoms after it get new numbers."""
    net = sample.net
    own = zip(sample.begin, net.words, net.types, strict=True)
    added = [(mark.begin, mark.word or "", UNUSED) for mark in marks]
    begin, words, types = zip(*sorted([*own, *added], key=lambda word: word[0]), strict=True)

    numbers, renumbered = count(), []
    for position, type_ in zip(begin, types, strict=True):
        atoms = [next(numbers) for _ in polarized_atoms(type_)]
        if position in sample.begin:
            renumbered += atoms
    renumbered.append(next(numbers))  # the goal
    links = tuple((renumbered[positive], renumbered[negative]) for positive, negative in net.links)
    return replace(sample, begin=begin, net=replace(net, words=words, types=types, links=links))
