"""Read thousands of bracketed trees at once, as arrays, some twenty times as fast as one at a time.

Only plain trees are read this way. Any other goes to `parser.py`, which decides what brackets mean.
"""

import re
from collections import defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np

from zsp_jax.treebanks.brackets.parser import MARKUP, STATUS_LABELS
from zsp_jax.treebanks.tagsets import is_empty_element
from zsp_jax.trees.forest import Forest, Indices, Mask, fitting, stable_order
from zsp_jax.trees.labels import WRAPPERS
from zsp_jax.trees.spelling import unescape

_SPACE, _OPEN, _CLOSE, _ATOM = range(4)
_KINDS = bytes(
    _OPEN
    if byte == ord("(")
    else _CLOSE
    if byte == ord(")")
    else _SPACE
    if bytes([byte]).isspace()
    else _ATOM
    for byte in range(256)
)
_BRACKETS_AS_SPACES = bytes.maketrans(b"()", b"  ")
_EMPTY_TAG = "-NONE-"

# Signs of dialects in which a bracket may be part of a word or of a label.
_HIDDEN_BRACKETS = re.compile(r"\\\(|\(lemma |\([^()\s#]+##")
_ODD_LABELS = frozenset({*MARKUP, *STATUS_LABELS, "ID"})
_ODD_LABEL = re.compile(r"\s|\*|##|^-NONE-.")
_ODD_WORD = re.compile(r"\*|^\s+$|\\$")
_POSITION = re.compile(r"[0-9]+(=.+)?")  # a leaf of discbracket


class Block(NamedTuple):
    """The whole trees at the start of some text.

    Attributes:
        forest: The plain trees.
        is_plain: For each tree, whether it is in the forest.
        lines: Each tree's first line, counted from 0.
        others: The text of each tree that is not plain.
        rest: The text after the last whole tree.
    """

    forest: Forest
    is_plain: Mask
    lines: Indices
    others: list[str]
    rest: str


def read_block(text: str) -> Block | None:
    """Read text that starts between trees. None means that it is more than well-formed brackets."""
    if any(sign in text for sign in ("\\(", "(lemma ", "##")) and _HIDDEN_BRACKETS.search(text):
        return None
    data = text.encode()
    places, kinds = _tokens(data)
    depth = np.cumsum((kinds == _OPEN).view(np.int8) - (kinds == _CLOSE).view(np.int8), dtype=np.intp)
    closings = np.flatnonzero(depth == 0)
    if not len(closings) or depth.min() < 0 or (kinds[closings] != _CLOSE).any():
        return None
    openings = np.append(0, closings[:-1] + 1)
    begins, ends = places[openings], places[closings] + 1
    whole = slice(closings[-1] + 1)
    forest, is_plain = _plain_trees(data[: ends[-1]], kinds[whole], depth[whole], closings)
    line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    others = [data[begin:end].decode() for begin, end in zip(begins[~is_plain], ends[~is_plain], strict=True)]
    return Block(forest, is_plain, np.searchsorted(line_ends, begins), others, data[ends[-1] :].decode())


def _tokens(data: bytes) -> tuple[Indices, np.ndarray]:
    """The place and the kind of each bracket, and of each atom: a label or a word."""
    kinds = np.frombuffer(data.translate(_KINDS), np.uint8)
    is_atom = kinds == _ATOM
    starts_token = kinds != _SPACE
    starts_token[1:] &= ~(is_atom[1:] & is_atom[:-1])
    places = np.flatnonzero(starts_token)
    return places, kinds[places]


def _plain_trees(data: bytes, kinds: np.ndarray, depth: Indices, closings: Indices) -> tuple[Forest, Mask]:
    """The forest of the trees that are plain, and which those are. `closings` are the trees' last tokens."""
    numbers: defaultdict[bytes, int] = defaultdict(count(1).__next__, {b"": 0})
    atoms = data.translate(_BRACKETS_AS_SPACES).split()
    label = np.zeros(len(kinds), np.intp)
    label[kinds == _ATOM] = np.fromiter(map(numbers.__getitem__, atoms), np.intp, len(atoms))
    vocabulary = b" ".join(numbers).decode().split(" ")

    opens = np.flatnonzero(kinds == _OPEN)
    words = np.flatnonzero((kinds[1:] == _ATOM) & (kinds[:-1] != _OPEN)) + 1
    label[opens] = label[opens + 1]
    is_node = kinds == _OPEN
    is_node[words] = True
    is_real = ~fitting(vocabulary, label[words - 1], _EMPTY_TAG.__eq__)
    words_before = np.zeros(len(kinds) + 1, np.intp)
    words_before[words[is_real] + 1] = 1
    words_before = words_before.cumsum()
    end = words_before[_last_tokens(kinds, depth) + 1]

    is_plain = np.ones(len(closings), bool)
    odd_tokens = [
        _odd_brackets(vocabulary, label, kinds, depth, opens, end),
        _odd_words(vocabulary, label, words[is_real]),
        _misplaced(kinds, words),
    ]
    is_plain[np.searchsorted(closings, np.concatenate(odd_tokens))] = False
    spelt = words[is_real][~fitting(vocabulary, label[words[is_real]], _POSITION.fullmatch)]
    is_plain &= np.diff(np.searchsorted(spelt, closings), prepend=0) > 0

    # Empty elements go, and with them the phrases that hold nothing else.
    is_kept = np.repeat(is_plain, np.diff(closings, prepend=-1))
    nodes = np.flatnonzero(is_node & (words_before[:-1] < end) & is_kept)
    kept_before = np.append(0, is_kept[words[is_real]].cumsum())
    label[words] = _unescaped(vocabulary, label[words])
    return Forest(
        vocabulary, label[nodes], kept_before[words_before[nodes]], kept_before[end[nodes]]
    ), is_plain


def _last_tokens(kinds: np.ndarray, depth: Indices) -> Indices:
    """An opening bracket's partner, or any other token itself. At one depth, ( and ) alternate."""
    brackets = np.flatnonzero(kinds != _ATOM)
    paired = brackets[stable_order(depth[brackets] + (kinds[brackets] == _CLOSE))]
    last = np.arange(len(kinds))
    last[paired[::2]] = paired[1::2]
    return last


def _misplaced(kinds: np.ndarray, words: Indices) -> Indices:
    """The words that are not alone in a bracket with their tag."""
    return words[(kinds[words - 2] != _OPEN) | (kinds[words - 1] != _ATOM) | (kinds[words + 1] != _CLOSE)]


def _odd_brackets(
    vocabulary: list[str], label: Indices, kinds: np.ndarray, depth: Indices, opens: Indices, end: Indices
) -> Indices:
    """The brackets that are empty, hold markup, or wrap a tree in an unusual way."""
    after_label = opens + 1 + (kinds[opens + 1] == _ATOM)
    is_top, holds_brackets = depth[opens] == 1, kinds[after_label] == _OPEN
    is_wrapper = fitting(vocabulary, label[opens], WRAPPERS.__contains__)
    is_markup = fitting(vocabulary, label[opens], lambda text: text in _ODD_LABELS or _ODD_LABEL.search(text))
    is_odd = is_markup | (kinds[after_label] == _CLOSE) | np.where(is_top, ~holds_brackets, is_wrapper)
    # A bracket without a label is plain around one phrase.
    bare = np.flatnonzero(is_top & holds_brackets & (label[opens] == 0))
    is_odd[bare] |= ~holds_brackets[bare + 1] | (end[opens[bare + 1]] != end[opens[bare]])
    return opens[is_odd]


def _odd_words(vocabulary: list[str], label: Indices, words: Indices) -> Indices:
    """The words that may be empty elements by their form alone, or white space."""
    is_odd = fitting(vocabulary, label[words], lambda text: not text.isalnum() and _ODD_WORD.search(text))
    zeros = words[fitting(vocabulary, label[words], "0".__eq__)]
    is_silent = fitting(vocabulary, label[zeros - 1], lambda tag: is_empty_element("0", tag))
    return np.append(words[is_odd], zeros[is_silent])


def _unescaped(vocabulary: list[str], words: Indices) -> Indices:
    """Give words such as -LRB- the numbers of their real spellings, which are added to the vocabulary."""
    renumbered = np.arange(len(vocabulary))
    numbers = {text: number for number, text in enumerate(vocabulary)}
    for number in np.flatnonzero(np.bincount(words, minlength=1)).tolist():
        renumbered[number] = numbers.setdefault(unescape(vocabulary[number]), len(numbers))
    vocabulary[:] = numbers
    return renumbered[words]
