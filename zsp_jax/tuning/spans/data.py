"""Gather a span parser's training and dev examples, and keep the record of where they came from."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.files.terminal import write_safely
from zsp_jax.held_out import sentence_key
from zsp_jax.parsing.inputs.batch import BatchBuilder
from zsp_jax.parsing.provenance import ANOTHER_PARSER, SUPERVISION, Teacher, TuningCorpus
from zsp_jax.parsing.schemes import scheme_of
from zsp_jax.treebanks.gold import Gold
from zsp_jax.trees.punctuation import is_punctuation
from zsp_jax.tuning.heads.candidates import corpus_name
from zsp_jax.tuning.spans.examples import Example, marks_functions
from zsp_jax.tuning.spans.sources import Corpus
from zsp_jax.tuning.spans.teaching import Teachers

_DEV_SHARE, _MOST_DEV = 20, 500  # without dev trees, one gold tree in so many is set aside, up to so many
_FEW_TREES = 200  # with fewer, none can be spared


@dataclass
class TrainingData:
    """A run's training and dev examples, how often an epoch reads each, and its corpora's records."""

    dev: list[Example]
    examples: list[Example] = field(default_factory=list)
    repeats: list[float] = field(default_factory=list)
    records: list[TuningCorpus] = field(default_factory=list)


def examples_of(treebank: Gold, labelled: bool) -> list[Example]:
    """Make examples of a treebank that was read with its punctuation, which only labelled trees keep."""
    trees = [sentence.tree for sentence in treebank.unfiltered or treebank.sentences if sentence.tree.words]
    scheme, has_functions = scheme_of(trees), labelled and marks_functions(trees)
    examples = [Example.of(tree, scheme, has_functions) for tree in trees]
    if labelled:
        return examples
    unlabelled = []
    for example in examples:
        in_chart = tuple(not is_punctuation(word) for word in example.words)
        if sum(in_chart) > 1:
            unlabelled.append(Example(example.words, in_chart, example.tree.restricted_to(in_chart)))
    return unlabelled


def gather(
    corpora: Sequence[Corpus],
    dev: Sequence[Gold],
    held_out: Sequence[Gold],
    teachers: Teachers | None,
    builder: BatchBuilder,
    max_tokens: int,
    cache: Path,
    is_first_host: bool,
) -> TrainingData:
    """Make the examples, without any sentence of `dev` or `held_out`, and say what was left out."""
    labelled = builder.options.punctuation == "keep"
    by_corpus = [examples_of(corpus.sentences, labelled) for corpus in corpora]
    data = TrainingData([example for treebank in dev for example in examples_of(treebank, labelled)])
    if not dev:
        data.dev = _set_aside(
            [
                each
                for corpus, own in zip(corpora, by_corpus, strict=True)
                for each in own
                if not corpus.is_raw and not corpus.is_model_labelled
            ]
        )
    test_keys = {
        sentence_key(sentence.words)
        for treebank in held_out
        for sentence in treebank.unfiltered or treebank.sentences
    }
    keys = test_keys | {sentence_key(example.words) for example in data.dev}
    data.dev = _without_test_sentences(data.dev, test_keys, is_first_host)

    for corpus, examples in zip(corpora, by_corpus, strict=True):
        name = corpus_name(corpus.sentences)
        kept = [example for example in examples if sentence_key(example.words) not in keys]
        tokenized = builder.tokenize(kept)
        usable = [
            kept[index] for index in np.flatnonzero(tokenized.fits & (tokenized.token_counts <= max_tokens))
        ]
        if corpus.is_raw and teachers:
            usable = teachers.label(usable, cache, is_first_host)
        if is_first_host:
            left_out = (
                f"{len(examples) - len(kept)} held out, {len(kept) - len(usable)} over {max_tokens} tokens"
            )
            write_safely(sys.stderr, f"{name}: training on {len(usable)} sentences; left out: {left_out}\n")
        data.examples += usable
        data.repeats += [corpus.weight] * len(usable)
        record = TuningCorpus(name, len(usable), corpus.sentences.sha256, corpus.licence)
        if corpus.is_raw and teachers:
            data.records += [replace(record, teacher=preset.as_teacher()) for preset in teachers.presets]
        elif corpus.is_model_labelled:
            data.records.append(replace(record, teacher=Teacher(ANOTHER_PARSER, SUPERVISION[-1])))
        else:
            data.records.append(record)
    if not data.examples:
        raise ZspError(
            f"no sentence is left to train on: each is a dev or test sentence, or over {max_tokens} tokens"
        )
    return data


def _without_test_sentences(dev: list[Example], test_keys: set[str], is_first_host: bool) -> list[Example]:
    """Dev trees choose the weights, so no test sentence may be among them."""
    kept = [example for example in dev if sentence_key(example.words) not in test_keys]
    if is_first_host and len(kept) < len(dev):
        write_safely(sys.stderr, f"dev: {len(kept)} sentences; left out: {len(dev) - len(kept)} held out\n")
    return kept


def _set_aside(gold: Sequence[Example]) -> list[Example]:
    return [] if len(gold) < _FEW_TREES else list(gold[:: max(_DEV_SHARE, len(gold) // _MOST_DEV)])
