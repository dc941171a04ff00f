"""The pretraining corpus: a tensorflow-datasets folder of ArrayRecord files, with tokenizer and tags.

A record holds many sentences, because reading one costs the same whatever is in it.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from zsp_jax.errors import InputError
from zsp_jax.files.buckets import copy_file, is_remote, locate
from zsp_jax.files.locks import locked
from zsp_jax.files.reading import StrPath
from zsp_jax.files.versioned import read_json, write_json
from zsp_jax.files.writing import whole_folder
from zsp_jax.tokens.tokenized import TokenizedSentences

VERSION = 1
RECORD_SENTENCES = 64
INFO_FILE = "corpus.json"
TOKENIZER_FOLDER = "tokenizer"

_NAME = "tagged_sentences"
SHARD_FILES = f"{_NAME}-*.array_record-*"
_COLUMNS = ("ids", "labels", "lengths")
_SHARD_RECORDS = 16_384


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
        import tensorflow_datasets as tfds

        source = locate(path)
        if not (source / INFO_FILE).exists():
            raise InputError(path, None, f"not a corpus made by `zsp prepare`: it has no {INFO_FILE}")
        self.info = CorpusInfo(**read_json(source / INFO_FILE, VERSION))
        self.folder = _fetch(source, self.info) if is_remote(source) else Path(source)
        try:
            builder = tfds.builder_from_directory(self.folder)
            self._records = {split: builder.as_data_source(split=split) for split in self.info.sentences}
        except Exception as error:
            raise InputError(path, None, f"the corpus is damaged ({error})") from None

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.folder / TOKENIZER_FOLDER)

    def read(self, split: str, records: Iterable[int] | None = None) -> TokenizedSentences:
        """The sentences of the numbered records, by default of all."""
        source = self._records[split]
        try:
            rows = [source[number] for number in (range(len(source)) if records is None else records)]
        except (RuntimeError, OSError, ValueError) as error:
            raise InputError(self.folder, None, f"the {split} records are damaged ({error})") from None
        columns = (np.frombuffer(b"".join(row[name] for row in rows), "<i4") for name in _COLUMNS)
        return TokenizedSentences(*columns)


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

    split_infos = [
        tfds.core.SplitInfo(split, _write_shards(folder, split, serialized(split)), num_bytes=0)
        for split in splits
    ]
    tfds.folder_dataset.write_metadata(
        data_dir=folder,
        features=features,
        split_infos=split_infos,
        version=f"{VERSION}.0.0",
        check_data=False,
        description=f"Tokenised sentences with a tag on each word, {RECORD_SENTENCES} to a record.",
    )
    tokenizer.save_pretrained(folder / TOKENIZER_FOLDER)
    vocabulary = vocabulary_sha256(tokenizer)
    info = CorpusInfo(tags, len(tokenizer), max_tokens, sentences, tokens, digest.hexdigest(), vocabulary)
    write_json(locate(folder / INFO_FILE), VERSION, asdict(info))
    return info


def vocabulary_sha256(tokenizer: Any) -> str:
    return hashlib.sha256(repr(sorted(tokenizer.get_vocab().items())).encode()).hexdigest()


def copy_corpus(folder: StrPath, destination: StrPath) -> None:
    """The info file goes last, so an interrupted copy is never taken for a corpus."""
    source, target = locate(folder), locate(destination)
    (target / TOKENIZER_FOLDER).mkdir(parents=True, exist_ok=True)
    names = [f"{TOKENIZER_FOLDER}/{path.name}" for path in (source / TOKENIZER_FOLDER).iterdir()]
    names += [path.name for path in source.iterdir() if path.name not in (TOKENIZER_FOLDER, INFO_FILE)]
    for name in [*names, INFO_FILE]:
        copy_file(source / name, target / name)


def _fetch(source: StrPath, info: CorpusInfo) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "zsp-jax" / "corpora"
    folder = cache / hashlib.sha256(repr(info).encode()).hexdigest()[:24]
    cache.mkdir(parents=True, exist_ok=True)
    with locked(folder.with_suffix(".lock"), wait=True):  # a host's processes share one copy
        if not (folder / INFO_FILE).exists():
            with whole_folder(folder, INFO_FILE) as draft:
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
