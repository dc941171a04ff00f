"""Open a pretraining corpus: a tensorflow-datasets folder of ArrayRecord files, with tokenizer and tags."""

import hashlib
import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int, UInt64

from zsp_jax.errors import InputError
from zsp_jax.files.buckets import copy_file, is_remote, locate
from zsp_jax.files.cache import cache_folder
from zsp_jax.files.locks import locked
from zsp_jax.files.reading import StrPath
from zsp_jax.files.versioned import read_any_version, read_json
from zsp_jax.files.writing import whole_folder
from zsp_jax.pretraining.corpus.records import (
    RECORD_SENTENCES,
    Record,
    checksum,
    from_records,
    read_shard,
    require_array_record,
    shard_name,
)
from zsp_jax.tokens.tokenized import TokenizedSentences
from zsp_jax.training.folders import copy_folder

VERSION = 3  # versions 1 and 2 have no index, no held-out fingerprints and no documents
INFO_FILE = "corpus.json"
INDEX_FILE = "index.json"
HELD_OUT_FILE = "held_out.bin"  # the fingerprints of the dev and excluded sentences, as little-endian uint64
TOKENIZER_FOLDER = "tokenizer"

_STREAMED_TOKENS = 2_000_000  # part of the format, since it decides in which order a run takes the sentences
_SAMPLE_TOKENS = 250_000
_UNINDEXED_SHARD_RECORDS = 16_384
_RECORDS_AT_ONCE = 1024
_DOWNLOADS_AT_ONCE = 8


@dataclass(frozen=True)
class CorpusInfo:
    """What a corpus holds. In a corpus of `documents`, its sentences are documents or their pieces."""

    tags: list[str]
    vocab_size: int
    max_tokens: int  # the limit that it was prepared with
    sentences: dict[str, int]  # by split, like `tokens`
    tokens: dict[str, int]
    data_sha256: str
    vocabulary_sha256: str
    longest: int  # in tokens, over both splits
    documents: bool = False


@dataclass(frozen=True)
class Index:
    """A corpus's index: what a run must know of the records before it reads any."""

    data_sha256: str  # that of its corpus
    shard_records: int  # in every file of a split but the last
    checksums: dict[str, str]  # by the file's name
    length_counts: list[int]  # how many training sentences have each length


class PreparedCorpus:
    """A prepared corpus, in a folder or a bucket.

    A large one `is_streamed`: its files are read, and checked, when their records are needed. A small one, or
    one without an index, is checked whole, and from a bucket it is first copied to the user's cache.
    `folder` is a local folder with at least the tokenizer.
    """

    def __init__(self, path: StrPath) -> None:
        require_array_record()
        self.path, self._source = path, locate(path)
        self._is_copied = False
        if not (self._source / INFO_FILE).exists():
            raise InputError(path, None, f"not a corpus made by `zsp prepare`: it has no {INFO_FILE}")
        version, self.info = self._read_info()
        self.is_streamed = version >= 3 and self.info.tokens["train"] > _STREAMED_TOKENS
        self.folder = self._copy_to_cache() if is_remote(path) else Path(self._source)
        self._index = self._read_index() if version >= 3 else None
        self._checked: set[Path] = set()

    def tokenizer(self) -> Any:
        """Load the transformers tokenizer that the corpus was made with."""
        from transformers import AutoTokenizer

        try:
            tokenizer = AutoTokenizer.from_pretrained(self.folder / TOKENIZER_FOLDER)
        except Exception as error:  # the tokenizers library has no class of its own
            raise self._damaged(f"its tokenizer cannot be read: {error}") from None
        if vocabulary_sha256(tokenizer) != self.info.vocabulary_sha256:
            raise self._damaged(f"its tokenizer is not the one that {INFO_FILE} describes")
        return tokenizer

    def read(self, split: str, records: Iterable[int] | None = None) -> TokenizedSentences:
        """Read the sentences of the numbered records, by default of all."""
        numbers = range(self._record_count(split)) if records is None else records
        return from_records(self._records(split, numbers))

    def read_around(
        self, sentences: Int[np.ndarray, " sentences"]
    ) -> tuple[TokenizedSentences, Int[np.ndarray, " sentences"]]:
        """Read the records that hold the numbered training sentences, and say where in them each is."""
        record, place = np.divmod(sentences, RECORD_SENTENCES)
        records, rank = np.unique(record, return_inverse=True)
        return self.read("train", records.tolist()), rank * RECORD_SENTENCES + place

    def sample(self, tokens: int = _SAMPLE_TOKENS) -> TokenizedSentences:
        """Read about `tokens` from the start, which is a random sample, since a corpus is stored shuffled."""
        share = min(tokens / self.info.tokens["train"], 1)
        return self.read("train", range(math.ceil(share * self._record_count("train"))))

    def held_out(self) -> UInt64[np.ndarray, " fingerprints"]:
        """Read the fingerprints of the sentences that were kept out of this corpus, if it has them."""
        if self._index is None:
            return np.zeros(0, np.uint64)
        self._check(self.folder / HELD_OUT_FILE, HELD_OUT_FILE)
        return np.fromfile(self.folder / HELD_OUT_FILE, "<u8")

    @cached_property
    def lengths(self) -> Int[np.ndarray, " sentences"]:
        """Every training sentence's length. To find them, the whole corpus is read and checked."""
        digest, lengths = hashlib.sha256(), []
        for split in self.info.sentences:
            numbers = range(self._record_count(split))
            for first in numbers[::_RECORDS_AT_ONCE]:
                records = self._records(split, numbers[first : first + _RECORDS_AT_ONCE])
                digest.update(b"".join(chain.from_iterable(records)))
                if split == "train":
                    lengths.append(from_records(records).lengths)
        if digest.hexdigest() != self.info.data_sha256:
            raise self._damaged(f"its records do not have the checksum that is in {INFO_FILE}")
        return np.concatenate(lengths)

    @property
    def length_counts(self) -> Int[np.ndarray, " lengths"]:
        """How many training sentences have each length."""
        return np.array(self._index.length_counts) if self._index else np.bincount(self.lengths)

    def _read_info(self) -> tuple[int, CorpusInfo]:
        version, fields = read_any_version(self._source / INFO_FILE, [1, 2, VERSION])
        try:
            return version, CorpusInfo(**({"longest": fields["max_tokens"]} | fields))
        except (TypeError, KeyError):
            raise self._damaged(f"its {INFO_FILE} has the wrong fields") from None

    def _read_index(self) -> Index:
        try:
            index = Index(**read_json(locate(self.folder / INDEX_FILE), VERSION))
        except (TypeError, FileNotFoundError):
            raise self._damaged(f"its {INDEX_FILE} is missing or has the wrong fields") from None
        if index.data_sha256 != self.info.data_sha256:
            raise self._damaged(f"its {INDEX_FILE} is another corpus's")
        if not self._downloads_shards and (missing := index.checksums.keys() - os.listdir(self.folder)):
            raise self._damaged(f"{min(missing)} is missing")
        return index

    @property
    def _downloads_shards(self) -> bool:
        return self.is_streamed and is_remote(self.path)

    def _copy_to_cache(self) -> Path:
        cache = cache_folder() / "corpora"
        folder = cache / hashlib.sha256(repr((os.fspath(self.path), self.info)).encode()).hexdigest()[:24]
        cache.mkdir(parents=True, exist_ok=True)
        with locked(folder.with_suffix(".lock"), wait=True):  # a host's processes share one copy
            if not (folder / INFO_FILE).exists():
                shutil.rmtree(folder, ignore_errors=True)  # what a killed process left
                with whole_folder(folder, INFO_FILE) as draft:
                    self._copy_to(draft)
        self._is_copied = True
        return folder

    def _copy_to(self, folder: Path) -> None:
        if not self.is_streamed:
            copy_corpus(self._source, folder)
            return
        copy_folder(self._source / TOKENIZER_FOLDER, locate(folder / TOKENIZER_FOLDER))
        for name in (INDEX_FILE, HELD_OUT_FILE, INFO_FILE):
            copy_file(self._source / name, locate(folder / name))

    def _record_count(self, split: str) -> int:
        return math.ceil(self.info.sentences[split] / RECORD_SENTENCES)

    def _records(self, split: str, numbers: Iterable[int]) -> list[Record]:
        size = self._index.shard_records if self._index else _UNINDEXED_SHARD_RECORDS
        shards = math.ceil(self._record_count(split) / size)
        names, places = [], []
        for shard, own in groupby(numbers, lambda number: number // size):
            names.append(shard_name(split, shard, shards))
            places.append([number % size for number in own])
        if not self._downloads_shards:
            return list(chain.from_iterable(map(self._read_shard, names, places)))
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
            return list(chain.from_iterable(threads.map(self._read_shard, names, places)))

    def _read_shard(self, name: str, numbers: Sequence[int]) -> list[Record]:
        with self._local_file(name) as file:
            self._check(file, name)
            try:
                return read_shard(file, numbers)
            except Exception as error:  # ArrayRecord and protobuf each fail in their own way
                raise self._damaged(f"{name} cannot be read: {error}") from None

    @contextmanager
    def _local_file(self, name: str) -> Iterator[Path]:
        """A file of a bucket is on the disk only while it is read."""
        if not self._downloads_shards:
            yield self.folder / name
            return
        with tempfile.TemporaryDirectory(prefix="zsp-shard-") as scratch:
            try:
                copy_file(self._source / name, locate(Path(scratch, name)))
            except FileNotFoundError:
                raise self._damaged(f"{name} is missing") from None
            yield Path(scratch, name)

    def _check(self, file: Path, name: str) -> None:
        if self._index is None or file in self._checked:
            return
        if checksum(file) != self._index.checksums.get(name):
            raise self._damaged(f"{name} does not have the checksum that is in {INDEX_FILE}")
        if not self._downloads_shards:
            self._checked.add(file)

    def _damaged(self, cause: str) -> InputError:
        cure = f"delete its copy, {self.folder}, or " if self._is_copied else ""
        first_line = cause.strip().partition("\n")[0]
        return InputError(self.path, None, f"the corpus is damaged ({first_line}); {cure}prepare it again")


def vocabulary_sha256(tokenizer: Any) -> str:
    """Return a digest that two tokenizers share if they give the same tokens the same ids."""
    return hashlib.sha256(repr(sorted(tokenizer.get_vocab().items())).encode()).hexdigest()


def copy_corpus(folder: StrPath, destination: StrPath) -> None:
    """Copy a corpus to or from a bucket. The info file goes last, so a part is never taken for the whole."""
    copy_folder(locate(folder), locate(destination), last=INFO_FILE)
