"""Shuffle a corpus and remove its duplicates on disk, in several processes.

Sentences are spilled to partitions by their hash. Copies of a sentence meet in one partition, and sorting a
partition by hash shuffles it, so no process ever holds more than a partition.
"""

import hashlib
import os
import pickle
import shutil
import unicodedata
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from zsp_jax.pretraining.corpus.overlap import Overlap
from zsp_jax.pretraining.corpus.vocabulary import count_tags


class Spilled(NamedTuple):
    key: bytes
    number: int  # in the corpus: the first copy of a sentence is the one kept
    words: tuple[str, ...]
    tags: tuple[str, ...]


def spill(
    chunk: list[tuple[int, tuple[str, ...], tuple[str, ...]]], partitions: list[Path], overlap: Overlap
) -> int:
    """Write (number, words, tags) to their partitions. Returns how many were dropped for `overlap`."""
    by_partition = defaultdict(list)
    for number, words, tags in chunk:
        if words not in overlap:
            text = unicodedata.normalize("NFC", " ".join(words))
            key = hashlib.blake2b(text.encode(), digest_size=12).digest()
            # Partitions are ranges of hashes, so the final order does not depend on how many there are.
            by_partition[int.from_bytes(key) * len(partitions) >> 96].append((key, number, words, tags))
    for partition, spilled in by_partition.items():
        with open(partitions[partition] / str(os.getpid()), "ab") as stream:
            pickle.dump(spilled, stream)
    return len(chunk) - sum(map(len, by_partition.values()))


def deduplicate(partition: Path) -> tuple[int, Counter[str], Counter[str]]:
    """(the number of duplicates, and the counts of the remaining tags and words)."""
    first: dict[bytes, Spilled] = {}
    seen = 0
    for path in list(partition.iterdir()):
        with open(path, "rb") as stream:
            while stream.peek(1):
                for sentence in map(Spilled._make, pickle.load(stream)):
                    seen += 1
                    if sentence.key not in first or sentence.number < first[sentence.key].number:
                        first[sentence.key] = sentence
        path.unlink()
    kept = sorted(first.values())
    (partition / "distinct").write_bytes(pickle.dumps(list(map(tuple, kept))))
    words = Counter(chain.from_iterable(sentence.words for sentence in kept))
    return seen - len(kept), count_tags(kept), words


def take(partition: Path) -> list[Spilled]:
    """A deduplicated partition's sentences, which are then gone from the disk."""
    sentences = list(map(Spilled._make, pickle.loads((partition / "distinct").read_bytes())))
    shutil.rmtree(partition)
    return sentences
