"""Shuffle a corpus and remove its duplicates on disk, in several processes.

Sentences are spilled to buckets by their hash. Copies of a sentence meet in one bucket, and sorting a
bucket by hash shuffles it, so no process ever holds more than a bucket.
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


class Spilled(NamedTuple):
    key: bytes
    number: int  # in the corpus: the first copy of a sentence is the one kept
    words: tuple[str, ...]
    tags: tuple[str, ...]


def spill(
    chunk: list[tuple[int, tuple[str, ...], tuple[str, ...]]], buckets: list[Path], overlap: Overlap
) -> int:
    """Write (number, words, tags) to their buckets. Returns how many were dropped for `overlap` instead."""
    by_bucket = defaultdict(list)
    for number, words, tags in chunk:
        if words not in overlap:
            text = unicodedata.normalize("NFC", " ".join(words))
            key = hashlib.blake2b(text.encode(), digest_size=12).digest()
            # Buckets are ranges of hashes, so the final order does not depend on how many there are.
            by_bucket[int.from_bytes(key) * len(buckets) >> 96].append((key, number, words, tags))
    for bucket, spilled in by_bucket.items():
        with open(buckets[bucket] / str(os.getpid()), "ab") as stream:
            pickle.dump(spilled, stream)
    return len(chunk) - sum(map(len, by_bucket.values()))


def deduplicate(bucket: Path) -> tuple[int, Counter[str], Counter[str]]:
    """(the number of duplicates, and the counts of the remaining tags and words)."""
    first: dict[bytes, Spilled] = {}
    seen = 0
    for path in list(bucket.iterdir()):
        with open(path, "rb") as stream:
            while stream.peek(1):
                for sentence in map(Spilled._make, pickle.load(stream)):
                    seen += 1
                    if sentence.key not in first or sentence.number < first[sentence.key].number:
                        first[sentence.key] = sentence
        path.unlink()
    kept = sorted(first.values())
    (bucket / "distinct").write_bytes(pickle.dumps(list(map(tuple, kept))))
    tags = Counter(chain.from_iterable(sentence.tags for sentence in kept))
    return seen - len(kept), tags, Counter(chain.from_iterable(sentence.words for sentence in kept))


def take(bucket: Path) -> list[Spilled]:
    """A deduplicated bucket's sentences, which are then gone from the disk."""
    sentences = list(map(Spilled._make, pickle.loads((bucket / "distinct").read_bytes())))
    shutil.rmtree(bucket)
    return sentences
