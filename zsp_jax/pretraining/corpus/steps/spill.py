"""Shuffle a corpus and remove its duplicates on disk, in several processes.

Each shard's items are spilled to a file in the order of their hashes. A partition is a range of hashes in all
those files: copies of an item meet there, and sorting it by hash shuffles it. So no process ever holds more
than a shard or a partition.
"""

import hashlib
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow
from jaxtyping import Int

from zsp_jax.held_out import sentence_key
from zsp_jax.pretraining.corpus.steps import joined
from zsp_jax.pretraining.corpus.steps.shards import Shard
from zsp_jax.pretraining.corpus.steps.work import Piece, name_for, read_piece, remembered

HASHES = 1 << 62

_PARTITION_BYTES = 32 << 20
_OPENING_SENTENCES = 20_000
_SHOWN_WORDS, _SHOWN_CHARACTERS = 8, 100


class Spilled(NamedTuple):
    """What became of a shard."""

    source: str
    file: Path
    is_resumed: bool
    counts: dict[str, int]
    opening_tags: dict[str, int]  # only for a source's first shard, like `examples`
    examples: list[tuple[str, str]]
    warning: str


class Partition(NamedTuple):
    """The items whose hashes lie in a range."""

    files: list[Path]  # in the order of the input: the first copy of an item is the one kept
    hashes: range

    def path(self, *inputs: object) -> Path:
        """Name a piece of work that is made from this partition and `inputs`."""
        return self.files[0].with_name(name_for([file.name for file in self.files], self.hashes, inputs))

    def read(self) -> tuple[pyarrow.Table, int]:
        """Return the rows of the distinct items, shuffled, and the number of sentences in the duplicates."""
        rows = pyarrow.concat_tables(map(self._rows_in, self.files)).combine_chunks()
        hashes, items = rows["hash"].to_numpy(), joined.item_numbers(rows)
        _, first_rows, rank = np.unique(hashes, return_index=True, return_inverse=True)
        kept = np.flatnonzero(items == items[first_rows][rank])
        return rows.take(kept[np.argsort(rank[kept], kind="stable")]), len(rows) - len(kept)

    def _rows_in(self, file: Path) -> pyarrow.Table:
        rows = read_piece(file).table
        start, stop = np.searchsorted(rows["hash"].to_numpy(), [self.hashes.start, self.hashes.stop])
        return rows.slice(start, stop - start)


def spill(shard: Shard, work: Path, documents: bool) -> Spilled:
    """Read a shard into the work folder, unless it is there."""
    file = work / name_for(shard, documents)
    is_resumed = file.exists()
    return Spilled(
        shard.source, file, is_resumed, **remembered(file, partial(_spill, shard, documents)).notes
    )


def partitions_of(shards: Sequence[Spilled]) -> list[Partition]:
    """Divide the hashes into as many ranges as it takes for each to fit in memory."""
    files = [shard.file for shard in shards]
    count = 1 + sum(file.stat().st_size for file in files) // _PARTITION_BYTES
    edges = [number * HASHES // count for number in range(count + 1)]
    return [Partition(files, range(start, stop)) for start, stop in pairwise(edges)]


def _spill(shard: Shard, documents: bool) -> Piece:
    counts: Counter[str] = Counter()
    # A worker's warnings would not look like the command's, so the first is handed back.
    with warnings.catch_warnings(record=True) as caught:
        rows = joined.to_table(shard.read(), documents, counts)
    sentences = rows["words"].to_pylist()
    counts["read"] = len(rows)
    counts["untagged"] = len(rows) - int(joined.is_tagged(rows).sum())
    counts["words"] = sum(words.count(joined.SPACE) + words.count(joined.NO_SPACE) + 1 for words in sentences)
    counts["documents"] = int(rows["opens_item"].to_numpy().sum()) if documents else 0

    opening = rows.slice(0, _OPENING_SENTENCES if shard.number == 0 else 0)
    notes = {
        "counts": counts,
        "opening_tags": joined.count_all(joined.numbered_tags(opening)),
        "examples": _examples(opening),
        "warning": str(caught[0].message) if caught else "",
    }
    hashes = _item_hashes(sentences, np.flatnonzero(rows["opens_item"].to_numpy()))[joined.item_numbers(rows)]
    return Piece(
        rows.append_column("hash", pyarrow.array(hashes)).take(np.argsort(hashes, kind="stable")), notes
    )


def _item_hashes(sentences: list[str], firsts: Int[np.ndarray, " items"]) -> Int[np.ndarray, " items"]:
    """Items are duplicates if their text is the same by `sentence_key`."""
    digests = []
    for first, stop in pairwise([*firsts.tolist(), len(sentences)]):
        key = sentence_key(joined.as_text(" ".join(sentences[first:stop])))
        digests.append(hashlib.blake2b(key.encode(), digest_size=8).digest())
    return np.frombuffer(b"".join(digests), "<i8") % HASHES


def _examples(rows: pyarrow.Table) -> list[tuple[str, str]]:
    examples: list[tuple[str, str]] = []
    for row in rows.slice(0, _SHOWN_WORDS).to_pylist():
        words = [word[:_SHOWN_CHARACTERS] for word in joined.split(row["words"])]
        examples += zip(words, joined.split(row["tags"]) or [""] * len(words), strict=True)
    return examples[:_SHOWN_WORDS]
