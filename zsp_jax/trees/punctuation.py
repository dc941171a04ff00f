"""Punctuation by its characters, for text that has no tags."""

import unicodedata

# Unicode calls these punctuation, but they are read aloud and treebanks tag them as words.
_SPOKEN = frozenset("%‰&@§")
# Unicode calls these symbols, but treebanks treat them as punctuation.
_SILENT = frozenset("`´^~|<>")


def is_punctuation(word: str) -> bool:
    return all(
        char in _SILENT or (char not in _SPOKEN and unicodedata.category(char)[0] == "P") for char in word
    )
