"""How treebanks and tokenizers respell words, and how to see through it."""

import re
import unicodedata
from collections.abc import Sequence

from zsp_jax.trees.tree import escape

PENN_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_ESCAPES = PENN_ESCAPES | {"*LRB*": "(", "*RRB*": ")", "#LRB#": "(", "#RRB#": ")", "\\/": "/", "\\*": "*"}
_ESCAPE = re.compile("|".join(map(re.escape, _ESCAPES)))

# Tokenizers rewrite these, each in its own way.
_SAME_MARKS = dict.fromkeys(("``", "''", "“", "”", "„", "«", "»"), '"')
_SAME_MARKS |= dict.fromkeys(("`", "‘", "’"), "'")


def unescape(word: str) -> str:
    """Give the word that a leaf of brackets stands for, such as "(" for -LRB-."""
    return word if word.isalnum() else _ESCAPE.sub(lambda match: _ESCAPES[match[0]], word)


def comparable(words: Sequence[str]) -> list[str]:
    """Spell words so that two files agree. Brackets cannot tell "(" from -LRB-, or a space from "_"."""
    return [escape(unescape(unicodedata.normalize("NFC", _SAME_MARKS.get(word, word)))) for word in words]
