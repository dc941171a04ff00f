"""Turn sentences into a language model's inputs, each token labelled with what to predict there. No JAX.

The three methods differ only here. A sentence's score is always the sum of its labels' log-probabilities.
"""

import unicodedata
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences

Method = Literal["masked", "within-word", "causal"]
METHODS = get_args(Method)


class Tokens(NamedTuple):
    """A tokenised sentence. Tokens of one `group` are masked together; special tokens have `NO_LABEL`."""

    ids: tuple[int, ...]
    groups: tuple[int, ...]


class InputMaker:
    """Makes one method's inputs with a transformers tokenizer, which reads each sentence whole."""

    def __init__(self, tokenizer: Any, method: Method) -> None:
        self._tokenizer, self._method = tokenizer, method
        # GPT-2 and Qwen begin a text with the token that ends the one before.
        starts = (tokenizer.bos_token_id, tokenizer.cls_token_id, tokenizer.eos_token_id)
        self._start = next((token for token in starts if token is not None), None)
        if method == "causal" and self._start is None:
            raise ZspError("the tokenizer has no token that begins a text, so a first word cannot be scored")
        if method != "causal" and tokenizer.mask_token_id is None:
            raise ZspError("the tokenizer has no mask token, which a masked model needs")
        if method == "within-word" and not tokenizer.is_fast:
            raise ZspError("the within-word method needs a fast tokenizer, which knows each token's word")

    def tokenize(self, sentences: Sequence[str]) -> list[Tokens]:
        """Tokenise raw sentences. "[MASK]" typed in one is ordinary text."""
        encoded = self._tokenizer(
            [unicodedata.normalize("NFC", sentence) for sentence in sentences],
            add_special_tokens=self._method != "causal",
            split_special_tokens=True,
            return_special_tokens_mask=True,
            verbose=False,
        )
        tokenized = []
        for index, ids in enumerate(encoded["input_ids"]):
            groups = encoded.word_ids(index) if self._method == "within-word" else range(len(ids))
            marked = zip(groups, encoded["special_tokens_mask"][index], strict=True)
            tokenized.append(
                Tokens(tuple(ids), tuple(NO_LABEL if special else group for group, special in marked))
            )
        return tokenized

    def inputs_of(self, sentence: Tokens) -> TokenizedSentences:
        """Make the one or more inputs that score a sentence."""
        if self._method == "causal":
            assert self._start is not None
            return shifted(sentence, self._start)
        return masked_copies(sentence, self._tokenizer.mask_token_id)


def shifted(sentence: Tokens, start: int) -> TokenizedSentences:
    """Make the chain rule's one input: from the start token on, each token predicts the next."""
    ids = np.array([start, *sentence.ids], np.int32)
    return TokenizedSentences(ids[:-1], ids[1:], np.array([len(sentence.ids)]))


def masked_copies(sentence: Tokens, mask: int) -> TokenizedSentences:
    """Make a copy for each token, in which it and the later tokens of its group are masked.

    With a group for each token, this gives the pseudo-log-likelihood of Salazar et al. (2020).
    With a group for each word, it gives the within-word variant of Kauf and Ivanova (2023).
    """
    ids, groups = np.array(sentence, np.int32)
    position = np.arange(len(ids))
    target = position[groups != NO_LABEL, None]
    is_masked = (groups == groups[target]) & (position >= target)
    copies = np.where(is_masked, mask, ids)
    labels = np.where(position == target, ids, NO_LABEL)
    return TokenizedSentences(copies.ravel(), labels.ravel(), np.full(len(target), len(ids)))
