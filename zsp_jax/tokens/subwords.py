"""Words to subword tokens, aligned by index."""

import unicodedata
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from zsp_jax.errors import ZspError

NO_WORD = -1

_REMEMBERED_WORDS = 100_000
_UNKNOWN_TOKENS = ("[UNK]", "<unk>", "<|endoftext|>")


class Subwords(NamedTuple):
    """A sentence's token ids, and the word that each belongs to (`NO_WORD` for special tokens)."""

    ids: list[int]
    word_index: list[int]


class WordSplitter:
    """Tokenises each word alone, which is how every tokenizer treats words already split.

    `tokenizer` is one of transformers', fast or slow, or a `tokenizers.Tokenizer`. With `vocab_size`,
    a token that the model has no embedding for is an error.
    """

    def __init__(
        self, tokenizer: Any, vocab_size: int | None = None, remembered: int = _REMEMBERED_WORDS
    ) -> None:
        self._tokenizer, self._vocab_size = tokenizer, vocab_size
        self._known: dict[str, list[int]] = {}
        self._remembered = remembered
        if isinstance(tokenizer, Tokenizer):
            tokenizer.no_padding()
            tokenizer.no_truncation()
            tokenizer.encode_special_tokens = True
            wrapped = tokenizer.encode("a")
            ids, special = wrapped.ids, wrapped.special_tokens_mask
            names = (getattr(tokenizer.model, "unk_token", None) or "", *_UNKNOWN_TOKENS)
            self._unknown = next((id_ for id_ in map(tokenizer.token_to_id, names) if id_ is not None), 0)
            reserved = {id_ for id_, token in tokenizer.get_added_tokens_decoder().items() if token.special}
        else:
            wrapped = tokenizer("a", return_special_tokens_mask=True)
            ids, special = wrapped["input_ids"], wrapped["special_tokens_mask"]
            self._unknown, reserved = tokenizer.unk_token_id or 0, set(tokenizer.all_special_ids)
        self._reserved = reserved - {self._unknown}
        self.before: list[int] = ids[: special.index(0)]
        self.after: list[int] = ids[len(special) - special[::-1].index(0) :]

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """Give each word's ids. A word with none, such as a zero-width space, gets the unknown token."""
        # Encoding replaces lone surrogates, which a command line in the wrong locale can hold.
        texts = [unicodedata.normalize("NFC", word).encode(errors="replace").decode() for word in words]
        pieces = self._encode(texts)
        for index, (text, ids) in enumerate(zip(texts, pieces, strict=True)):
            if not self._reserved.isdisjoint(ids) or (self._unknown in ids and "<unk>" in text):
                # SentencePiece has "<s>" among its ordinary pieces, so typed text must be spelled out.
                ids = list(chain.from_iterable(self._encode(list(text))))
            if self._vocab_size is not None and max(ids, default=0) >= self._vocab_size:
                raise ZspError(
                    f"the tokenizer does not fit the model: {text!r} has token {max(ids)}, "
                    f"but there are {self._vocab_size} embeddings"
                )
            pieces[index] = ids or [self._unknown]
        return pieces

    def known_pieces(self, words: Sequence[str]) -> list[list[int]]:
        """Look up the ids of distinct words, most of which were seen before. Do not change the lists."""
        if len(self._known) > self._remembered:
            self._known.clear()
        new = [word for word in words if word not in self._known]
        self._known.update(zip(new, self.pieces(new), strict=True))
        return [self._known[word] for word in words]

    def split(self, sentences: Sequence[Sequence[str]]) -> list[Subwords]:
        """Split each sentence's words into tokens. Each distinct word is tokenised once."""
        distinct = list(dict.fromkeys(chain.from_iterable(sentences)))
        pieces = dict(zip(distinct, self.pieces(distinct), strict=True))
        split = []
        for words in sentences:
            split.append(self.join([pieces[word] for word in words]))
        return split

    def join(self, pieces: Sequence[Sequence[int]]) -> Subwords:
        """Join the ids of a sentence's words, between the model's special tokens."""
        ids: list[int] = []
        word_index = []
        for index, word in enumerate(pieces):
            ids += word
            word_index += [index] * len(word)
        return Subwords(
            self.before + ids + self.after,
            [NO_WORD] * len(self.before) + word_index + [NO_WORD] * len(self.after),
        )

    def _encode(self, texts: list[str]) -> list[list[int]]:
        if isinstance(self._tokenizer, Tokenizer):
            return [
                encoded.ids for encoded in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
            ]
        if not texts:
            return []
        return self._tokenizer(
            texts,
            add_special_tokens=False,
            split_special_tokens=True,
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )["input_ids"]
