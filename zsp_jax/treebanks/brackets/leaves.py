"""Leaves that hold more than a word: its position, as in discbracket, or its lemma, as in IcePaHC."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from zsp_jax.errors import InputError
from zsp_jax.files.reading import StrPath
from zsp_jax.treebanks.annotation import Annotation, check_tangle
from zsp_jax.treebanks.brackets.dialect import Dialect
from zsp_jax.trees.spelling import unescape

_POSITION_AND_WORD = re.compile(r"([0-9]{1,9})(?:=(.+))?")
_TREES_JUDGED = 50
# No language hyphenates nearly all of its words.
_LEMMA_SHARE, _FEWEST_WORDS = 0.9, 3


def in_sentence_order(path: StrPath, annotation: Annotation, after_tab: str) -> Annotation:
    """Discbracket's leaves are `3=word`, or `3` with the sentence after a tab. Other trees are unchanged."""
    tree = annotation.continuous
    leaves = []
    for word in tree.words:
        if not (leaf := _POSITION_AND_WORD.fullmatch(word)):
            return annotation
        leaves.append(leaf)
    positions = [int(leaf[1]) for leaf in leaves]
    first = min(positions, default=0)
    is_numbering = first <= 1 and sorted(positions) == list(range(first, first + len(leaves)))
    positions = [position - first for position in positions]
    sentence = [unescape(word) for word in after_tab.partition("\t")[0].split()]

    if leaves and all(leaf[2] for leaf in leaves):
        if not is_numbering:
            raise InputError(path, annotation.line, "these discbracket leaves skip or repeat a position")
        sentence = [leaves[leaf][2] for leaf in _inverse(positions)]
    elif not is_numbering or first or not leaves or (len(leaves) < 3 and not sentence):
        return annotation  # its words are numbers
    elif len(sentence) != len(leaves):
        cause = f"these leaves are discbracket's positions, but no {len(leaves)} words follow after a tab"
        raise InputError(path, annotation.line, cause)

    check_tangle(path, annotation.line, sum(end - start for start, end in tree.spans))
    tags = [tree.tags[leaf] for leaf in _inverse(positions)]
    yields = [sorted(positions[start:end]) for start, end in tree.spans]
    ordered = Annotation.from_yields(annotation.line, sentence, tags, zip(tree.labels, yields, strict=True))
    return replace(ordered, dropped=annotation.dropped)


def without_lemmas(
    results: Iterator[Annotation | InputError], dialect: Dialect
) -> Iterator[Annotation | InputError]:
    """Cut `word-lemma` down to the word, if the dialect says so or the file's first trees show it."""
    opening = list(islice(results, _TREES_JUDGED))
    has_lemmas = dialect.leaves == "word-lemma" or (
        dialect.leaves in (None, "first") and _show_lemmas(opening)
    )
    for result in chain(opening, results):
        if has_lemmas and isinstance(result, Annotation):
            tree = result.continuous
            words = tuple(map(_word_before_lemma, tree.words))
            lemmas = ("lemmas",) * sum(map(_has_inner_hyphen, tree.words))
            result = replace(result, continuous=replace(tree, words=words), dropped=result.dropped + lemmas)
        yield result


def _inverse(positions: list[int]) -> list[int]:
    return sorted(range(len(positions)), key=positions.__getitem__)


def _show_lemmas(results: list[Annotation | InputError]) -> bool:
    words: list[str] = []
    for result in results:
        if isinstance(result, Annotation):
            words += [word for word in result.continuous.words if len(word) > 1]
    return len(words) >= _FEWEST_WORDS and sum(map(_has_inner_hyphen, words)) >= _LEMMA_SHARE * len(words)


def _has_inner_hyphen(leaf: str) -> bool:
    return "-" in leaf[1:-1]


def _word_before_lemma(leaf: str) -> str:
    """A hyphenated word has a hyphenated lemma, so the middle hyphen divides. $ marks a cut word."""
    hyphens = [at for at in range(1, len(leaf) - 1) if leaf[at] == "-"]
    word = leaf[: hyphens[len(hyphens) // 2]] if hyphens else leaf
    return word.strip("$") or word
