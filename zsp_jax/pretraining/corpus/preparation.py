"""Turn tagged sentences and text into a corpus, with the sanitation of the tagBERT paper (3.1).

`_make` has the steps in order. Each works on shards or partitions in parallel, and keeps its results, so that
an interrupted call resumes.
"""

import os
import secrets
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.buckets import bucket_errors
from zsp_jax.files.finding import readable_name
from zsp_jax.files.outputs.ownership import file_sha256
from zsp_jax.files.reading import StrPath
from zsp_jax.files.workers import OrderedMap, worker_pool
from zsp_jax.pretraining.corpus.datasets import is_dataset
from zsp_jax.pretraining.corpus.options import PrepareOptions
from zsp_jax.pretraining.corpus.records import require_array_record
from zsp_jax.pretraining.corpus.steps import joined, spill
from zsp_jax.pretraining.corpus.steps.cleaning import Cleaning, HeldOut, Survey, set_aside
from zsp_jax.pretraining.corpus.steps.destination import Workplace, check_outside, read_report, workplace
from zsp_jax.pretraining.corpus.steps.evaluation_sets import read_dev, read_excluded
from zsp_jax.pretraining.corpus.steps.shards import Shard, tagged_shards, untagged_shards
from zsp_jax.pretraining.corpus.steps.tokenizing import Tokenizing, portable
from zsp_jax.pretraining.corpus.steps.work import Piece, name_for, remembered
from zsp_jax.pretraining.corpus.steps.writing import write_corpus
from zsp_jax.pretraining.corpus.storage import VERSION, CorpusInfo, PreparedCorpus
from zsp_jax.pretraining.corpus.vocabulary import (
    check_tags_match,
    choose_tags,
    train_wordpiece,
    without_unknown,
    wordpiece_tokenizer,
)
from zsp_jax.progress import track
from zsp_jax.text.sentences import check_column_is_read, find_files
from zsp_jax.training.limits import MAX_WORD_CHARACTERS
from zsp_jax.treebanks.tagged.layout import UNKNOWN_TAG_NAME

_TOKENIZER_WORDS = 20_000_000  # a tokenizer is trained on a random sample of about this many words
_SHARDS_WORTH_WORKERS = 3


class Prepared(NamedTuple):
    """What `prepare` made. If the corpus was there already, there are no `examples` and no `excluded`."""

    info: CorpusInfo
    counts: dict[str, int]  # training sentences read and dropped, and words with known tags
    examples: list[tuple[str, str]]  # the first words and tags read
    excluded: dict[str, tuple[int, tuple[str, ...]]]  # each file's number of sentences, and its first


class _Sources(NamedTuple):
    train: Sequence[StrPath]
    untagged: Sequence[StrPath]
    dev: Sequence[StrPath]
    exclude: Sequence[StrPath]
    exclude_text: Sequence[StrPath]


@bucket_errors()
def prepare(
    train: Sequence[StrPath],
    dev: Sequence[StrPath],
    output: StrPath,
    options: PrepareOptions,
    exclude: Sequence[StrPath] = (),
    untagged: Sequence[StrPath] = (),
    exclude_text: Sequence[StrPath] = (),
    *,
    overwrite: bool = False,
) -> Prepared:
    """Write a corpus for pretraining. An interrupted call resumes.

    Args:
        train: Tagged files.
        dev: Tagged files if there is any `train`, and otherwise text. Without any, some sentences are set
            aside. No dev sentence is dropped, and none is trained on.
        output: A folder or a bucket path.
        options: How the files are read, cleaned and tokenised.
        exclude: Tagged files or treebanks whose sentences are kept out of training.
        untagged: Text: files, folders, patterns or `tfds:NAME`.
        exclude_text: Text whose sentences are kept out of training.
        overwrite: Replace a corpus of other data or settings, which is otherwise refused.

    Returns:
        The corpus's `info`, and `counts` of the sentences that were read and dropped.
    """
    require_array_record()
    if not train and not untagged:
        raise ZspError("there is no text to prepare; name tagged training files, or untagged text")
    sources = _Sources(train, untagged, dev, exclude, exclude_text)
    texts = [*untagged, *exclude_text, *([] if train else dev)]
    check_outside(output, [*texts, *exclude])
    if not any(map(is_dataset, texts)):
        check_column_is_read(_files_of([*texts, *exclude]), options.text)
    tokenizer = None if options.tokenizer is None else _load_masking_tokenizer(options.tokenizer)

    inputs = _files_of(chain.from_iterable(sources))
    with workplace(output, _recipe(sources, options, tokenizer), inputs, overwrite) as place:
        if place is None:
            return Prepared(PreparedCorpus(output).info, Counter(read_report(output)["counts"]), [], {})
        prepared = _make(sources, options, tokenizer, place)
        files = {"train": train, "untagged": untagged, "dev": dev, "exclude": [*exclude, *exclude_text]}
        place.report.update(
            {role: [readable_name(Path(path).name) for path in paths] for role, paths in files.items()}
        )
        place.report["counts"] = prepared.counts
    return prepared


def _make(sources: _Sources, options: PrepareOptions, tokenizer: Any, place: Workplace) -> Prepared:
    counts: Counter[str] = Counter()
    shards = chain(
        *(tagged_shards(path, options.layout) for path in sources.train),
        *(untagged_shards(source, options.text) for source in sources.untagged),
    )
    dev_files = {
        path: joined.to_table(read_dev(path, bool(sources.train), options), options.documents, counts)
        for path in sources.dev
    }
    excluded = {os.fspath(path): read_excluded(path, options, is_text=False) for path in sources.exclude}
    excluded |= {os.fspath(path): read_excluded(path, options, is_text=True) for path in sources.exclude_text}

    opening = list(islice(shards, _SHARDS_WORTH_WORKERS))
    with worker_pool(options.workers if len(opening) == _SHARDS_WORTH_WORKERS else 1) as in_parallel:
        spilled = _spill(chain(opening, shards), place.work, options.documents, in_parallel, counts)
        _check_every_source_gave([*sources.train, *sources.untagged], spilled)
        partitions = spill.partitions_of(spilled)

        held_out = HeldOut.of(list(excluded.values()), options.partial_overlap)
        if dev_files:
            dev = pyarrow.concat_tables(dev_files.values())
        else:
            dev = set_aside(partitions, spilled, held_out)
            counts["set_aside"] = len(dev)
        counts["dev"], held_out = len(dev), held_out.with_dev(dev)
        sampled_hashes = 0 if tokenizer else spill.HASHES * _TOKENIZER_WORDS // counts["words"]
        cleaning = Cleaning(held_out, sampled_hashes)
        survey = _survey(partitions, cleaning, in_parallel, counts)

        tags = _tag_vocabulary(survey.tags, dev_files, options) if sources.train else [UNKNOWN_TAG_NAME]
        _count_coverage(tags, survey.tags, _count_tags(dev), counts)
        tokenizer = tokenizer or _new_tokenizer(survey.words, options.vocab_size or 0, place.work)

        tokenizing = Tokenizing(cleaning, portable(tokenizer), tags, options)
        splits = {"train": tokenizing.train(partitions, in_parallel, counts), "dev": tokenizing.dev(dev)}
        info = write_corpus(
            place.draft,
            splits,
            tokenizer,
            tags,
            held_out.overlap.fingerprints,
            options.token_limit,
            options.documents,
        )

    examples = next(shard.examples for shard in spilled if shard.counts["read"])
    summaries = {path: (len(found), tuple(found[0].words)) for path, (found, _) in excluded.items()}
    return Prepared(info, counts, [(word, tag) for word, tag in examples], summaries)


def _files_of(sources: Iterable[StrPath]) -> list[str]:
    return find_files([source for source in sources if not is_dataset(source)])


def _recipe(sources: _Sources, options: PrepareOptions, tokenizer: Any) -> dict[str, Any]:
    """All that decides the corpus. A dataset goes by its name, and a pipe is never the same twice."""
    recipe = asdict(replace(options, workers=1, max_tokens=options.token_limit))
    recipe |= {"version": VERSION, "tokenizer": tokenizer and portable(tokenizer).sha256}
    for role, paths in sources._asdict().items():
        digests = [
            file_sha256(file) if os.path.isfile(file) else secrets.token_hex() for file in _files_of(paths)
        ]
        recipe[role] = [*digests, *(os.fspath(path) for path in paths if is_dataset(path))]
    return recipe


def _load_masking_tokenizer(name: str) -> Any:
    from zsp_jax.models.huggingface.loading import load_tokenizer

    tokenizer = load_tokenizer(name)
    if tokenizer.mask_token_id is None:
        raise ZspError(f"the tokenizer of {name} has no mask token")
    return tokenizer


def _spill(
    shards: Iterable[Shard], work: Path, documents: bool, in_parallel: OrderedMap, counts: Counter[str]
) -> list[spill.Spilled]:
    """How a file begins is compared with the tags that began the ones before."""
    spilled = []
    earlier_tags: set[str] = set()
    warned_of: set[str] = set()
    for shard in in_parallel(
        partial(spill.spill, work=work, documents=documents), track(shards, "reading shards")
    ):
        opening_tags = without_unknown(Counter(shard.opening_tags))
        if earlier_tags:
            check_tags_match(shard.source, opening_tags, earlier_tags, "the training files before it")
        earlier_tags.update(opening_tags)
        if shard.warning and shard.source not in warned_of:
            warned_of.add(shard.source)
            warnings.warn(shard.warning, ZspWarning, stacklevel=1)
        counts.update(shard.counts, shards=1, resumed_shards=int(shard.is_resumed))
        spilled.append(shard)
    return spilled


def _check_every_source_gave(sources: Sequence[StrPath], spilled: list[spill.Spilled]) -> None:
    filled = {shard.source for shard in spilled if shard.counts["read"]}
    for source in sources:
        if os.fspath(source) not in filled:
            raise InputError(source, None, "holds no sentences: there is no text in it")


def _survey(
    partitions: list[spill.Partition], cleaning: Cleaning, in_parallel: OrderedMap, counts: Counter[str]
) -> Survey:
    """Clean all the partitions, and add up their surveys. The words are a random sample."""
    total = Survey(Counter(), Counter(), Counter())
    for survey in in_parallel(cleaning.survey, track(partitions, "removing duplicates")):
        total.dropped.update(survey.dropped)
        total.tags.update(survey.tags)
        total.words.update({word: n for word, n in survey.words.items() if len(word) <= MAX_WORD_CHARACTERS})
    counts.update(total.dropped)
    counts["overlap"] -= counts["set_aside"]
    if total.dropped.total() < counts["read"]:
        return total
    if counts["set_aside"]:
        raise ZspError("too few sentences differ from one another to set some aside; name a dev file")
    raise ZspError(f"all {counts['read']:,} training sentences also occur in the dev or excluded files")


def _count_tags(rows: pyarrow.Table) -> Counter[str]:
    return joined.count_all(joined.numbered_tags(rows))


def _tag_vocabulary(
    train_tags: Counter[str], dev_files: dict[StrPath, pyarrow.Table], options: PrepareOptions
) -> list[str]:
    if not train_tags:
        raise ZspError("every tagged sentence also occurs in the dev or excluded files")
    if len(train_tags) == 1:
        raise ZspError(f"every word has the tag {next(iter(train_tags))!r}; choose another `tag_column`")
    for path, rows in dev_files.items():
        check_tags_match(path, _count_tags(rows), train_tags, "the training files")
    return choose_tags(train_tags, options.tag_coverage, options.tag_count)


def _count_coverage(
    tags: list[str], train_tags: Counter[str], dev_tags: Counter[str], counts: Counter[str]
) -> None:
    """Count the words that came with a tag, and those whose tag is kept."""
    counts["distinct_tags"] = len(without_unknown(train_tags))
    for split, found in (("train", train_tags), ("dev", dev_tags)):
        counts[f"{split}_words"] = without_unknown(found).total()
        counts[f"{split}_known"] = sum(found[tag] for tag in tags[1:])


def _new_tokenizer(words: Counter[str], size: int, work: Path) -> Any:
    def train() -> Piece:
        return Piece(pyarrow.table({"token": train_wordpiece(words, size)}), {})

    tokens = remembered(work / name_for("tokenizer", list(words.items()), size), train).table["token"]
    return wordpiece_tokenizer(tokens.to_pylist())
