"""Sentences as rows of an Arrow table, each with one string of words and one of tags.

That is far cheaper than a string for each word. Arrow takes them apart again, so that Python sees only the
distinct words and tags. An *item* is what stays together: one sentence, or a document's sentences.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow
import pyarrow.compute
from jaxtyping import Bool, Int

from zsp_jax.tokens.tokenized import NumberedWords
from zsp_jax.training.limits import MAX_WORD_CHARACTERS
from zsp_jax.treebanks.tagged.context import Placed

SPACE = "\0"  # between tags, and between words that the text parts with a space
NO_SPACE = "\x01"  # between words that it does not

SCHEMA = pyarrow.schema(
    {
        "words": pyarrow.large_string(),
        "tags": pyarrow.large_string(),  # empty for an untagged sentence
        "opens_item": pyarrow.bool_(),
    }
)
_SEPARATOR = re.compile(f"[{SPACE}{NO_SPACE}]")
_MOST_ITEM_SENTENCES = 5_000  # a longer document is taken as several


def to_table(sentences: Iterable[Placed], documents: bool, counts: Counter[str]) -> pyarrow.Table:
    """Make a row of each sentence. An enormous word is cut, and counted in `counts`."""
    words, tags, opens_item = [], [], []
    document: object = object()
    item_size = 0
    for sentence in sentences:
        if not sentence.words:  # a line of invisible characters
            continue
        joined = _join(sentence.words, sentence.attached)
        if len(joined) > MAX_WORD_CHARACTERS and max(map(len, sentence.words)) > MAX_WORD_CHARACTERS:
            joined = _join(_cut_words(sentence.words, counts), sentence.attached)
        words.append(joined)
        tags.append(_join(sentence.tags) if sentence.tags else "")

        goes_on = documents and sentence.document == document and item_size < _MOST_ITEM_SENTENCES
        opens_item.append(not goes_on)
        document, item_size = sentence.document, item_size * goes_on + 1
    return pyarrow.table([words, tags, opens_item], SCHEMA)


def split(joined: str) -> list[str]:
    """Take one sentence's words or tags apart."""
    return _SEPARATOR.split(joined) if joined else []


def as_text(joined: str) -> str:
    """Return one sentence's words with a space between each two."""
    return joined.replace(SPACE, " ").replace(NO_SPACE, " ")


def item_numbers(rows: pyarrow.Table) -> Int[np.ndarray, " sentences"]:
    """Number the rows' items from 0."""
    return np.cumsum(rows["opens_item"].to_numpy()) - 1


def keep_rows(rows: pyarrow.Table, chosen: Int[np.ndarray, " chosen"]) -> pyarrow.Table:
    """Take the chosen rows. What is left of an item stays together."""
    opens_item = np.diff(item_numbers(rows)[chosen], prepend=-1) != 0
    return rows.take(chosen).drop_columns("opens_item").append_column("opens_item", pyarrow.array(opens_item))


def is_tagged(rows: pyarrow.Table) -> Bool[np.ndarray, " sentences"]:
    """Say which rows came with tags."""
    return pyarrow.compute.not_equal(rows["tags"], "").to_numpy()


def numbered_chunks(rows: pyarrow.Table) -> NumberedWords:
    """Number the stretches of text between spaces. Each holds a word, or several joined by NO_SPACE."""
    return _numbered(rows["words"])


def numbered_words(rows: pyarrow.Table) -> NumberedWords:
    """Number the rows' words."""
    return _numbered(pyarrow.compute.replace_substring(rows["words"], NO_SPACE, SPACE))


def numbered_tags(rows: pyarrow.Table) -> NumberedWords:
    """Number the tags of the rows that have any."""
    return _numbered(rows["tags"].filter(is_tagged(rows)))


def count_all(numbered: NumberedWords) -> Counter[str]:
    """Count how often each word or tag occurs."""
    return Counter(dict(zip(numbered.distinct, np.bincount(numbered.numbers).tolist(), strict=True)))


def _numbered(joined: pyarrow.ChunkedArray) -> NumberedWords:
    lists = pyarrow.compute.split_pattern(joined.combine_chunks(), SPACE)
    encoded = lists.flatten().dictionary_encode()
    return NumberedWords(encoded.dictionary.to_pylist(), encoded.indices.to_numpy(), np.diff(lists.offsets))


def _join(items: Sequence[str], attached: Sequence[bool] = ()) -> str:
    joined = SPACE.join(items)
    if NO_SPACE in joined or joined.count(SPACE) >= len(items):  # JSON and Parquet can hold either
        return _join([_SEPARATOR.sub("\ufffd", item) for item in items], attached)
    if not any(attached):
        return joined
    marked = [NO_SPACE + item if joins else SPACE + item for item, joins in zip(items, attached, strict=True)]
    return "".join(marked)[1:]


def _cut_words(words: Sequence[str], counts: Counter[str]) -> list[str]:
    """Cut to just over the limit, which keeps a word out of a new tokenizer's training."""
    counts["long_words"] += sum(len(word) > MAX_WORD_CHARACTERS for word in words)
    return [word[: MAX_WORD_CHARACTERS + 1] for word in words]
