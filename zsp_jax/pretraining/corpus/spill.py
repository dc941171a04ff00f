"""Shuffle a corpus and remove its duplicates on disk, in several processes.

Each shard's sentences are spilled to a file in the order of their hashes. A partition is a range of hashes
in all those files: copies of a sentence meet there, and sorting it by hash shuffles it. So no process ever
holds more than a shard or a partition, and the final order depends on the sizes of neither.
"""

import hashlib
import io
import math
import pickle
import unicodedata
import warnings
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from zsp_jax.files.writing import whole_file
from zsp_jax.pretraining.corpus.joined import JOINT, Joined, count_all, join, number_all, split_all
from zsp_jax.pretraining.corpus.overlap import GappedOverlap, Overlap
from zsp_jax.pretraining.corpus.shards import Shard
from zsp_jax.pretraining.corpus.work import name_for, remembered
from zsp_jax.training.limits import MAX_WORD_CHARACTERS

_BUCKET_BITS = 12
_BUCKETS = 1 << _BUCKET_BITS
_OFFSET_BYTES = 8
_PARTITION_BYTES = 48 << 20
_OPENING_SENTENCES = 20_000
_SHOWN_WORDS, _SHOWN_CHARACTERS = 8, 100


class Spilled(NamedTuple):
    """What became of a shard."""

    source: str
    name: str  # of its file in the work folder
    counts: Counter[str]
    opening_tags: Counter[str]  # only for a source's first shard, like `examples`
    examples: list[tuple[str, str]]
    warning: str
    is_resumed: bool = False


class Partition(NamedTuple):
    files: list[Path]  # in the order of the input: the first copy of a sentence is the one kept
    buckets: range
    dev_size: int  # how many sentences to set aside
    dev_is_tagged: bool

    def name(self, *inputs: object) -> str:
        return name_for([file.name for file in self.files], self[1:], inputs)

    def read(self) -> tuple[list[Joined], list[Joined], int]:
        """The distinct sentences for training and for dev, and the number of duplicates."""
        first: dict[bytes, Joined] = {}
        seen = 0
        for file in self.files:
            for key, sentence in _read_buckets(file, self.buckets):
                seen += 1
                first.setdefault(key, sentence)
        train: list[Joined] = []
        dev: list[Joined] = []
        for key in sorted(first):
            is_dev = len(dev) < self.dev_size and bool(first[key][1]) == self.dev_is_tagged
            (dev if is_dev else train).append(first[key])
        return train, dev, seen - len(first)


class Survey(NamedTuple):
    """Of a partition. Tags and words are counted in its distinct training sentences."""

    duplicates: int
    tags: Counter[str]
    words: Counter[str]
    dev: list[Joined]


def spill(shard: Shard, work: Path, overlap: tuple[Overlap, GappedOverlap]) -> Spilled:
    name = name_for(shard, overlap[0].fingerprints.tobytes(), overlap[1].terms)
    summary = work / f"{name}.summary"
    is_resumed = summary.exists()
    return remembered(summary, partial(_spill, shard, work / name, overlap))._replace(is_resumed=is_resumed)


def partitions_of(
    work: Path, shards: Sequence[Spilled], dev_size: int, dev_is_tagged: bool
) -> list[Partition]:
    files = [work / shard.name for shard in shards]
    count = min(1 + sum(file.stat().st_size for file in files) // _PARTITION_BYTES, _BUCKETS)
    partitions = []
    for number in range(count):
        buckets = range(number * _BUCKETS // count, (number + 1) * _BUCKETS // count)
        partitions.append(Partition(files, buckets, math.ceil(dev_size / count), dev_is_tagged))
    return partitions


def survey(partition: Partition, work: Path, buckets_with_words: int) -> Survey:
    """Words are counted only if the partition begins within the first `buckets_with_words`."""
    counts_words = partition.buckets.start < buckets_with_words

    def count() -> Survey:
        train, dev, duplicates = partition.read()
        tags = count_all([tags for _, tags in train if tags])
        words = count_all([words for words, _ in train]) if counts_words else Counter()
        return Survey(duplicates, tags, words, dev)

    return remembered(work / partition.name("survey", counts_words), count)


def buckets_for(share: float) -> int:
    """How many buckets hold this share of the sentences."""
    return math.ceil(share * _BUCKETS)


def cut_words(words: Sequence[str], counts: Counter[str]) -> Sequence[str]:
    """An enormous word is cut to just over the limit, which keeps it out of a new tokenizer's training."""
    if long_words := sum(len(word) > MAX_WORD_CHARACTERS for word in words):
        counts["long_words"] += long_words
    return [word[: MAX_WORD_CHARACTERS + 1] for word in words]


def _spill(shard: Shard, file: Path, overlap: tuple[Overlap, GappedOverlap]) -> Spilled:
    counts: Counter[str] = Counter()
    # A worker's warnings would not look like the command's, so the first is handed back.
    with warnings.catch_warnings(record=True) as caught:
        sentences = [_joined(words, tags, counts) for words, tags in shard.read()]

    by_bucket = defaultdict(list)
    found = overlap[0].find_sentences(number_all([words for words, _ in sentences]))
    for sentence, is_found in zip(sentences, found, strict=True):
        text = unicodedata.normalize("NFC", sentence[0].replace(JOINT, " "))
        if not is_found and not (overlap[1].terms and text in overlap[1]):
            key = hashlib.blake2b(text.encode(), digest_size=12).digest()
            by_bucket[int.from_bytes(key[:2]) >> (16 - _BUCKET_BITS)].append((key, sentence))
    _write_buckets(file, by_bucket)

    counts["read"] = len(sentences)
    counts["overlap"] = len(sentences) - sum(map(len, by_bucket.values()))
    counts["untagged"] = sum(not tags for _, tags in sentences)
    counts["words"] = sum(words.count(JOINT) + 1 for words, _ in sentences)
    opening = sentences[:_OPENING_SENTENCES] if shard.number == 0 else []
    opening_tags = count_all([tags for _, tags in opening if tags])
    warning = str(caught[0].message) if caught else ""
    return Spilled(shard.source, file.name, counts, opening_tags, _examples(opening), warning)


def _joined(words: Sequence[str], tags: Sequence[str], counts: Counter[str]) -> Joined:
    joined = join(words)
    if len(joined) > MAX_WORD_CHARACTERS and max(map(len, words)) > MAX_WORD_CHARACTERS:
        joined = join(cut_words(words, counts))
    return joined, join(tags) if tags else ""


def _examples(sentences: list[Joined]) -> list[tuple[str, str]]:
    words = split_all(words for words, _ in sentences[:_SHOWN_WORDS])[:_SHOWN_WORDS]
    tags = split_all(tags for _, tags in sentences[:_SHOWN_WORDS] if tags) or [""] * len(words)
    return [(word[:_SHOWN_CHARACTERS], tag) for word, tag in zip(words, tags, strict=False)]


def _write_buckets(file: Path, by_bucket: dict[int, list[tuple[bytes, Joined]]]) -> None:
    """The file begins with the place of every bucket."""
    pickles = [pickle.dumps(by_bucket[bucket]) if bucket in by_bucket else b"" for bucket in range(_BUCKETS)]
    offsets = array("Q", accumulate(map(len, pickles), initial=(_BUCKETS + 1) * _OFFSET_BYTES))
    with whole_file(file) as draft:
        draft.write_bytes(b"".join([offsets.tobytes(), *pickles]))


def _read_buckets(file: Path, buckets: range) -> list[tuple[bytes, Joined]]:
    with open(file, "rb") as stream:
        offsets = array("Q", stream.read((_BUCKETS + 1) * _OFFSET_BYTES))
        size = offsets[buckets.stop] - stream.seek(offsets[buckets.start])
        pickles = io.BytesIO(stream.read(size))
    sentences = []
    while pickles.tell() < size:
        sentences += pickle.load(pickles)
    return sentences
