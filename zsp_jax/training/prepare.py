"""Turn tagged files into a pretraining corpus, with the sanitation of the tagBERT paper (3.1).

Sentences are spilled to buckets on disk by their hash. Copies of a sentence meet in one bucket, and
sorting a bucket by hash shuffles it, so no process ever holds more than a bucket.
"""

import hashlib
import multiprocessing
import os
import pickle
import shutil
import tempfile
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zsp_jax.data.files import StrPath
from zsp_jax.data.subwords import WordSplitter
from zsp_jax.data.tagged import Layout, TaggedSentence, detect_format, read_tagged
from zsp_jax.errors import InputError, ZspError
from zsp_jax.progress import track
from zsp_jax.training.corpus import INFO_FILE, SHARD_FILES, CorpusInfo, copy_corpus, write_corpus
from zsp_jax.training.overlap import Overlap
from zsp_jax.training.sentences import Sentences, encode
from zsp_jax.training.storage import is_remote, locate, whole_folder, write_json
from zsp_jax.training.vocabulary import UNKNOWN_TAG, choose_tags, train_wordpiece

_BUCKET_BYTES = 16 << 20
_SPILL_SENTENCES = 50_000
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
    workers: int = 1

    def __post_init__(self) -> None:
        if (self.tokenizer is None) == (self.vocab_size is None):
            raise ZspError("give either a tokenizer or the size of a vocabulary to train")
        if not 0 < self.tag_coverage <= 1:
            raise ZspError(f"the tag coverage is a share above 0 and at most 1, not {self.tag_coverage}")
        if self.max_tokens < max(3, self.min_tokens):
            raise ZspError("the token limit must be at least 3, and not below the minimum")
        if self.workers < 1 or (self.tag_count is not None and self.tag_count < 1):
            raise ZspError("the numbers of workers and of tags must be at least 1")


class Prepared(NamedTuple):
    info: CorpusInfo
    counts: dict[str, int]  # training sentences read and dropped, distinct tags, words and known tags
    examples: list[tuple[str, str]]  # the first words and tags read


class _Spilled(NamedTuple):
    key: bytes
    place: tuple[int, int]  # (file, line): the first copy of a sentence is the one kept
    words: tuple[str, ...]
    tags: tuple[str, ...]


def prepare(
    train: Sequence[StrPath],
    dev: Sequence[StrPath],
    output: StrPath,
    options: PrepareOptions,
    exclude: Sequence[StrPath] = (),
) -> Prepared:
    """Write a corpus to `output`, a folder or a bucket path. Dev sentences are never dropped."""
    target = locate(output)
    if target.exists() and any(target.iterdir()) and (is_remote(target) or not (target / INFO_FILE).exists()):
        raise InputError(output, None, "is not empty; choose a new folder")
    dev_sentences = [sentence for path in dev for sentence in _read_some(path, options.layout)]
    overlap = _evaluation_overlap(dev_sentences, exclude, options)
    tokenizer = None
    if options.tokenizer is not None:
        tokenizer = _load_masking_tokenizer(options.tokenizer)
    buckets = 1 + sum(map(_plain_size, train)) // _BUCKET_BYTES
    workers = min(options.workers, buckets)

    with (
        _uploaded(target) if is_remote(target) else whole_folder(target, stale=[SHARD_FILES]) as draft,
        tempfile.TemporaryDirectory(dir=draft.parent) as scratch,
        _pool(workers) as pool,
    ):
        run = partial(_in_order, pool, workers)
        folders = [Path(scratch, str(bucket)) for bucket in range(buckets)]
        for folder in folders:
            folder.mkdir()

        counts = Counter(dev=len(dev_sentences))
        examples: list[tuple[str, str]] = []
        spill = partial(_spill, folders=folders, layout=options.layout, overlap=overlap)
        for found, first_pairs in run("reading", spill, list(enumerate(train))):
            counts.update(found)
            examples = examples or first_pairs

        tag_counts: Counter[str] = Counter()
        word_counts: Counter[str] = Counter()
        for duplicates, bucket_tags, bucket_words in run("removing duplicates", _deduplicate, folders):
            counts["duplicates"] += duplicates
            tag_counts.update(bucket_tags)
            if tokenizer is None and word_counts.total() < _TOKENIZER_WORDS:
                word_counts.update(bucket_words)
        _check_tags(tag_counts, counts)
        tags = choose_tags(tag_counts, options.tag_coverage, options.tag_count)
        counts.update(distinct_tags=len(tag_counts), words=tag_counts.total())
        counts.update(known_tags=sum(tag_counts[tag] for tag in tags[1:]))
        if tokenizer is None:
            tokenizer = train_wordpiece(word_counts, options.vocab_size or 0)

        splitter = WordSplitter(tokenizer)
        encoded = run("tokenising", partial(_encode_bucket, splitter=splitter, tags=tags), folders)
        splits = {
            "train": _cut_lengths(encoded, options, counts),
            "dev": [_encode(dev_sentences, splitter, tags, options.max_tokens)],
        }
        info = write_corpus(draft, splits, tokenizer, tags, options.max_tokens)
        sources = {"train": train, "dev": dev, "exclude": exclude}
        report = {name: [Path(path).name for path in paths] for name, paths in sources.items()}
        write_json(locate(draft / "report.json"), 1, {**report, "counts": counts})
    return Prepared(info, counts, examples)


@contextmanager
def _uploaded(target: StrPath) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as draft:
        yield Path(draft)
        copy_corpus(draft, target)


def _read_some(path: StrPath, layout: Layout, tags: bool = True) -> Iterator[TaggedSentence]:
    sentences = read_tagged(path, layout, tags)
    first = next(sentences, None)
    if first is None:
        raise InputError(path, None, "holds no sentences")
    return chain([first], sentences)


def _evaluation_overlap(
    dev: list[TaggedSentence], exclude: Sequence[StrPath], options: PrepareOptions
) -> Overlap:
    encoding, excluded = options.layout.encoding, []
    for path in exclude:
        column = options.exclude_word_column or options.layout.word_column
        layout = Layout(column if detect_format(path, encoding) == "columns" else None, encoding=encoding)
        excluded += [sentence.words for sentence in _read_some(path, layout, tags=False)]
    whole = [sentence.words for sentence in dev]
    return Overlap(whole, excluded) if options.partial_overlap else Overlap(whole + excluded)


def _load_masking_tokenizer(name: str) -> Any:
    from zsp_jax.models.loading import load_tokenizer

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


def _pool(workers: int) -> Executor:
    if workers == 1:
        return ThreadPoolExecutor(1)
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))  # forking breaks Rust's threads


def _in_order(
    pool: Executor, workers: int, description: str, function: Callable[[Any], Any], items: Sequence[Any]
) -> Iterator[Any]:
    """Like `pool.map`, but only a few results wait in memory. One worker is this process itself."""
    if workers == 1:
        yield from map(function, track(items, description, len(items)))
        return
    waiting: deque[Future[Any]] = deque()
    for item in track(items, description, len(items)):
        waiting.append(pool.submit(function, item))
        if len(waiting) > workers:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _spill(
    file: tuple[int, StrPath], folders: list[Path], layout: Layout, overlap: Overlap
) -> tuple[Counter[str], list[tuple[str, str]]]:
    counts: Counter[str] = Counter()
    examples: list[tuple[str, str]] = []
    sentences = _read_some(file[1], layout)
    while chunk := list(islice(sentences, _SPILL_SENTENCES)):
        pairs = (pair for sentence in chunk for pair in zip(sentence.words, sentence.tags, strict=True))
        examples = examples or list(islice(pairs, 8))
        by_bucket = defaultdict(list)
        for words, tags, line in chunk:
            if words in overlap:
                counts["overlap"] += 1
                continue
            text = unicodedata.normalize("NFC", " ".join(words))
            key = hashlib.blake2b(text.encode(), digest_size=12).digest()
            # Buckets are ranges of hashes, so the final order does not depend on how many there are.
            bucket = int.from_bytes(key) * len(folders) >> 96
            by_bucket[bucket].append(_Spilled(key, (file[0], line), words, tags))
        counts["read"] += len(chunk)
        for bucket, spilled in by_bucket.items():
            with open(folders[bucket] / str(os.getpid()), "ab") as stream:
                pickle.dump(spilled, stream)
    return counts, examples


def _deduplicate(folder: Path) -> tuple[int, Counter[str], Counter[str]]:
    first: dict[bytes, _Spilled] = {}
    seen = 0
    for path in list(folder.iterdir()):
        with open(path, "rb") as stream:
            while stream.peek(1):
                for sentence in pickle.load(stream):
                    seen += 1
                    if sentence.key not in first or sentence.place < first[sentence.key].place:
                        first[sentence.key] = sentence
        path.unlink()
    kept = sorted(first.values())
    (folder / "distinct").write_bytes(pickle.dumps(kept))
    tags = Counter(chain.from_iterable(sentence.tags for sentence in kept))
    return seen - len(kept), tags, Counter(chain.from_iterable(sentence.words for sentence in kept))


def _check_tags(tag_counts: Counter[str], counts: Counter[str]) -> None:
    if not tag_counts:
        raise ZspError(f"all {counts['read']:,} training sentences also occur in the dev or excluded files")
    if len(tag_counts) == 1:
        raise ZspError(f"every word has the tag {next(iter(tag_counts))!r}; choose another --tag-column")


def _encode_bucket(folder: Path, splitter: WordSplitter, tags: list[str]) -> Sentences:
    sentences = pickle.loads((folder / "distinct").read_bytes())
    shutil.rmtree(folder)
    return _encode(sentences, splitter, tags, max_tokens=None)


def _encode(
    sentences: Sequence[TaggedSentence | _Spilled],
    splitter: WordSplitter,
    tags: list[str],
    max_tokens: int | None,
) -> Sentences:
    tag_ids = {tag: index for index, tag in enumerate(tags)}
    labels = [[tag_ids.get(tag, UNKNOWN_TAG) for tag in sentence.tags] for sentence in sentences]
    return encode(splitter, [sentence.words for sentence in sentences], labels, max_tokens)


def _cut_lengths(
    parts: Iterable[Sentences], options: PrepareOptions, counts: Counter[str]
) -> Iterator[Sentences]:
    for part in parts:
        short, long = part.lengths < options.min_tokens, part.lengths > options.max_tokens
        kept = np.flatnonzero(~short & ~long)
        counts.update(too_short=int(short.sum()), too_long=int(long.sum()), kept=len(kept))
        yield part.take(kept)
    if not counts["kept"]:
        raise ZspError(f"no training sentence has {options.min_tokens} to {options.max_tokens} tokens")
