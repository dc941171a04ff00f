"""The train, dev and test sentences of a tagging task, from files or from tensorflow-datasets."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any, NamedTuple

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.reading import StrPath
from zsp_jax.pretraining.corpus.vocabulary import check_tags_match
from zsp_jax.tagging.scores import is_entity_label
from zsp_jax.treebanks.tagged import FEATS, UPOS, XPOS, Layout, TaggedSentence, detect_format, read_tagged

TASKS = ("pos", "pos-fine", "ner", "supertag")

# What the datasets of the catalogue call their splits, and each task's labels.
_SPLIT_NAMES = (("train",), ("dev", "validation"), ("test",))
_FEATURES = {
    "pos": ("upos", "pos"),
    "pos-fine": ("xpos",),
    "ner": ("ner", "ner_tags", "tags"),
    "supertag": ("supertags", "types", "tags"),
}


class TaggedSplits(NamedTuple):
    train: list[TaggedSentence]
    dev: list[TaggedSentence]
    test: list[TaggedSentence]


def read_splits(
    task: str, train: StrPath, dev: StrPath, test: StrPath, layout: Layout | None = None
) -> TaggedSplits:
    """In CoNLL-U, `pos` reads UPOS and `pos-fine` XPOS, or UPOS with FEATS where a file has no XPOS."""
    return _checked(
        task, TaggedSplits(*(_read_file(task, path, layout or Layout()) for path in (train, dev, test)))
    )


def load_splits(task: str, name: str, data_dir: StrPath | None = None) -> TaggedSplits:
    """A dataset such as conll2002/nl, which is downloaded if `data_dir` does not hold it yet."""
    with redirect_stdout(sys.stderr):  # TFDS reports its progress on standard output
        builder = _prepared_builder(name, data_dir)
    info = builder.info
    feature = _first_of(_FEATURES[task], list(info.features), name, "feature")
    words = _first_of(("tokens", "words"), list(info.features), name, "feature")

    def sentences(split: str) -> Iterator[TaggedSentence]:
        for number, example in enumerate(builder.as_data_source(split=split), 1):
            columns = [_strings(example[key], info.features[key]) for key in (words, feature)]
            if "upos" in example:  # Universal Dependencies keeps range lines, whose tag is _
                upos = _strings(example["upos"], info.features["upos"])
                columns = [tuple(x for x, tag in zip(c, upos, strict=True) if tag != "_") for c in columns]
            if columns[0]:
                yield TaggedSentence(columns[0], columns[1], number)

    splits = [_first_of(names, list(info.splits), name, "split") for names in _SPLIT_NAMES]
    return _checked(
        task, TaggedSplits(*(_check_labels(task, f"{name}[{s}]", list(sentences(s))) for s in splits))
    )


def _read_file(task: str, path: StrPath, layout: Layout) -> list[TaggedSentence]:
    def column(number: int | None) -> list[TaggedSentence]:
        return list(read_tagged(path, replace(layout, tag_column=number)))

    conllu = (layout.format or detect_format(path, layout.encoding)) == "conllu"
    if layout.tag_column or not conllu:
        return _check_labels(task, path, column(layout.tag_column))
    sentences = column(UPOS if task == "pos" else XPOS)
    if task == "pos-fine" and all(tag == "_" for sentence in sentences for tag in sentence.tags):
        sentences = [
            coarse._replace(tags=tuple(map("|".join, zip(coarse.tags, features.tags, strict=True))))
            for coarse, features in zip(column(UPOS), column(FEATS), strict=True)
        ]
    return _check_labels(task, path, sentences)


def _check_labels(task: str, source: StrPath, sentences: list[TaggedSentence]) -> list[TaggedSentence]:
    advice = "choose the column with --tag-column"
    if not sentences:
        raise InputError(source, None, "holds no sentences")
    tags = {tag for sentence in sentences for tag in sentence.tags}
    if task == "ner" and (wrong := {tag for tag in tags if not is_entity_label(tag)}):
        line, tag = next((s.line, tag) for s in sentences for tag in s.tags if tag in wrong)
        cause = f"this sentence has the label {tag!r}, but entities need O, B-X or I-X; {advice}"
        raise InputError(source, line, cause)
    if task != "ner" and "O" in tags and len(tags) > 1 and all(map(is_entity_label, tags)):
        raise InputError(source, None, f"these are entity labels, not {task} tags; {advice}")
    if tags == {"_"}:
        raise InputError(source, None, f"every tag is _; {advice}")
    return sentences


def _checked(task: str, splits: TaggedSplits) -> TaggedSplits:
    train, dev, tested = (Counter(tag for sentence in split for tag in sentence.tags) for split in splits)
    check_tags_match("the dev data", dev, train, "the training data")
    check_tags_match("the test data", tested, train, "the training data")
    if len(train) < 2:
        raise ZspError(f"all training words have the same {task} label, so there is nothing to learn")
    test = [sentence.words for sentence in splits.test]
    for name, other in (("training", splits.train), ("dev", splits.dev)):
        seen = {sentence.words for sentence in other}
        if (shared := sum(words in seen for words in test)) > len(test) / 2:
            message = f"{shared} of the {len(test)} test sentences are also {name} sentences"
            warnings.warn(message, ZspWarning, stacklevel=3)
    return splits


def _prepared_builder(name: str, data_dir: StrPath | None) -> Any:
    import tensorflow_datasets as tfds

    if ":" in name.partition("/")[0] and not name.partition(":")[2][:1].isdigit():
        raise ZspError(f"{name} is a community dataset; only catalogue names such as conll2002/nl are read")
    try:
        builder = tfds.builder(name, data_dir=data_dir, file_format="array_record")
        if not builder.is_prepared():
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    except Exception as error:  # each dataset's script fails in its own way
        raise ZspError(f"could not load the dataset {name}: {str(error).strip().splitlines()[0]}") from None
    return builder


def _first_of(wanted: Sequence[str], present: Sequence[str], dataset: str, kind: str) -> str:
    for name in wanted:
        if name in present:
            return name
    raise ZspError(f"{dataset} has no {kind} called {' or '.join(wanted)}, only {', '.join(present)}")


def _strings(values: Any, feature: Any) -> tuple[str, ...]:
    names = getattr(feature.feature, "names", None)  # a ClassLabel has them
    return tuple(names[value] if names else value.decode() for value in values)
