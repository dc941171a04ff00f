"""Tune a preset on gold trees, and estimate how it will do on sentences that it has not seen."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.files.finding import readable_name
from zsp_jax.files.reading import StrPath
from zsp_jax.files.settings import check_choice
from zsp_jax.models.config import DTYPES, DType
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.parsing.charts.span_scores import SPAN_SCORES, SpanScore
from zsp_jax.parsing.marked import chart_lengths
from zsp_jax.parsing.members import MEAN_HEAD, STATE_SCORES, STATES, Ensemble
from zsp_jax.parsing.methods import DEFAULT_METHOD, load_method, method_info
from zsp_jax.parsing.methods.protocol import Tuning
from zsp_jax.parsing.pipeline.reader import FeatureReader
from zsp_jax.parsing.pipeline.sources import AttentionSource, EncoderSource, Source, all_heads, as_source
from zsp_jax.parsing.preset import Member, Options, Preset, TuningCorpus, sentence_hash
from zsp_jax.parsing.schemes import scheme_of
from zsp_jax.treebanks.gold import Gold, GoldSentence, PunctuationMode, read_gold

Treebanks = Gold | StrPath | Sequence[Gold | StrPath]


def select(
    gold: Treebanks,
    models: StrPath | Sequence[StrPath] | Mapping[str, AttentionSource | Source] = (),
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
) -> Preset:
    """Tune a preset on one or more treebanks, from one pass of each model.

    `models` are names or folders, or adapters by name. `scores` are names, or functions by name.
    `top_k` is the ensemble's size. `layers` keeps to the lowest layers, for speed.
    `thorough` tries every span score. A `Gold` keeps the punctuation mode that it was read with.
    Some methods also stop on `dev`, adapt the preset `start_from`, or learn from `partial` bracketing.
    """
    info, options = method_info(method), options or Options()
    if info.labelled:
        options = replace(options, punctuation="keep")
    treebanks = _read_treebanks(gold, options.punctuation)
    if info.labelled and treebanks[0].punctuation != "keep":
        raise ZspError(f'{method} parses punctuation too, so read its trees with punctuation="keep"')
    options = replace(options, punctuation=treebanks[0].punctuation)
    score_names = _score_names(method, scores, thorough)
    _check_settings(method, top_k, layers, options)
    for name, value in (("dev", dev), ("start_from", start_from), ("partial", partial)):
        if value and name not in info.accepts:
            raise ZspError(f"--{name.replace('_', '-')} does not apply to the method {method}")
    if partial and dev:
        raise ZspError("partial trees cannot score a parser, so --dev does not go with --partial")
    if licences and len(licences) != len(treebanks):
        raise ZspError(f"there are {len(treebanks)} treebanks but {len(licences)} licences")
    check_choice("dtype", dtype, DTYPES)

    start = start_from if isinstance(start_from, Preset | None) else Preset.load(start_from)
    if start:
        _check_start(
            start, method, models, bool(scores or top_k or layers) or options != Options(options.punctuation)
        )
        sources = _load_sources(start.models, max(map(start.depth, range(len(start.models)))), dtype)
        members, options = list(start.members), start.options
    else:
        sources = _load_sources(models, layers, dtype)
        members = candidates(list(sources.values()), score_names, layers)
    ensemble = Ensemble(members, scores if isinstance(scores, Mapping) else None)
    reader = FeatureReader(list(sources.values()), ensemble, options)

    max_words = min(reader.max_words, info.max_tuning_words)
    sentences, dev_sentences, corpora = [], [], list(start.tuned_on if start else ())
    for index, treebank in enumerate(treebanks):
        usable = _usable(treebank, reader, max_words)
        sentences += usable
        licence = licences[index : index + 1]
        corpora.append(TuningCorpus(_corpus_name(treebank), len(usable), treebank.sha256, *licence))
    dev_treebanks = _read_treebanks(dev, options.punctuation) if dev else []
    for treebank in dev_treebanks:
        dev_sentences += _usable(treebank, reader, max_words)
    _check_held_out(dev_sentences, sentences)
    if max(chart_lengths(sentences)) < 3:
        raise ZspError("there is nothing to tune on: no sentence has three or more words")
    yields = _dependency_yields(treebanks + dev_treebanks)
    size = top_k or info.top_k or 0
    tuned = load_method(method).tune(
        Tuning(reader, sentences, options, size, partial, dev_sentences, start, yields)
    )

    hashes = {sentence_hash(sentence.tree.words) for sentence in sentences + dev_sentences}
    hashes |= start.seen_hashes if start else set()
    kept = [members[index] for index in tuned.members]
    used_models = sorted({member.model for member in kept})
    return Preset(
        method,
        tuple(list(sources)[model] for model in used_models),
        tuple(member._replace(model=used_models.index(member.model)) for member in kept),
        options,
        tuned.weights,
        tuned.bias,
        tuple(corpora),
        round(float(np.mean(tuned.held_out_f1)), 1) if len(tuned.held_out_f1) else None,
        sentence_hashes="".join(sorted(hashes)),
        settings=tuned.settings,
        tensors=tuned.tensors,
    )


def candidates(sources: Sequence[Source], scores: Sequence[str], layers: int | None = None) -> list[Member]:
    """Every head of every model with every score, ordered by score, model, layer and head."""
    members = []
    for score in scores:
        for model, source in enumerate(sources):
            for layer, head in all_heads(source, layers):
                if head == MEAN_HEAD or score not in STATE_SCORES:  # a layer has only one set of states
                    members.append(Member(model, layer, head, score))
    return members


def _read_treebanks(gold: Treebanks, punctuation: PunctuationMode) -> list[Gold]:
    treebanks = []
    for given in [gold] if isinstance(gold, Gold | str | os.PathLike) else gold:
        treebanks.append(given if isinstance(given, Gold) else read_gold(given, punctuation, split="dev"))
    if len({treebank.punctuation for treebank in treebanks}) != 1:
        raise ZspError("select needs one or more treebanks, all read with the same punctuation mode")
    return treebanks


def _check_start(start: Preset, method: str, models: object, chooses_members: bool) -> None:
    if start.method != method:
        raise ZspError(
            f"{start.name or 'the preset to start from'} has the method {start.method}, not {method}"
        )
    named = [models] if isinstance(models, str | os.PathLike) else list(models)  # type: ignore[call-overload]
    if named and list(map(_model_name, named)) != list(map(_model_name, start.models)):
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


def _model_name(model: StrPath) -> str:
    """A folder is stored by its full path, so that the preset works from anywhere."""
    return str(Path(model).resolve()) if Path(model).is_dir() else str(model)


def _load_sources(
    models: StrPath | Sequence[StrPath] | Mapping[str, AttentionSource | Source],
    layers: int | None,
    dtype: DType,
) -> dict[str, Source]:
    if isinstance(models, Mapping):
        return {name: as_source(model, dtype) for name, model in models.items()}
    sources: dict[str, Source] = {}
    for path in [models] if isinstance(models, str | os.PathLike) else models:
        sources[_model_name(path)] = EncoderSource(load_model(_model_name(path), layers), dtype)
    if not sources:
        raise ZspError("name a model to tune on, with --model")
    return sources


def _usable(gold: Gold, reader: FeatureReader, max_words: int) -> list[GoldSentence]:
    window = reader.tokenize(gold.sentences)
    is_usable = np.all([prepared.fits for prepared in window.by_model], axis=0) & (
        window.lengths <= max_words
    )
    limit = f"over {max_words} words or beyond a model's window"
    if not is_usable.any():
        raise ZspError(f"{_corpus_name(gold)}: every sentence is {limit}")
    if left_out := np.count_nonzero(~is_usable):
        warnings.warn(
            f"{_corpus_name(gold)}: not tuning on {left_out} sentences {limit}", ZspWarning, stacklevel=3
        )
    return [gold.sentences[index] for index in np.flatnonzero(is_usable)]


def _corpus_name(gold: Gold) -> str:
    return readable_name(Path(os.path.commonpath([os.path.abspath(file) for file in gold.files])).name)


def _score_names(
    method: str, scores: Sequence[str] | Mapping[str, SpanScore] | None, thorough: bool
) -> list[str]:
    info = method_info(method)
    if thorough and (scores or info.extra_scores):
        raise ZspError(
            "thorough selection tries every span score: name none, and use a method without scores of its own"
        )
    if thorough:
        # The paper's other three cost up to ten times as much.
        return [
            name for name in SPAN_SCORES if not name.endswith("-jsd") and name != "characteristic-hellinger"
        ]
    names = list(dict.fromkeys([scores] if isinstance(scores, str) else scores or load_method(method).SCORES))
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
