"""Turn tagged sentences and text into a corpus, with the sanitation of the tagBERT paper (3.1)."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.buckets import bucket_errors, locate
from zsp_jax.files.finding import readable_name
from zsp_jax.files.reading import StrPath
from zsp_jax.files.versioned import write_json
from zsp_jax.files.workers import OrderedMap, worker_pool
from zsp_jax.pretraining.corpus import datasets, spill
from zsp_jax.pretraining.corpus.destination import check_outside, draft_and_work
from zsp_jax.pretraining.corpus.encoding import Encoding, encode_partition, forget_words
from zsp_jax.pretraining.corpus.joined import Joined, join, number_all, split_all
from zsp_jax.pretraining.corpus.options import PrepareOptions
from zsp_jax.pretraining.corpus.overlap import GappedOverlap, Overlap
from zsp_jax.pretraining.corpus.records import require_array_record
from zsp_jax.pretraining.corpus.shards import (
    Shard,
    WordsAndTags,
    check_column_is_read,
    tagged_shards,
    untagged_shards,
)
from zsp_jax.pretraining.corpus.storage import CorpusInfo, vocabulary_sha256
from zsp_jax.pretraining.corpus.vocabulary import (
    check_tags_match,
    choose_tags,
    count_tags,
    tag_numbers,
    train_wordpiece,
    without_unknown,
)
from zsp_jax.pretraining.corpus.work import remembered
from zsp_jax.pretraining.corpus.writing import write_corpus
from zsp_jax.progress import track
from zsp_jax.text.kinds import kind_by_name
from zsp_jax.text.sentences import find_files
from zsp_jax.tokens.subwords import WordSplitter
from zsp_jax.tokens.tokenized import TokenizedSentences, encode
from zsp_jax.training.limits import MAX_WORD_CHARACTERS
from zsp_jax.treebanks.reading import read_trees
from zsp_jax.treebanks.tagged import Layout, TaggedSentence, detect_format, read_tagged
from zsp_jax.treebanks.tagged.layout import UNKNOWN_TAG_NAME

_TOKENIZER_WORDS = 20_000_000  # a tokenizer is trained on a random sample of about this many words
_DEV_SHARE, _MOST_DEV_SENTENCES = 0.05, 2_000  # set aside if no dev file is named
_SHARDS_WORTH_WORKERS = 3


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
    untagged: Sequence[StrPath] = (),
    exclude_text: Sequence[StrPath] = (),
) -> Prepared:
    """Write a corpus to `output`, a folder or a bucket path. An interrupted call resumes.

    `train` are tagged files, and `untagged` files of text, folders or `tfds:NAME`. `dev` is tagged if there
    are `train` files, and otherwise text; without any, some sentences are set aside. None of it is dropped.
    The sentences of `exclude`, tagged files or treebanks, and of `exclude_text` are kept out of training.
    """
    require_array_record()
    if not train and not untagged:
        raise ZspError("there is no text to prepare; name tagged files with --train, or text with --untagged")
    texts = [*untagged, *exclude_text, *([] if train else dev)]
    check_column_is_read(texts, options)
    check_outside(output, texts)
    with draft_and_work(output) as (draft, work):
        sources = [tagged_shards(path, options.layout) for path in train]
        sources += [untagged_shards(source, options) for source in untagged]
        counts: Counter[str] = Counter()
        dev_files = {path: _read_dev(path, bool(train), options, counts) for path in dev}
        excluded = {os.fspath(path): _read_excluded(path, options) for path in exclude}
        excluded |= {os.fspath(source): _read_excluded_text(source, options) for source in exclude_text}
        overlap, gapped = _overlap(dev_files.values(), excluded.values(), options.partial_overlap)
        tokenizer = None if options.tokenizer is None else _load_masking_tokenizer(options.tokenizer)

        shards = chain.from_iterable(sources)
        opening = list(islice(shards, _SHARDS_WORTH_WORKERS))
        with worker_pool(options.workers if len(opening) == _SHARDS_WORTH_WORKERS else 1) as in_parallel:
            spilled = _spill(chain(opening, shards), work, (overlap, gapped), in_parallel, counts)
            _check_every_source_gave([*train, *untagged], spilled, counts)
            partitions = spill.partitions_of(work, spilled, 0 if dev else _dev_size(counts), bool(train))
            survey = _survey(partitions, work, tokenizer is None, in_parallel, counts)
            dev_sentences = list(chain.from_iterable(dev_files.values())) or _set_aside(survey.dev, counts)
            tags = _tag_vocabulary(survey.tags, dev_files, options) if train else [UNKNOWN_TAG_NAME]
            _count_coverage(tags, survey.tags, dev_sentences, counts)
            if tokenizer is None:
                saved = work / partitions[0].name("tokenizer", options.vocab_size)
                tokenizer = remembered(saved, partial(train_wordpiece, survey.words, options.vocab_size or 0))

            encode_one = partial(encode_partition, work=work, encoding=_encoding(tokenizer, tags, options))
            splits = {
                "train": _counted(in_parallel(encode_one, track(partitions, "tokenising")), options, counts),
                "dev": [_encode_dev(dev_sentences, tokenizer, tags, options.max_tokens)],
            }
            info = write_corpus(
                draft, splits, tokenizer, tags, overlap.fingerprints, options.max_tokens, False
            )
        files = {"train": train, "untagged": untagged, "dev": dev, "exclude": [*exclude, *exclude_text]}
        report = {role: _names(paths) for role, paths in files.items()}
        write_json(locate(draft / "report.json"), 1, {**report, "counts": counts})
    summaries = {path: (len(sentences), sentences[0]) for path, sentences in excluded.items()}
    return Prepared(info, counts, spilled[0].examples, summaries)


def _read_dev(
    path: StrPath, is_tagged: bool, options: PrepareOptions, counts: Counter[str]
) -> list[TaggedSentence]:
    read: list[WordsAndTags] = []
    if is_tagged:
        read += [(words, tags) for words, tags, _ in read_tagged(path, options.layout)]
    else:
        for shard in untagged_shards(path, _dev_text_options(path, options)):
            read += shard.read()
    if not read:
        raise InputError(path, None, "holds no sentences")
    return [_dev_sentence(words, tags, counts) for words, tags in read]


def _dev_text_options(path: StrPath, options: PrepareOptions) -> PrepareOptions:
    """One dev file of tagged words can serve all the corpora of a mixture, although it is no table."""
    if kind_by_name(path) == "tsv":
        try:
            next(untagged_shards(path, replace(options, kind="tsv")), None)
        except InputError:
            return replace(options, kind="conll")
    return options


def _dev_sentence(words: Sequence[str], tags: Sequence[str], counts: Counter[str]) -> TaggedSentence:
    counts["dev"] += 1
    return TaggedSentence(
        tuple(spill.cut_words(words, counts)), tuple(tags or [UNKNOWN_TAG_NAME] * len(words)), 0
    )


def _dev_size(counts: Counter[str]) -> int:
    """They are tagged sentences, if there are any."""
    candidates = counts["read"] - counts["untagged"] or counts["read"]
    return max(1, min(int(_DEV_SHARE * candidates), _MOST_DEV_SENTENCES))


def _set_aside(sentences: list[Joined], counts: Counter[str]) -> list[TaggedSentence]:
    counts["dev"] = counts["set_aside"] = len(sentences)
    if counts["read"] == counts["overlap"] + counts["duplicates"] + len(sentences):
        raise ZspError("there are too few distinct sentences to set some aside; name a dev file with --dev")
    dev = []
    for words, tags in sentences:
        dev.append(_dev_sentence(split_all([words]), split_all([tags]), Counter()))
    return dev


def _read_excluded(path: StrPath, options: PrepareOptions) -> list[tuple[str, ...]]:
    encoding = options.exclude_encoding or options.layout.encoding
    column = options.exclude_word_column or options.layout.word_column
    try:
        if kind_by_name(path) == "trees":
            sentences = [tree.words for tree in read_trees(path, encoding=encoding)]
        else:
            layout = Layout(column if detect_format(path, encoding) == "columns" else None, encoding=encoding)
            sentences = [sentence.words for sentence in read_tagged(path, layout, tags=False)]
    except InputError as error:
        raise _with_exclude_option(error) from None
    if not sentences:
        raise InputError(path, None, "holds no sentences")
    return sentences


def _read_excluded_text(source: StrPath, options: PrepareOptions) -> list[tuple[str, ...]]:
    is_dataset = os.fspath(source).startswith(datasets.PREFIX)
    sentences: list[tuple[str, ...]] = []
    for path in [source] if is_dataset else find_files(source):
        try:
            for shard in untagged_shards(path, _excluded_text_options(path, options)):
                sentences += [tuple(words) for words, _ in shard.read()]
        except InputError as error:
            raise _with_exclude_option(error) from None
    if not sentences:
        raise InputError(source, None, "holds no sentences")
    return sentences


def _excluded_text_options(path: StrPath, options: PrepareOptions) -> PrepareOptions:
    """The name wins over the training text's kind: a misread file would exclude nothing, in silence."""
    kind = kind_by_name(path) or options.kind
    column = options.column
    if kind == "conll" and options.exclude_word_column:
        column = str(options.exclude_word_column)
    layout = replace(options.layout, encoding=options.exclude_encoding or options.layout.encoding)
    return replace(options, kind=kind, column=column, layout=layout)


def _with_exclude_option(error: InputError) -> InputError:
    return InputError(error.path, error.line, error.cause.replace("--encoding", "--exclude-encoding"))


def _overlap(
    dev: Iterable[list[TaggedSentence]], excluded: Iterable[list[tuple[str, ...]]], partial: bool
) -> tuple[Overlap, GappedOverlap]:
    whole = [sentence.words for sentence in chain.from_iterable(dev)]
    others = list(chain.from_iterable(excluded))
    return Overlap.of(number_all(list(map(join, whole + others)))), GappedOverlap(others if partial else [])


def _load_masking_tokenizer(name: str) -> Any:
    from zsp_jax.models.huggingface.loading import load_tokenizer

    tokenizer = load_tokenizer(name)
    if tokenizer.mask_token_id is None:
        raise ZspError(f"the tokenizer of {name} has no mask token")
    return tokenizer


def _spill(
    shards: Iterable[Shard], work: Path, overlap: Any, in_parallel: OrderedMap, counts: Counter[str]
) -> list[spill.Spilled]:
    """How a file begins is compared with the tags that began the ones before."""
    spilled = []
    earlier_tags: set[str] = set()
    warned_of: set[str] = set()
    for shard in in_parallel(
        partial(spill.spill, work=work, overlap=overlap), track(shards, "reading shards")
    ):
        if earlier_tags:
            check_tags_match(shard.source, shard.opening_tags, earlier_tags, "the training files before it")
        earlier_tags.update(without_unknown(shard.opening_tags))
        if shard.warning and shard.source not in warned_of:
            warned_of.add(shard.source)
            warnings.warn(shard.warning, ZspWarning, stacklevel=1)
        counts.update(shard.counts, shards=1, resumed_shards=int(shard.is_resumed))
        spilled.append(shard)
    return spilled


def _check_every_source_gave(
    sources: Sequence[StrPath], spilled: list[spill.Spilled], counts: Counter[str]
) -> None:
    filled = {shard.source for shard in spilled if shard.counts["read"]}
    for source in sources:
        if os.fspath(source) not in filled:
            raise InputError(source, None, "holds no sentences: there is no text in it")
    if counts["overlap"] == counts["read"]:
        raise ZspError(f"all {counts['read']:,} training sentences also occur in the dev or excluded files")


def _survey(
    partitions: list[spill.Partition],
    work: Path,
    needs_words: bool,
    in_parallel: OrderedMap,
    counts: Counter[str],
) -> spill.Survey:
    """All the partitions' surveys in one, whose words are a random sample."""
    sampled = spill.buckets_for(_TOKENIZER_WORDS / counts["words"]) if needs_words else 0
    survey_one = partial(spill.survey, work=work, buckets_with_words=sampled)
    tags: Counter[str] = Counter()
    words: Counter[str] = Counter()
    dev = []
    for survey in in_parallel(survey_one, track(partitions, "removing duplicates")):
        counts["duplicates"] += survey.duplicates
        tags.update(survey.tags)
        words.update({word: n for word, n in survey.words.items() if len(word) <= MAX_WORD_CHARACTERS})
        dev += survey.dev
    return spill.Survey(counts["duplicates"], tags, words, dev)


def _tag_vocabulary(
    train_tags: Counter[str], dev_files: dict[StrPath, list[TaggedSentence]], options: PrepareOptions
) -> list[str]:
    if not train_tags:
        raise ZspError("every tagged sentence also occurs in the dev or excluded files")
    if len(train_tags) == 1:
        raise ZspError(f"every word has the tag {next(iter(train_tags))!r}; choose another --tag-column")
    for path, sentences in dev_files.items():
        check_tags_match(path, count_tags(sentences), train_tags, "the training files")
    return choose_tags(train_tags, options.tag_coverage, options.tag_count)


def _count_coverage(
    tags: list[str], train_tags: Counter[str], dev: list[TaggedSentence], counts: Counter[str]
) -> None:
    """Among the words that came with a tag."""
    counts["distinct_tags"] = len(without_unknown(train_tags))
    for split, found in (("train", train_tags), ("dev", count_tags(dev))):
        counts[f"{split}_words"] = without_unknown(found).total()
        counts[f"{split}_known"] = sum(found[tag] for tag in tags[1:])


def _encoding(tokenizer: Any, tags: list[str], options: PrepareOptions) -> Encoding:
    portable = tokenizer.backend_tokenizer.to_str() if tokenizer.is_fast else tokenizer
    return Encoding(portable, vocabulary_sha256(tokenizer), tags, options.min_tokens, options.max_tokens)


def _counted(
    parts: Iterable[tuple[TokenizedSentences, Counter[str]]], options: PrepareOptions, counts: Counter[str]
) -> Iterator[TokenizedSentences]:
    for sentences, own_counts in parts:
        counts.update(own_counts)
        yield sentences
    forget_words()
    if not counts["kept"]:
        raise ZspError(f"no training sentence has {options.min_tokens} to {options.max_tokens} tokens")


def _encode_dev(
    sentences: list[TaggedSentence], tokenizer: Any, tags: list[str], max_tokens: int
) -> TokenizedSentences:
    words = [sentence.words for sentence in sentences]
    return encode(WordSplitter(tokenizer), words, tag_numbers(sentences, tags), max_tokens)


def _names(paths: Sequence[StrPath]) -> list[str]:
    return [readable_name(Path(path).name) for path in paths]
