"""A sentence travels between processes as two strings, which is far cheaper than one for each word and tag.

Arrow takes them apart again, so that Python sees only the distinct words and tags.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow
import pyarrow.compute

from zsp_jax.tokens.tokenized import NumberedWords

Joined = tuple[str, str]  # its words, and its tags or ""
JOINT = "\0"


def join(items: Sequence[str]) -> str:
    joined = JOINT.join(items)
    if joined.count(JOINT) < len(items):
        return joined
    return JOINT.join(item.replace(JOINT, "\ufffd") for item in items)  # JSON and Parquet can hold a NUL


def split_all(joined: Iterable[str]) -> list[str]:
    text = JOINT.join(joined)
    return text.split(JOINT) if text else []


def number_all(joined: Sequence[str]) -> NumberedWords:
    split = pyarrow.compute.split_pattern(pyarrow.array(joined, pyarrow.large_string()), JOINT)
    encoded = split.flatten().dictionary_encode()
    return NumberedWords(encoded.dictionary.to_pylist(), encoded.indices.to_numpy(), np.diff(split.offsets))


def count_all(joined: Sequence[str]) -> Counter[str]:
    distinct, numbers, _ = number_all(joined)
    return Counter(dict(zip(distinct, np.bincount(numbers).tolist(), strict=True)))
