"""How words are spelt for the model. The trees keep them as the user gave them."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import compress

from zsp_jax.trees.spelling import PENN_ESCAPES

LETTER_CASES = 4  # lower case or no letter; capitalised; all capitals; mixed

_PLAIN_MARKS = str.maketrans("“”„‟«»＂‘’‚‛´`（）［］｛｝，；：！？", '"""""""\'\'\'\'\'\'()[]{},;:!?')
_PLAIN_WORDS = PENN_ESCAPES | {"``": '"', "''": '"', "…": "...", "—": "--"}


def as_shown(words: Sequence[str], plain: bool) -> Sequence[str]:
    """Respell a sentence for the model. The Penn Treebank's escapes always become the brackets again.

    With `plain`, curly and full-width marks become ASCII, and a sentence in capitals is put in lower case.
    """
    if not plain:
        return words if PENN_ESCAPES.keys().isdisjoint(words) else [PENN_ESCAPES.get(w, w) for w in words]
    shown = list(map(_plain, words))
    return [word.lower() for word in shown] if _is_in_capitals(shown) else shown


def letter_cases(words: Sequence[str], in_chart: Sequence[bool]) -> list[int]:
    """Give each chart word a number below `LETTER_CASES`, which tells an uncased model how it was written."""
    return list(map(_letter_case, compress(as_shown(words, plain=True), in_chart)))


@lru_cache(maxsize=2**16)
def _plain(word: str) -> str:
    return _PLAIN_WORDS.get(word) or word.translate(_PLAIN_MARKS)


def _is_in_capitals(words: Sequence[str]) -> bool:
    """One short word in capitals is more likely a name, such as NASA."""
    text = "".join(words)
    return text.isupper() and (sum(map(str.isupper, words)) > 1 or len(text) > 4)


@lru_cache(maxsize=2**16)
def _letter_case(word: str) -> int:
    if word == word.lower():
        return 0
    if word[1:] == word[1:].lower():
        return 1
    return 2 if word.isupper() else 3
