"""Turn tagged files into a pretraining corpus, with the sanitation of the tagBERT paper (3.1)."""

import os
import secrets
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.buckets import bucket_errors, is_remote, locate
from zsp_jax.files.finding import readable_name
from zsp_jax.files.outputs import output_folder
from zsp_jax.files.reading import StrPath
from zsp_jax.files.versioned import write_json
from zsp_jax.files.workers import OrderedMap, worker_pool
from zsp_jax.files.writing import whole_folder
from zsp_jax.pretraining.corpus import spill
from zsp_jax.pretraining.corpus.overlap import Overlap
from zsp_jax.pretraining.corpus.storage import (
    INFO_FILE,
    SHARD_FILES,
    CorpusInfo,
    copy_corpus,
    require_array_record,
    write_corpus,
)
from zsp_jax.pretraining.corpus.vocabulary import (
    check_tags_match,
    choose_tags,
    count_tags,
    tag_numbers,
    train_wordpiece,
)
from zsp_jax.progress import track
from zsp_jax.tokens.subwords import WordSplitter
from zsp_jax.tokens.tokenized import TokenizedSentences, encode
from zsp_jax.training.folders import claimed
from zsp_jax.training.limits import MAX_WORD_CHARACTERS, check_range
from zsp_jax.treebanks.tagged import Layout, TaggedSentence, detect_format, read_tagged

_PARTITION_BYTES = 16 << 20
_SHOWN_CHARACTERS = 100
_CHUNK_SENTENCES = 20_000
_TOKENIZER_WORDS = 20_000_000  # a tokenizer is trained on a random sample of about this many words


@dataclass(frozen=True)
class PrepareOptions:
    tokenizer: str | None = None  # a model's name or folder
    vocab_size: int | None = None  # or the size of a new WordPiece vocabulary
    tag_coverage: float = 0.95
    tag_count: int | None = None  # overrides the coverage
    min_tokens: int = 3  # both limits include the special tokens
    max_tokens: int = 100
    partial_overlap: bool = False
    layout: Layout = Layout()
    exclude_word_column: int | None = None
    exclude_encoding: str | None = None
    workers: int = 1

    def __post_init__(self) -> None:
        if (self.tokenizer is None) == (self.vocab_size is None):
            raise ZspError("give either a tokenizer or the size of a vocabulary to train")
        for name in ("vocab_size", "max_tokens"):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name))
        if not 0 < self.tag_coverage <= 1:
            raise ZspError(f"the tag coverage is a share above 0 and at most 1, not {self.tag_coverage}")
        if self.max_tokens < max(3, self.min_tokens):
            raise ZspError("the token limit must be at least 3, and not below the minimum")
        if self.workers < 1 or (self.tag_count is not None and self.tag_count < 1):
            raise ZspError("the numbers of workers and of tags must be at least 1")


class Prepared(NamedTuple):
    info: CorpusInfo
    counts: dict[str, int]  # training sentences read and dropped, and words with known tags
    examples: list[tuple[str, str]]  # the first words and tags read
    excluded: dict[str, tuple[int, tuple[str, ...]]]  # each file's number of sentences, and its first


@bucket_errors()
def prepare(
    train: Sequence[StrPath],
    dev: Sequence[StrPath],
    output: StrPath,
    options: PrepareOptions,
    exclude: Sequence[StrPath] = (),
) -> Prepared:
    """Write a corpus to `output`, a folder or a bucket path. Dev sentences are never dropped."""
    require_array_record()
    with _draft(output) as draft, tempfile.TemporaryDirectory(dir=draft.parent) as scratch:
        partitions = _make_partitions(Path(scratch), train)
        counts: Counter[str] = Counter()
        dev_files = {path: list(_cut_words(_read_some(path, options.layout), counts)) for path in dev}
        dev_sentences = list(chain.from_iterable(dev_files.values()))
        excluded = {os.fspath(path): _read_excluded(path, options) for path in exclude}
        overlap = _overlap(dev_sentences, excluded.values(), options.partial_overlap)
        tokenizer = None if options.tokenizer is None else _load_masking_tokenizer(options.tokenizer)
        counts["dev"] = len(dev_sentences)

        with worker_pool(min(options.workers, len(partitions))) as in_parallel:
            chunks = _training_chunks(train, options.layout, counts)
            spill_chunk = partial(spill.spill, partitions=partitions, overlap=overlap)
            counts["overlap"] = sum(in_parallel(spill_chunk, chunks))
            tag_counts, word_counts = _remove_duplicates(partitions, in_parallel, counts)
            tags = _tag_vocabulary(tag_counts, dev_files, options, counts)
            if tokenizer is None:
                tokenizer = train_wordpiece(word_counts, options.vocab_size or 0)

            splitter = WordSplitter(tokenizer)
            encode_partition = partial(_encode_partition, splitter=splitter, tags=tags)
            encoded = in_parallel(encode_partition, track(partitions, "tokenising"))
            splits = {
                "train": _cut_lengths(encoded, options, counts),
                "dev": [_encode(dev_sentences, splitter, tags, options.max_tokens)],
            }
            info = write_corpus(draft, splits, tokenizer, tags, options.max_tokens)
        report = {"train": _names(train), "dev": _names(dev), "exclude": _names(exclude), "counts": counts}
        write_json(locate(draft / "report.json"), 1, report)
    summaries = {path: (len(sentences), sentences[0]) for path, sentences in excluded.items()}
    return Prepared(info, counts, _first_words(train[0], options.layout), summaries)


def _make_partitions(scratch: Path, train: Sequence[StrPath]) -> list[Path]:
    count = 1 + sum(_plain_size(path) for path in train) // _PARTITION_BYTES
    partitions = [scratch / str(number) for number in range(count)]
    for partition in partitions:
        partition.mkdir()
    return partitions


def _overlap(dev: list[TaggedSentence], excluded: Iterable[list[tuple[str, ...]]], partial: bool) -> Overlap:
    whole = [sentence.words for sentence in dev]
    others = list(chain.from_iterable(excluded))
    return Overlap(whole, others) if partial else Overlap(whole + others)


def _remove_duplicates(
    partitions: list[Path], in_parallel: OrderedMap, counts: Counter[str]
) -> tuple[Counter[str], Counter[str]]:
    """The counts of all remaining tags, and of a random sample of the words."""
    tag_counts: Counter[str] = Counter()
    word_counts: Counter[str] = Counter()
    for duplicates, tags, words in in_parallel(spill.deduplicate, track(partitions, "removing duplicates")):
        counts["duplicates"] += duplicates
        tag_counts.update(tags)
        if word_counts.total() < _TOKENIZER_WORDS:
            word_counts.update({word: n for word, n in words.items() if len(word) <= MAX_WORD_CHARACTERS})
    return tag_counts, word_counts


def _tag_vocabulary(
    train_tags: Counter[str],
    dev_files: dict[StrPath, list[TaggedSentence]],
    options: PrepareOptions,
    counts: Counter[str],
) -> list[str]:
    """The tags to keep. How many words they cover is added to `counts`."""
    _check_tags(train_tags, counts)
    dev_tags: Counter[str] = Counter()
    for path, sentences in dev_files.items():
        found = count_tags(sentences)
        check_tags_match(path, found, train_tags, "the training files")
        dev_tags.update(found)
    tags = choose_tags(train_tags, options.tag_coverage, options.tag_count)
    counts["distinct_tags"] = len(train_tags)
    for split, found in (("train", train_tags), ("dev", dev_tags)):
        counts[f"{split}_words"] = found.total()
        counts[f"{split}_known"] = sum(found[tag] for tag in tags[1:])
    return tags


def _names(paths: Sequence[StrPath]) -> list[str]:
    return [readable_name(Path(path).name) for path in paths]


def _first_words(path: StrPath, layout: Layout, count: int = 8) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    for sentence in islice(_read_some(path, layout), count):
        pairs += zip([word[:_SHOWN_CHARACTERS] for word in sentence.words], sentence.tags, strict=True)
    return pairs[:count]


@contextmanager
def _draft(output: StrPath) -> Iterator[Path]:
    if is_remote(output):
        with _draft_for_bucket(output) as draft:
            yield draft
        return
    folder = output_folder(output, INFO_FILE)
    with claimed(folder), whole_folder(folder, INFO_FILE, stale=[SHARD_FILES]) as draft:
        yield draft


@contextmanager
def _draft_for_bucket(output: StrPath) -> Iterator[Path]:
    target = locate(output)
    if (target / INFO_FILE).exists():  # runs may be reading it, and a bucket cannot swap it at once
        raise InputError(output, None, "already holds a corpus; choose a new path")
    probe = target / f".probe-{secrets.token_hex(4)}"  # only writing proves the right to write
    probe.write_text("")
    probe.unlink()
    local = Path(tempfile.mkdtemp(prefix="zsp-corpus-"))
    try:
        yield local
    except BaseException:
        shutil.rmtree(local)
        raise
    try:
        with bucket_errors():
            copy_corpus(local, output)
    except (ZspError, OSError) as error:
        cause = f"the upload failed ({error}). The corpus is kept in {local}; copy it, with {INFO_FILE} last"
        raise InputError(output, None, cause) from None
    shutil.rmtree(local)


def _training_chunks(paths: Sequence[StrPath], layout: Layout, counts: Counter[str]) -> Iterator[list[Any]]:
    """Chunks for `spill.spill`. How a file begins is compared with the tags that began the ones before."""

    def sentences() -> Iterator[TaggedSentence]:
        earlier: set[str] = set()
        for path in paths:
            rest = _cut_words(_read_some(path, layout), counts)
            first = list(islice(rest, _CHUNK_SENTENCES))
            tags = count_tags(first)
            if earlier:
                check_tags_match(path, tags, earlier, "the training files before it")
            earlier.update(tags)
            yield from chain(first, rest)

    numbered = ((n, s.words, s.tags) for n, s in enumerate(track(sentences(), "reading sentences")))
    while chunk := list(islice(numbered, _CHUNK_SENTENCES)):
        counts["read"] += len(chunk)
        yield chunk


def _cut_words(sentences: Iterable[TaggedSentence], counts: Counter[str]) -> Iterator[TaggedSentence]:
    """An enormous word is cut to just over the limit, which keeps it out of a new tokenizer's training."""
    for sentence in sentences:
        if max(map(len, sentence.words)) > MAX_WORD_CHARACTERS:
            counts["long_words"] += sum(len(word) > MAX_WORD_CHARACTERS for word in sentence.words)
            sentence = sentence._replace(
                words=tuple(word[: MAX_WORD_CHARACTERS + 1] for word in sentence.words)
            )
        yield sentence


def _read_some(path: StrPath, layout: Layout, tags: bool = True) -> Iterator[TaggedSentence]:
    sentences = read_tagged(path, layout, tags)
    first = next(sentences, None)
    if first is None:
        raise InputError(path, None, "holds no sentences")
    return chain([first], sentences)


def _read_excluded(path: StrPath, options: PrepareOptions) -> list[tuple[str, ...]]:
    encoding = options.exclude_encoding or options.layout.encoding
    column = options.exclude_word_column or options.layout.word_column
    try:
        layout = Layout(column if detect_format(path, encoding) == "columns" else None, encoding=encoding)
        return [sentence.words for sentence in _read_some(path, layout, tags=False)]
    except InputError as error:
        raise InputError(path, error.line, error.cause.replace("--encoding", "--exclude-encoding")) from None


def _load_masking_tokenizer(name: str) -> Any:
    from zsp_jax.models.huggingface.loading import load_tokenizer

    tokenizer = load_tokenizer(name)
    if tokenizer.mask_token_id is None:
        raise ZspError(f"the tokenizer of {name} has no mask token")
    return tokenizer


def _plain_size(path: StrPath) -> int:
    """Roughly how many bytes of text a file holds."""
    if not os.path.isfile(path):
        cause = (
            "a corpus is read from files, not folders or pipes" if os.path.exists(path) else "no such file"
        )
        raise InputError(path, None, cause)
    with open(path, "rb") as stream:
        return os.path.getsize(path) * (6 if stream.read(2) == b"\x1f\x8b" else 1)


def _check_tags(tag_counts: Counter[str], counts: Counter[str]) -> None:
    if not tag_counts:
        raise ZspError(f"all {counts['read']:,} training sentences also occur in the dev or excluded files")
    if len(tag_counts) == 1:
        raise ZspError(f"every word has the tag {next(iter(tag_counts))!r}; choose another --tag-column")


def _encode_partition(partition: Path, splitter: WordSplitter, tags: list[str]) -> TokenizedSentences:
    return _encode(spill.take(partition), splitter, tags, max_tokens=None)


def _encode(
    sentences: Sequence[TaggedSentence | spill.Spilled],
    splitter: WordSplitter,
    tags: list[str],
    max_tokens: int | None,
) -> TokenizedSentences:
    words = [sentence.words for sentence in sentences]
    return encode(splitter, words, tag_numbers(sentences, tags), max_tokens)


def _cut_lengths(
    parts: Iterable[TokenizedSentences], options: PrepareOptions, counts: Counter[str]
) -> Iterator[TokenizedSentences]:
    for part in parts:
        short, long = part.lengths < options.min_tokens, part.lengths > options.max_tokens
        kept = np.flatnonzero(~short & ~long)
        counts.update(too_short=int(short.sum()), too_long=int(long.sum()), kept=len(kept))
        yield part.take(kept)
    if not counts["kept"]:
        raise ZspError(f"no training sentence has {options.min_tokens} to {options.max_tokens} tokens")
