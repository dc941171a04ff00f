"""Tune a preset on gold trees, and estimate how it will do on sentences that it has not seen."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.files.settings import check_choice
from zsp_jax.models.config import DTYPES, DType
from zsp_jax.models.huggingface.hub import commit_of
from zsp_jax.parsing.charts.span_scores import CAUSAL_SCORES, SPAN_SCORES, SpanScore
from zsp_jax.parsing.marked import chart_lengths
from zsp_jax.parsing.members import STATES, Ensemble
from zsp_jax.parsing.methods import DEFAULT_METHOD, load_method, method_info
from zsp_jax.parsing.methods.protocol import Tuning
from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.pipeline.opening import Models, by_name, open_sources, stored_name
from zsp_jax.parsing.pipeline.reader import FeatureReader
from zsp_jax.parsing.preset import Options, Preset, TuningCorpus, sentence_hash
from zsp_jax.parsing.schemes import scheme_of
from zsp_jax.parsing.tuning.candidates import candidates, corpus_name, distinct_scores, usable_sentences
from zsp_jax.parsing.tuning.controls import check_controls
from zsp_jax.parsing.tuning.raw_text import read_raw_text
from zsp_jax.parsing.tuning.teachers import Teaching
from zsp_jax.treebanks.gold import Gold, GoldSentence, PunctuationMode, read_gold

Treebanks = Gold | StrPath | Sequence[Gold | StrPath]


def select(
    gold: Treebanks,
    models: Models = (),
    method: str = DEFAULT_METHOD,
    *,
    scores: Sequence[str] | Mapping[str, SpanScore] | None = None,
    top_k: int | None = None,
    layers: int | None = None,
    thorough: bool = False,
    options: Options | None = None,
    licences: Sequence[str] = (),
    dtype: DType = "float32",
    dev: Treebanks = (),
    start_from: Preset | StrPath | None = None,
    partial: bool = False,
    teacher: Parser | Preset | StrPath | None = None,
    controls: bool = True,
    graded: bool = False,
    objectors: bool = False,
) -> Preset:
    """Tune a preset on one or more treebanks, from one pass of each model.

    `models` are names or folders, or adapters by name. `scores` are names, or functions by name.
    `top_k` is the ensemble's size. `layers` keeps to the lowest layers, for speed.
    `thorough` tries every span score. A `Gold` keeps the punctuation mode that it was read with.
    Some methods also stop on `dev`, adapt the preset `start_from`, or learn from `partial` bracketing.
    A vote may be `graded`, and may have `objectors`, whose votes count against.
    With a `teacher`, a preset or "consensus", files are raw text and the teacher's trees stand in for gold.
    With `controls`, a result that does not beat the baselines or random weights gives a warning.
    """
    info, options = method_info(method), options or Options()
    if info.labelled:
        options = replace(options, punctuation="keep")
    treebanks = _read_treebanks(gold, options.punctuation, is_raw=bool(teacher))
    if info.labelled and treebanks[0].punctuation != "keep":
        raise ZspError(f'{method} parses punctuation too, so read its trees with punctuation="keep"')
    options = replace(options, punctuation=treebanks[0].punctuation)
    score_names = _score_names(method, scores, thorough)
    _check_settings(method, top_k, layers, options)
    extras = {
        "dev": dev,
        "start_from": start_from,
        "partial": partial,
        "graded": graded,
        "objectors": objectors,
    }
    for name, value in extras.items():
        if value and name not in info.accepts:
            raise ZspError(f"--{name.replace('_', '-')} does not apply to the method {method}")
    if partial and dev:
        raise ZspError("partial trees cannot score a parser, so --dev does not go with --partial")
    if partial and teacher:
        raise ZspError("a teacher's trees are whole, so --partial does not go with --teacher")
    if licences and len(licences) != len(treebanks):
        raise ZspError(f"there are {len(treebanks)} treebanks but {len(licences)} licences")
    check_choice("dtype", dtype, DTYPES)

    start = start_from if isinstance(start_from, Preset | None) else Preset.load(start_from)
    if start:
        _check_start(
            start, method, models, bool(scores or top_k or layers) or options != Options(options.punctuation)
        )
        models = {name: start.pinned(index) for index, name in enumerate(start.models)}
        layers, options = max(member.layer for member in start.members), start.options
    teaching = Teaching(teacher, dtype) if teacher else None
    models = by_name(models)
    sources = open_sources(models, layers, dtype, options.pooling)
    members = list(start.members) if start else candidates(list(sources.values()), score_names, layers)
    ensemble = Ensemble(members, scores if isinstance(scores, Mapping) else None)
    reader = FeatureReader(list(sources.values()), ensemble, options)

    max_words = min(reader.max_words, info.max_tuning_words)
    sentences, dev_sentences, corpora = [], [], list(start.tuned_on if start else ())
    for index, treebank in enumerate(treebanks):
        usable = usable_sentences(treebank, reader, max_words)
        if teaching:
            usable = teaching.label(usable, reader)
            treebank = treebanks[index] = replace(treebank, sentences=usable)
        sentences += usable
        licence = licences[index] if licences else TuningCorpus.licence
        labeller = teaching.record if teaching else None
        corpora.append(TuningCorpus(corpus_name(treebank), len(usable), treebank.sha256, licence, labeller))
    dev_treebanks = _read_treebanks(dev, options.punctuation) if dev else []
    for treebank in dev_treebanks:
        dev_sentences += usable_sentences(treebank, reader, max_words)
    _check_held_out(dev_sentences, sentences)
    if max(chart_lengths(sentences)) < 3:
        raise ZspError("there is nothing to tune on: no sentence has three or more words")
    yields = _dependency_yields(treebanks + dev_treebanks)
    size = top_k or info.top_k or 0
    tuning = Tuning(
        reader, sentences, options, size, partial, dev_sentences, start, yields, graded, objectors
    )
    tuned = load_method(method).tune(tuning)
    has_estimate = len(tuned.held_out_f1) > 0
    card = (
        {"controls": check_controls(method, tuning, tuned.held_out_f1)} if controls and has_estimate else {}
    )

    hashes = {sentence_hash(sentence.tree.words) for sentence in sentences + dev_sentences}
    hashes |= start.seen_hashes if start else set()
    hashes |= teaching.seen_hashes if teaching else set()
    kept = [members[index] for index in tuned.members]
    used_models = sorted({member.model for member in kept})
    names = tuple(list(sources)[model] for model in used_models)
    return Preset(
        method,
        names,
        tuple(member._replace(model=used_models.index(member.model)) for member in kept),
        options,
        tuned.weights,
        tuned.bias,
        tuple(corpora),
        round(float(np.mean(tuned.held_out_f1)), 1) if has_estimate else None,
        card,
        sentence_hashes="".join(sorted(hashes)),
        settings=tuned.settings,
        tensors=tuned.tensors,
        revisions={name: commit_of(models[name]) for name in names},
    )


def _read_treebanks(gold: Treebanks, punctuation: PunctuationMode, is_raw: bool = False) -> list[Gold]:
    treebanks = []
    for given in [gold] if isinstance(gold, Gold | str | os.PathLike) else gold:
        if not isinstance(given, Gold):
            given = (
                read_raw_text(given, punctuation) if is_raw else read_gold(given, punctuation, split="dev")
            )
        treebanks.append(given)
    if len({treebank.punctuation for treebank in treebanks}) != 1:
        raise ZspError("select needs one or more treebanks, all read with the same punctuation mode")
    return treebanks


def _check_start(start: Preset, method: str, models: Models, chooses_members: bool) -> None:
    if start.method != method:
        raise ZspError(
            f"{start.name or 'the preset to start from'} has the method {start.method}, not {method}"
        )
    named = list(by_name(models))
    if named and named != list(map(stored_name, start.models)):
        raise ZspError(f"the preset to start from reads {', '.join(start.models)}; name no other model")
    if chooses_members:
        raise ZspError("the preset to start from fixes the members and how they are read, so change neither")


def _check_held_out(dev: Sequence[GoldSentence], training: Sequence[GoldSentence]) -> None:
    seen = {sentence.tree.words for sentence in training}
    if (shared := sum(sentence.tree.words in seen for sentence in dev)) > len(dev) / 2:
        raise ZspError(
            f"{shared} of the {len(dev)} dev sentences are also tuned on; "
            "to train on a folder's training files, add --split train"
        )


def _dependency_yields(treebanks: Sequence[Gold]) -> frozenset[str]:
    places = []
    for treebank in treebanks:
        if scheme_of(sentence.tree for sentence in treebank.sentences) == "dependency":
            places += [sentence.place for sentence in treebank.sentences]
    return frozenset(places)


def _score_names(
    method: str, scores: Sequence[str] | Mapping[str, SpanScore] | None, thorough: bool
) -> list[str]:
    info = method_info(method)
    if thorough and (scores or info.extra_scores):
        raise ZspError(
            "thorough selection tries every span score: name none, and use a method without scores of its own"
        )
    if thorough:
        # The paper's other three cost up to ten times as much, and the causal ones suit only causal models.
        left_out = {"pair-jsd", "characteristic-hellinger", "characteristic-jsd", *CAUSAL_SCORES}
        return [name for name in SPAN_SCORES if name not in left_out]
    names = distinct_scores(scores or load_method(method).SCORES)
    known = [*SPAN_SCORES, *info.extra_scores]
    if STATES in info.extra_scores and STATES not in names:  # the method cannot do without them
        names.append(STATES)
    for name in names:
        if name not in known and not isinstance(scores, Mapping):
            raise ZspError(f"{method} has no score {name!r}; it has {', '.join(known)}")
    return names


def _check_settings(method: str, top_k: int | None, layers: int | None, options: Options) -> None:
    for name, value in (("top-k", top_k), ("layers", layers)):
        if value is not None and value < 1:
            raise ZspError(f"{name} must be 1 or more, not {value}")
    if method_info(method).top_k is None and top_k is not None:
        raise ZspError(f"{method} keeps every member, so top-k does not apply")
    if not method_info(method).uses_distances and (options.coo or options.right_bias):
        raise ZspError("COO and the right bias belong to the paper's method")
