"""Write a corpus's files."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt64

from zsp_jax.files.buckets import locate
from zsp_jax.files.versioned import write_json
from zsp_jax.models.huggingface.tokenizer_files import write_tokenizer
from zsp_jax.pretraining.corpus.records import (
    RECORD_SENTENCES,
    Record,
    checksum,
    features,
    shard_name,
    to_record,
    write_shard,
)
from zsp_jax.pretraining.corpus.storage import (
    HELD_OUT_FILE,
    INDEX_FILE,
    INFO_FILE,
    TOKENIZER_FOLDER,
    VERSION,
    CorpusInfo,
    Index,
    vocabulary_sha256,
)
from zsp_jax.tokens.tokenized import TokenizedSentences

_MOST_SHARD_TOKENS = 1 << 21  # a few megabytes, since a file in a bucket is fetched whole


def write_corpus(
    folder: Path,
    splits: Mapping[str, Iterable[TokenizedSentences]],
    tokenizer: Any,
    tags: list[str],
    held_out: UInt64[np.ndarray, " fingerprints"],
    max_tokens: int,
    documents: bool,
) -> CorpusInfo:
    """Stream `splits` into `folder`. TFDS's own writer would first gather them all in one buffer."""
    digest = hashlib.sha256()
    length_counts = {split: np.zeros(max_tokens + 1, int) for split in splits}

    def records(split: str) -> Iterator[Record]:
        for sentences in _regroup(splits[split]):
            record = to_record(sentences)
            digest.update(b"".join(record))
            np.add.at(length_counts[split], sentences.lengths, 1)
            yield record

    shard_records = max(1, _MOST_SHARD_TOKENS // (RECORD_SENTENCES * max_tokens))
    shard_sizes = {split: _write_shards(folder, split, records(split), shard_records) for split in splits}
    held_out.astype("<u8").tofile(folder / HELD_OUT_FILE)
    checksums = {file.name: checksum(file) for file in sorted(folder.iterdir())}
    index = Index(digest.hexdigest(), shard_records, checksums, length_counts["train"].tolist())
    write_json(locate(folder / INDEX_FILE), VERSION, asdict(index))
    _write_dataset_info(folder, shard_sizes)
    write_tokenizer(tokenizer, folder / TOKENIZER_FOLDER)

    info = CorpusInfo(
        tags=tags,
        vocab_size=len(tokenizer),
        max_tokens=max_tokens,
        sentences={split: int(counts.sum()) for split, counts in length_counts.items()},
        tokens={split: int(counts @ np.arange(len(counts))) for split, counts in length_counts.items()},
        data_sha256=digest.hexdigest(),
        vocabulary_sha256=vocabulary_sha256(tokenizer),
        longest=int(np.flatnonzero(sum(length_counts.values())).max()),
        documents=documents,
    )
    write_json(locate(folder / INFO_FILE), VERSION, asdict(info))
    return info


def _regroup(parts: Iterable[TokenizedSentences]) -> Iterator[TokenizedSentences]:
    """Yield groups of RECORD_SENTENCES; only the last may have fewer."""
    rest: list[TokenizedSentences] = []
    for part in parts:
        joined = TokenizedSentences.join([*rest, part])
        whole = len(joined) - len(joined) % RECORD_SENTENCES
        yield from map(joined.take, np.arange(whole).reshape(-1, RECORD_SENTENCES))
        rest = [joined.take(np.arange(whole, len(joined)))]
    yield from filter(len, rest)


def _write_shards(folder: Path, split: str, records: Iterator[Record], shard_records: int) -> list[int]:
    """Returns each file's number of records. Their names say how many files there are, and so come last."""
    sizes: list[int] = []
    while shard := list(islice(records, shard_records)):
        write_shard(folder / shard_name(split, len(sizes), 0), shard)
        sizes.append(len(shard))
    for number in range(len(sizes)):
        (folder / shard_name(split, number, 0)).rename(folder / shard_name(split, number, len(sizes)))
    return sizes


def _write_dataset_info(folder: Path, shard_sizes: Mapping[str, list[int]]) -> None:
    """With these files, `tfds.builder_from_directory` opens the corpus."""
    import tensorflow_datasets as tfds

    tfds.folder_dataset.write_metadata(
        data_dir=folder,
        features=features(),
        split_infos=[tfds.core.SplitInfo(split, sizes, num_bytes=0) for split, sizes in shard_sizes.items()],
        version=f"{VERSION}.0.0",
        check_data=False,
        description=f"Tokenised text with a tag on each word, {RECORD_SENTENCES} to a record.",
    )
