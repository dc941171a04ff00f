"""A corpus's shard files: ArrayRecord files of tf.Example records, as tensorflow-datasets lays them out.

A record holds many sentences, because reading one costs the same whatever is in it.
"""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.tokens.tokenized import TokenizedSentences

RECORD_SENTENCES = 64
COLUMNS = ("ids", "labels", "lengths")

_DATASET = "tagged_sentences"
SHARD_FILES = f"{_DATASET}-*.array_record-*"

# The columns as little-endian int32 arrays, which are decoded far faster than lists of integers.
Record = tuple[bytes, ...]


def require_array_record() -> None:
    """Refuse at once on a platform that has no ArrayRecord."""
    if not find_spec("array_record"):
        raise ZspError(
            "a corpus needs the array_record package, which exists for Linux and Apple Silicon; "
            "on Windows, use WSL"
        )


@cache
def features() -> Any:
    """Describe a record to tensorflow-datasets."""
    import tensorflow_datasets as tfds

    return tfds.features.FeaturesDict(dict.fromkeys(COLUMNS, np.bytes_))


def shard_name(split: str, number: int, count: int) -> str:
    """Name one of a split's `count` files."""
    return f"{_DATASET}-{split}.array_record-{number:05}-of-{count:05}"


def checksum(file: Path) -> str:
    """Return a short digest of a file: enough to notice damage, or another corpus's file."""
    with open(file, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def to_record(sentences: TokenizedSentences) -> Record:
    """Turn sentences into the bytes of one record."""
    return tuple(getattr(sentences, name).astype("<i4").tobytes() for name in COLUMNS)


def from_records(records: Sequence[Record]) -> TokenizedSentences:
    """Join the sentences of several records."""
    columns = (b"".join(record[place] for record in records) for place in range(len(COLUMNS)))
    return TokenizedSentences(*(np.frombuffer(column, "<i4") for column in columns))


def write_shard(file: Path, records: Iterable[Record]) -> None:
    """Write records so that each can be read alone."""
    from array_record.python.array_record_module import ArrayRecordWriter

    try:
        writer = ArrayRecordWriter(str(file), "group_size:1,zstd:1")
        for record in records:
            writer.write(features().serialize_example(dict(zip(COLUMNS, record, strict=True))))
        writer.close()
    except RuntimeError as error:
        raise OSError(f"could not write to {file.parent}: {error}") from None


def read_shard(file: Path, numbers: Sequence[int]) -> list[Record]:
    """Read the numbered records of a local file."""
    from array_record.python.array_record_module import ArrayRecordReader

    reader = ArrayRecordReader(
        str(file), "readahead_buffer_size:0,max_parallelism:0", file_reader_buffer_size=1 << 15
    )
    examples = [features().deserialize_example_np(data) for data in reader.read(numbers)]
    reader.close()
    return [tuple(example[name] for name in COLUMNS) for example in examples]
