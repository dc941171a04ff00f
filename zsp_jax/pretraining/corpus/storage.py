"""The pretraining corpus: a tensorflow-datasets folder of ArrayRecord files, with tokenizer and tags.

A record holds many sentences, because reading one costs the same whatever is in it.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.buckets import is_remote, locate
from zsp_jax.files.cache import cache_folder
from zsp_jax.files.locks import locked
from zsp_jax.files.reading import StrPath
from zsp_jax.files.versioned import read_any_version, write_json
from zsp_jax.files.writing import whole_folder
from zsp_jax.models.huggingface.tokenizer_files import write_tokenizer
from zsp_jax.tokens.tokenized import TokenizedSentences
from zsp_jax.training.folders import claimed, copy_folder

VERSION = 2  # from here on the tag noise spares UNK, on which untagged words rely
RECORD_SENTENCES = 64
INFO_FILE = "corpus.json"
TOKENIZER_FOLDER = "tokenizer"

_NAME = "tagged_sentences"
SHARD_FILES = f"{_NAME}-*.array_record-*"
_COLUMNS = ("ids", "labels", "lengths")
_SHARD_RECORDS = 16_384
_RECORDS_AT_ONCE = 1024


@dataclass(frozen=True)
class CorpusInfo:
    tags: list[str]
    vocab_size: int
    max_tokens: int
    sentences: dict[str, int]  # by split, like `tokens`
    tokens: dict[str, int]
    data_sha256: str
    vocabulary_sha256: str


class PreparedCorpus:
    """A prepared corpus. One in a bucket is first copied to the local cache, since it is read at random."""

    def __init__(self, path: StrPath) -> None:
        require_array_record()
        import tensorflow_datasets as tfds

        self.path, source = path, locate(path)
        if not (source / INFO_FILE).exists():
            raise InputError(path, None, f"not a corpus made by `zsp prepare`: it has no {INFO_FILE}")
        try:
            version, fields = read_any_version(source / INFO_FILE, [1, VERSION])
            self.info = CorpusInfo(**fields)
        except TypeError:
            raise self._damaged(f"its {INFO_FILE} has the wrong fields") from None
        self.noises_unknown_tags = version == 1  # so that its runs give the losses that they always gave
        self.folder = _fetch(source, self.info) if is_remote(source) else Path(source)
        try:
            builder = tfds.builder_from_directory(self.folder)
            self._records = {split: builder.as_data_source(split=split) for split in self.info.sentences}
        except Exception as error:
            raise self._damaged(str(error)) from None

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        try:
            tokenizer = AutoTokenizer.from_pretrained(self.folder / TOKENIZER_FOLDER)
        except Exception as error:  # the tokenizers library has no class of its own
            raise self._damaged(f"its tokenizer cannot be read: {error}") from None
        if vocabulary_sha256(tokenizer) != self.info.vocabulary_sha256:
            raise self._damaged(f"its tokenizer is not the one that {INFO_FILE} describes")
        return tokenizer

    def read(self, split: str, records: Iterable[int] | None = None) -> TokenizedSentences:
        """The sentences of the numbered records, by default of all."""
        return _sentences(self._rows(split, records))

    def checked_training_parts(self) -> Iterator[TokenizedSentences]:
        """The training split, in order. It raises at its end if any split differs from what was written."""
        digest = hashlib.sha256()
        for split, sentences in self.info.sentences.items():
            records = range(math.ceil(sentences / RECORD_SENTENCES))
            for first in records[::_RECORDS_AT_ONCE]:
                rows = self._rows(split, records[first : first + _RECORDS_AT_ONCE])
                for row in rows:
                    digest.update(b"".join(row[name] for name in _COLUMNS))
                if split == "train":
                    yield _sentences(rows)
        if digest.hexdigest() != self.info.data_sha256:
            raise self._damaged(f"its records do not have the checksum that is in {INFO_FILE}")

    def _rows(self, split: str, records: Iterable[int] | None) -> list[dict[str, bytes]]:
        source = self._records[split]
        try:
            return [source[number] for number in (range(len(source)) if records is None else records)]
        except Exception as error:  # each of the libraries under TFDS fails in its own way
            raise self._damaged(f"its {split} records cannot be read: {error}") from None

    def _damaged(self, cause: str) -> InputError:
        cure = (
            f"delete its copy, {self.folder}, or " if is_remote(self.path) and hasattr(self, "folder") else ""
        )
        first_line = cause.strip().partition("\n")[0]
        return InputError(self.path, None, f"the corpus is damaged ({first_line}); {cure}prepare it again")


def require_array_record() -> None:
    if not find_spec("array_record"):
        raise ZspError(
            "a corpus needs the array_record package, which exists for Linux and Apple Silicon; "
            "on Windows, use WSL"
        )


def _sentences(rows: list[dict[str, bytes]]) -> TokenizedSentences:
    def column(name: str) -> np.ndarray:
        return np.frombuffer(b"".join(row[name] for row in rows), "<i4")

    return TokenizedSentences(*map(column, _COLUMNS))


def write_corpus(
    folder: Path,
    splits: Mapping[str, Iterable[TokenizedSentences]],
    tokenizer: Any,
    tags: list[str],
    max_tokens: int,
) -> CorpusInfo:
    """Stream `splits` to disk. TFDS's own writer would first gather them all in one buffer."""
    import tensorflow_datasets as tfds

    # Little-endian int32 arrays as bytes, which TFDS decodes far faster than lists of integers.
    features = tfds.features.FeaturesDict(dict.fromkeys(_COLUMNS, np.bytes_))
    digest = hashlib.sha256()
    sentences, tokens = dict.fromkeys(splits, 0), dict.fromkeys(splits, 0)

    def serialized(split: str) -> Iterator[bytes]:
        for record in _regroup(splits[split]):
            row = {name: getattr(record, name).astype("<i4").tobytes() for name in _COLUMNS}
            digest.update(b"".join(row.values()))
            sentences[split] += len(record)
            tokens[split] += len(record.ids)
            yield features.serialize_example(row)

    split_infos = []
    for split in splits:
        shard_sizes = _write_shards(folder, split, serialized(split))
        split_infos.append(tfds.core.SplitInfo(split, shard_sizes, num_bytes=0))
    tfds.folder_dataset.write_metadata(
        data_dir=folder,
        features=features,
        split_infos=split_infos,
        version=f"{VERSION}.0.0",
        check_data=False,
        description=f"Tokenised sentences with a tag on each word, {RECORD_SENTENCES} to a record.",
    )
    write_tokenizer(tokenizer, folder / TOKENIZER_FOLDER)
    vocabulary = vocabulary_sha256(tokenizer)
    info = CorpusInfo(tags, len(tokenizer), max_tokens, sentences, tokens, digest.hexdigest(), vocabulary)
    write_json(locate(folder / INFO_FILE), VERSION, asdict(info))
    return info


def vocabulary_sha256(tokenizer: Any) -> str:
    return hashlib.sha256(repr(sorted(tokenizer.get_vocab().items())).encode()).hexdigest()


def copy_corpus(folder: StrPath, destination: StrPath) -> None:
    """The info file goes last, so an interrupted copy is never taken for a corpus."""
    copy_folder(locate(folder), locate(destination), last=INFO_FILE)


def _fetch(source: StrPath, info: CorpusInfo) -> Path:
    cache = cache_folder() / "corpora"
    folder = cache / hashlib.sha256(repr(info).encode()).hexdigest()[:24]
    cache.mkdir(parents=True, exist_ok=True)
    with locked(folder.with_suffix(".lock"), wait=True):  # a host's processes share one copy
        if not (folder / INFO_FILE).exists():
            with claimed(folder), whole_folder(folder, INFO_FILE) as draft:
                copy_corpus(source, draft)
    return folder


def _regroup(parts: Iterable[TokenizedSentences]) -> Iterator[TokenizedSentences]:
    """Records of RECORD_SENTENCES; only the last may have fewer."""
    rest: list[TokenizedSentences] = []
    for part in parts:
        joined = TokenizedSentences.join([*rest, part])
        whole = len(joined) - len(joined) % RECORD_SENTENCES
        yield from map(joined.take, np.arange(whole).reshape(-1, RECORD_SENTENCES))
        rest = [joined.take(np.arange(whole, len(joined)))]
    yield from filter(len, rest)


def _write_shards(folder: Path, split: str, records: Iterator[bytes]) -> list[int]:
    from array_record.python.array_record_module import ArrayRecordWriter

    stem = f"{_NAME}-{split}.array_record"
    sizes: list[int] = []
    for first in records:
        try:
            writer = ArrayRecordWriter(str(folder / f"{stem}-{len(sizes)}"), "group_size:1,zstd:1")
            sizes.append(0)
            for record in chain([first], islice(records, _SHARD_RECORDS - 1)):
                writer.write(record)
                sizes[-1] += 1
            writer.close()
        except RuntimeError as error:
            raise OSError(f"could not write to {folder}: {error}") from None
    for shard in range(len(sizes)):
        (folder / f"{stem}-{shard}").rename(folder / f"{stem}-{shard:05}-of-{len(sizes):05}")
    return sizes
