"""Say whether two sentences are the same, and keep held-out sentences out of training."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import TypeVar

import regex

from zsp_jax.errors import ZspError

T = TypeVar("T")

_PENN_BRACKETS = regex.compile(r"-[LR][RSC]B-", regex.IGNORECASE)
# Soft hyphens and joiners, and the accents and modifier letters that people type for an apostrophe.
_IGNORED = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Sk}\u02bb\u02bc]")
_NEGATION = regex.compile(r"n['’]t\b")  # treebanks divide "don't" before the n, and others at the apostrophe
_TERM = regex.compile(r"[\p{L}\p{N}\p{M}]+")
_ASCII_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())


def sentence_key(sentence: str | Sequence[str]) -> str:
    """Return a string that two sentences share if they differ only in case, punctuation or tokenisation.

    `sentence` is a text or its words. Accents and other combining marks count. A sentence without any
    letter or digit is the same only as one with the same characters.
    """
    text = _text_of(sentence)
    if text.isascii():  # the same result, several times sooner
        key = text.encode().translate(None, _ASCII_PUNCTUATION).lower().decode()
    else:
        key = unicodedata.normalize("NFC", "".join(sentence_terms(text)))
    return key or "".join(text.split())


def sentence_terms(sentence: str | Sequence[str]) -> list[str]:
    """Return a sentence's runs of letters, digits and combining marks, in lower case."""
    text = unicodedata.normalize("NFKC", _IGNORED.sub("", _text_of(sentence))).casefold()
    without_turkish_cases = text.replace("i\u0307", "i").replace("\u0131", "i")
    return _TERM.findall(unicodedata.normalize("NFC", _NEGATION.sub(" nt", without_turkish_cases)))


def drop_held_out(
    train: Iterable[T],
    held_out: Iterable[T],
    words: Callable[[T], str | Sequence[str]] = attrgetter("words"),
) -> tuple[list[T], int]:
    """Remove from `train` every sentence that is the same as one in `held_out`, by `sentence_key`.

    `words` gives an item's words or text; by default they are its attribute `words`.
    Returns the remaining items, in order, and the number dropped. Raises `ZspError` if that was all of them.
    """
    keys = {sentence_key(words(item)) for item in held_out}
    items = list(train)
    kept = [item for item in items if sentence_key(words(item)) not in keys]
    if items and not kept:
        raise ZspError(
            f"all {len(items):,} training sentences are also dev or test sentences; train on other sentences"
        )
    return kept, len(items) - len(kept)


def _text_of(sentence: str | Sequence[str]) -> str:
    text = sentence if isinstance(sentence, str) else " ".join(sentence)
    return _PENN_BRACKETS.sub("|", text) if "B-" in text or "b-" in text else text
