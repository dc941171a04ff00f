"""Words to subword tokens, aligned by index."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

NO_WORD = -1


class Subwords(NamedTuple):
    """A sentence's token ids, and the word that each belongs to (`NO_WORD` for special tokens)."""

    ids: list[int]
    word_index: list[int]


class WordSplitter:
    """Tokenises each word alone, which is how every tokenizer treats words already split."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        wrapped = tokenizer("a", return_special_tokens_mask=True)
        special = wrapped["special_tokens_mask"]
        self.before: list[int] = wrapped["input_ids"][: special.index(0)]
        self.after: list[int] = wrapped["input_ids"][len(special) - special[::-1].index(0) :]

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """Each word's ids. A word with none, such as a zero-width space, gets the unknown token."""
        if not words:
            return []
        texts = [[unicodedata.normalize("NFC", word)] for word in words]
        encoded = self._tokenizer(
            texts,
            is_split_into_words=True,
            add_special_tokens=False,
            split_special_tokens=True,
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
        return [ids or [self._tokenizer.unk_token_id] for ids in encoded["input_ids"]]

    def split(self, sentences: Sequence[Sequence[str]]) -> list[Subwords]:
        distinct = list({word: None for words in sentences for word in words})
        pieces = dict(zip(distinct, self.pieces(distinct), strict=True))
        return [self.join([pieces[word] for word in words]) for words in sentences]

    def join(self, pieces: Sequence[Sequence[int]]) -> Subwords:
        """One sentence from its words' ids, between the model's special tokens."""
        ids = [token for word in pieces for token in word]
        word_index = [index for index, word in enumerate(pieces) for _ in word]
        return Subwords(
            self.before + ids + self.after,
            [NO_WORD] * len(self.before) + word_index + [NO_WORD] * len(self.after),
        )
