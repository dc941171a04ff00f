"""The train, dev and test sentences of a tagging task, from files or from tensorflow-datasets."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, Literal, NamedTuple, get_args

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.held_out import drop_held_out, sentence_key
from zsp_jax.pretraining.corpus.datasets import prepared_builder
from zsp_jax.pretraining.corpus.storage import require_array_record
from zsp_jax.pretraining.corpus.vocabulary import check_tags_match, count_tags
from zsp_jax.tagging.scores import is_entity_label
from zsp_jax.treebanks.tagged import Layout, TaggedSentence, read_for_task

TaggingTask = Literal["pos", "pos-fine", "ner", "supertag"]
TASKS = get_args(TaggingTask)

# What the datasets of the catalogue call their splits, and each task's labels.
_SPLIT_NAMES = (("train",), ("dev", "validation"), ("test",))
_FEATURES = {
    "pos": ("upos", "pos"),
    "pos-fine": ("xpos",),
    "ner": ("ner", "ner_tags", "tags"),
    "supertag": ("supertags", "types", "tags"),
}
_DEV_EVERY = 10  # where dev is of no use, every tenth training sentence takes its place


class TaggedSplits(NamedTuple):
    """The sentences to train on, to choose the epoch on, and to score."""

    train: list[TaggedSentence]
    dev: list[TaggedSentence]
    test: list[TaggedSentence]


def read_splits(
    task: TaggingTask, train: StrPath, dev: StrPath, test: StrPath, layout: Layout | None = None
) -> TaggedSplits:
    """Read a tagging task's three files, for `finetune`.

    Args:
        task: "pos", "pos-fine", "ner" or "supertag". In CoNLL-U, "pos" reads UPOS and "pos-fine" XPOS, or
            UPOS with FEATS where a file has no XPOS.
        train: The file to train on.
        dev: The file on which the epoch is chosen.
        test: The file to score.
        layout: Where the files keep their words and tags. By default that is detected.

    Returns:
        The tagged sentences, as `train`, `dev` and `test`.
    """
    splits = []
    for path in (train, dev, test):
        splits.append(_check_labels(task, path, read_for_task(path, layout or Layout(), task)))
    return _checked(task, TaggedSplits(*splits))


def load_splits(task: TaggingTask, name: str, data_dir: StrPath | None = None) -> TaggedSplits:
    """Load a tagging task from tensorflow-datasets, for `finetune`.

    Args:
        task: "pos", "pos-fine", "ner" or "supertag".
        name: The dataset, such as "conll2002/nl".
        data_dir: Where datasets are kept. One that is not there yet is downloaded.

    Returns:
        The tagged sentences, as `train`, `dev` and `test`.
    """
    require_array_record()
    builder = prepared_builder(name, data_dir)
    info = builder.info
    tag_feature = _first_of(_FEATURES[task], list(info.features), name, "feature")
    word_feature = _first_of(("tokens", "words"), list(info.features), name, "feature")

    def sentences(split: str) -> Iterator[TaggedSentence]:
        for number, example in enumerate(builder.as_data_source(split=split), 1):
            words = _strings(example[word_feature], info.features[word_feature])
            tags = _strings(example[tag_feature], info.features[tag_feature])
            if "upos" in example:  # Universal Dependencies keeps range lines, whose tag is _
                is_word = [tag != "_" for tag in _strings(example["upos"], info.features["upos"])]
                words, tags = tuple(compress(words, is_word)), tuple(compress(tags, is_word))
            if words:
                yield TaggedSentence(words, tags, number)

    splits = []
    for names in _SPLIT_NAMES:
        split = _first_of(names, list(info.splits), name, "split")
        splits.append(_check_labels(task, f"{name}[{split}]", list(sentences(split))))
    return _checked(task, TaggedSplits(*splits))


def keep_apart(splits: TaggedSplits) -> tuple[TaggedSplits, dict[str, int]]:
    """Remove test sentences from dev, and both from training. The test sentences stay as they are.

    Returns the splits and three counts: `held_out_dropped` from training, `dev_dropped`, and
    `dev_from_train`, the training sentences that became the dev set because nothing else was left of it.
    """
    test_keys = {sentence_key(sentence.words) for sentence in splits.test}
    dev = [sentence for sentence in splits.dev if sentence_key(sentence.words) not in test_keys]
    train, dropped = drop_held_out(splits.train, [*splits.dev, *splits.test])
    counts = {"held_out_dropped": dropped, "dev_dropped": len(splits.dev) - len(dev), "dev_from_train": 0}
    if not dev:
        before, dev = len(train), train[::_DEV_EVERY]
        train, _ = drop_held_out(train, dev)
        counts["dev_from_train"] = before - len(train)
    return TaggedSplits(train, dev, splits.test), counts


def _check_labels(
    task: TaggingTask, source: StrPath, sentences: list[TaggedSentence]
) -> list[TaggedSentence]:
    advice = "choose the column with --tag-column"
    if not sentences:
        raise InputError(source, None, "holds no sentences")
    tags = set(count_tags(sentences))
    if task == "ner" and (wrong := {tag for tag in tags if not is_entity_label(tag)}):
        sentence = next(sentence for sentence in sentences if wrong.intersection(sentence.tags))
        tag = next(tag for tag in sentence.tags if tag in wrong)
        cause = f"this sentence has the label {tag!r}, but entities need O, B-X or I-X; {advice}"
        raise InputError(source, sentence.line, cause)
    if task != "ner" and "O" in tags and len(tags) > 1 and all(map(is_entity_label, tags)):
        raise InputError(source, None, f"these are entity labels, not {task} tags; {advice}")
    if tags == {"_"}:
        raise InputError(source, None, f"every tag is _; {advice}")
    return sentences


def _checked(task: TaggingTask, splits: TaggedSplits) -> TaggedSplits:
    train = count_tags(splits.train)
    check_tags_match("the dev data", count_tags(splits.dev), train, "the training data")
    check_tags_match("the test data", count_tags(splits.test), train, "the training data")
    if len(train) < 2:
        raise ZspError(f"all training words have the same {task} label, so there is nothing to learn")
    return splits


def _first_of(wanted: Sequence[str], present: Sequence[str], dataset: str, kind: str) -> str:
    for name in wanted:
        if name in present:
            return name
    raise ZspError(f"{dataset} has no {kind} called {' or '.join(wanted)}, only {', '.join(present)}")


def _strings(values: Any, feature: Any) -> tuple[str, ...]:
    names = getattr(feature.feature, "names", None)  # a ClassLabel has them
    return tuple(names[value] if names else value.decode() for value in values)
