"""Tune a preset on gold trees, and estimate how it will do on sentences that it has not seen."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial as with_settings
from typing import Any, Literal

import numpy as np

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.files.reading import StrPath
from zsp_jax.files.settings import check_choice
from zsp_jax.held_out import drop_held_out
from zsp_jax.models.config import DTYPES, DType
from zsp_jax.models.huggingface.hub import commit_of
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.parsing.batching.batcher import Batcher
from zsp_jax.parsing.charts.span_scores import CAUSAL_SCORES, SPAN_SCORES, SpanScore
from zsp_jax.parsing.inputs.loading import Models, by_name, fingerprint, full_name, open_model, open_models_of
from zsp_jax.parsing.inputs.sentences import chart_lengths
from zsp_jax.parsing.members import TOP_DOWN, TOP_DOWN_HIDDEN, Ensemble
from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.preset import DEFAULT_METHOD, STATES, Options, Preset, sentence_hash
from zsp_jax.parsing.provenance import TuningCorpus
from zsp_jax.treebanks.gold import Gold, GoldSentence, PunctuationMode, read_gold
from zsp_jax.treebanks.layouts import folder_splits
from zsp_jax.tuning.heads import fit, paper, vote
from zsp_jax.tuning.heads.candidates import (
    MAX_WORDS,
    candidates,
    corpus_name,
    distinct_scores,
    usable_sentences,
)
from zsp_jax.tuning.heads.controls import check_controls
from zsp_jax.tuning.heads.protocol import Tuned, Tuning
from zsp_jax.tuning.heads.teachers import Teaching
from zsp_jax.tuning.raw_text import read_raw_text
from zsp_jax.tuning.spans import probe
from zsp_jax.tuning.spans.examples import schemes_by_place

# Each method's module has its default `SCORES`, and `tune`. These arguments of `select` belong to it alone.
TUNERS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "paper": (paper, ("top_k",)),
    "vote": (vote, ("top_k", "graded", "objectors")),
    "fit": (fit, ("partial",)),
    "probe": (probe, ("top_k", "partial", "dev", "start_from")),
}

Treebanks = Gold | StrPath | Sequence[Gold | StrPath]


def select(
    gold: Treebanks,
    models: Models = (),
    method: str = DEFAULT_METHOD,
    *,
    scores: Sequence[str] | Mapping[str, SpanScore] | None = None,
    top_k: int | Literal["auto"] | None = None,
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
    """Make a parser by choosing and weighing a frozen model's attention heads, in one pass of the model.

    Args:
        gold: Treebank files or folders, or what `read_gold` returns, which keeps its punctuation mode. With a
            `teacher`, files of raw text.
        models: Names or folders of models, or a mapping from names to adapters.
        method: "paper" and "vote" only choose heads. "fit" learns a weight for each. "probe" trains a
            labelled parser over the frozen model.
        scores: Names of span scores, or a mapping from names to your own functions.
        top_k: How many members to keep, where a member is a head with a span score. The paper's method can
            choose it with "auto".
        layers: Use only this many of the lowest layers, for a faster parser.
        thorough: Try every span score.
        options: How sentences are read, such as the pooling of subwords.
        licences: Each treebank's licence, to record in the preset.
        dtype: The precision of the models.
        dev: For a probe: the trees on which training stops.
        start_from: For a probe: a labelled preset to adapt to the trees.
        partial: For "fit" or a probe: the trees mark only some of their phrases.
        teacher: A preset or parser, or "consensus" for the heads' own agreement, whose trees of the raw text
            stand in for gold ones.
        controls: Warn if the result does not beat the baselines and random weights.
        graded: In a vote, members grade every span instead of making a tree.
        objectors: In a vote, also choose members whose votes count against.

    Returns:
        The preset, to `save` or to give to `Parser.load`. Its `held_out_f1` estimates its F1 on new
        sentences.
    """
    module, accepted = TUNERS[check_choice("the method", method, tuple(TUNERS))]
    own = {"top_k": top_k, "graded": graded, "objectors": objectors, "partial": partial}
    for name, value in (own | {"dev": dev, "start_from": start_from}).items():
        if value and name not in accepted:
            raise ZspError(f"`{name}` does not apply to the method {method}")
    settings: dict[str, Any] = {name: value for name, value in own.items() if value}
    is_probe, options = module is probe, options or Options()
    _check_settings(module, top_k, layers, options, dtype)
    if partial and (dev or teacher):
        raise ZspError("`partial` goes with neither `dev` nor `teacher`, whose trees must be whole")

    punctuation = "keep" if is_probe else options.punctuation
    treebanks = _read_treebanks(gold, punctuation, "train" if is_probe else "dev", is_raw=bool(teacher))
    if is_probe and treebanks[0].punctuation != "keep":
        raise ZspError(f'{method} parses punctuation too, so read its trees with punctuation="keep"')
    if licences and len(licences) != len(treebanks):
        raise ZspError(f"there are {len(treebanks)} treebanks but {len(licences)} licences")
    options = replace(options, punctuation=treebanks[0].punctuation)
    if is_probe and not (dev or teacher or partial):
        dev = [path for path in _listed(gold) if not isinstance(path, Gold) and "dev" in folder_splits(path)]
    dev_treebanks = _read_treebanks(dev, options.punctuation, "dev") if dev else []

    start = start_from if isinstance(start_from, Preset | None) else Preset.load(start_from)
    if start:
        _check_start(start, method, models, bool(scores or top_k or layers) or options != Options("keep"))
        named = {name: start.pinned(index) for index, name in enumerate(start.models)}
        opened, members, options = open_models_of(start, {}, dtype), list(start.members), start.options
    else:
        if not (named := dict(by_name(models))):  # type: ignore[arg-type]
            raise ZspError("name a model in `models`")
        score_names = _score_names(module, scores, thorough)
        opened = [open_model(model, layers, dtype, options.pooling) for model in named.values()]
        members = candidates(opened, score_names, layers)
        for name, model in zip(named, opened, strict=True):
            if not options.special_tokens and not isinstance(model, LoadedModel):
                raise ZspError(f"{name} runs through an adapter, which cannot leave out its special tokens")
    batcher = Batcher(
        opened, Ensemble.of(members, scores if isinstance(scores, Mapping) else None), options, dtype
    )

    teaching = Teaching(teacher, dtype) if teacher else None
    max_words = batcher.builder.max_words if module is paper else MAX_WORDS
    dev_sentences = [
        each for treebank in dev_treebanks for each in usable_sentences(treebank, batcher, max_words)
    ]
    sentences, corpora = [], list(start.tuned_on if start else ())
    for index, treebank in enumerate(treebanks):
        usable = _without(
            dev_sentences, usable_sentences(treebank, batcher, max_words), corpus_name(treebank)
        )
        if teaching:
            usable = teaching.label(usable, batcher)
            treebank = treebanks[index] = replace(treebank, sentences=usable)
        sentences += usable
        licence = licences[index] if licences else TuningCorpus.licence
        labeller = teaching.record if teaching else None
        corpora.append(TuningCorpus(corpus_name(treebank), len(usable), treebank.sha256, licence, labeller))
    if max(chart_lengths(sentences)) < 3:
        raise ZspError("there is nothing to tune on: no sentence has three or more words")

    if is_probe:
        settings |= {
            "dev": dev_sentences,
            "start": start,
            "schemes": schemes_by_place(treebanks + dev_treebanks),
        }
    if module is paper:
        sizes = paper.TOP_K_CHOICES if top_k == "auto" else [top_k or paper.TOP_K]
        settings = {"sizes": sizes, "rivals": paper.by_distance([member.score for member in members])}
    tune: Callable[[Tuning], Tuned] = with_settings(module.tune, **settings)
    tuned, card = tune(Tuning(batcher, sentences)), {}
    if controls and len(tuned.held_out_f1):
        scored = Tuning(batcher, dev_sentences or sentences)
        card["controls"] = check_controls(scored, tuned.held_out_f1, None if is_probe else tune)

    hashes = {sentence_hash(sentence.tree.words) for sentence in sentences + dev_sentences}
    hashes |= start.seen_hashes if start else set()
    hashes |= teaching.seen_hashes if teaching else set()
    preset = _preset_of(method, tuned, batcher, named)
    return replace(preset, tuned_on=tuple(corpora), card=card, sentence_hashes="".join(sorted(hashes)))


def _preset_of(method: str, tuned: Tuned, batcher: Batcher, named: Mapping[str, Any]) -> Preset:
    """The members that were kept, with the models that they read."""
    kept = [batcher.ensemble.members[index] for index in tuned.members]
    used = sorted({member.model for member in kept})
    names = tuple(list(named)[model] for model in used)
    preset = Preset(
        method,
        names,
        tuple(member._replace(model=used.index(member.model)) for member in kept),
        batcher.options,
        tuned.weights,
        tuned.bias,
        held_out_f1=round(float(np.mean(tuned.held_out_f1)), 1) if len(tuned.held_out_f1) else None,
        settings=tuned.settings,
        tensors=tuned.tensors,
        revisions={name: commit_of(named[name]) for name in names},
    )
    if not tuned.weights:
        return preset
    prints = [fingerprint(batcher.models[model], preset.depth(index)) for index, model in enumerate(used)]
    return replace(preset, fingerprints=dict(zip(names, prints, strict=True)))


def _listed(gold: Treebanks) -> Sequence[Gold | StrPath]:
    return [gold] if isinstance(gold, Gold | str | os.PathLike) else gold


def _read_treebanks(
    gold: Treebanks, punctuation: PunctuationMode, split: str, is_raw: bool = False
) -> list[Gold]:
    treebanks = []
    for given in _listed(gold):
        if is_raw and not isinstance(given, Gold):
            given = read_raw_text(given, punctuation)
        elif not isinstance(given, Gold):
            given = read_gold(given, punctuation, split=split if split in folder_splits(given) else "dev")
        treebanks.append(given)
    if len({treebank.punctuation for treebank in treebanks}) != 1:
        raise ZspError("select needs one or more treebanks, all read with the same punctuation mode")
    return treebanks


def _without(dev: Sequence[GoldSentence], sentences: list[GoldSentence], name: str) -> list[GoldSentence]:
    kept, dropped = drop_held_out(sentences, dev)
    if dropped:
        warnings.warn(
            f"{name}: left out {dropped} sentences that are dev sentences too", ZspWarning, stacklevel=3
        )
    return kept


def _check_start(start: Preset, method: str, models: Models, chooses_members: bool) -> None:
    if start.method == "span":
        raise ZspError(
            f"{start.name or 'the preset to start from'} has a tuned encoder: adapt it with zsp train"
        )
    if start.method != method:
        raise ZspError(
            f"{start.name or 'the preset to start from'} has the method {start.method}, not {method}"
        )
    named = list(by_name(models))
    if named and named != list(map(full_name, start.models)):
        raise ZspError(f"the preset to start from reads {', '.join(start.models)}; name no other model")
    if chooses_members:
        raise ZspError("the preset to start from fixes the members and how they are read, so change neither")


def _score_names(
    module: Any, scores: Sequence[str] | Mapping[str, SpanScore] | None, thorough: bool
) -> list[str]:
    own = {paper: [*TOP_DOWN, *TOP_DOWN_HIDDEN], probe: [STATES]}.get(module, [])
    if thorough and (scores or own):
        raise ZspError("`thorough` tries every span score: name none, and use the method vote or fit")
    if thorough:
        # The paper's other three cost up to ten times as much, and the causal ones suit only causal models.
        left_out = {"pair-jsd", "characteristic-hellinger", "characteristic-jsd", *CAUSAL_SCORES}
        return [name for name in SPAN_SCORES if name not in left_out]
    names = distinct_scores(
        [*distinct_scores(scores or module.SCORES), *([STATES] if module is probe else [])]
    )
    known = [*SPAN_SCORES, *own]
    for name in names:
        if name not in known and not isinstance(scores, Mapping):
            raise ZspError(f"this method has no score {name!r}; it has {', '.join(known)}")
    return names


def _check_settings(
    module: Any, top_k: int | str | None, layers: int | None, options: Options, dtype: DType
) -> None:
    check_choice("dtype", dtype, DTYPES)
    if top_k == "auto":
        if module is not paper:
            raise ZspError("only the paper's method can choose `top_k` itself; give a number")
        top_k = None
    for name, value in (("top_k", top_k), ("layers", layers)):
        if value is not None and (not isinstance(value, int) or value < 1):
            raise ZspError(f"`{name}` must be 1 or more, not {value}")
    if module is not paper and (options.coo or options.right_bias):
        raise ZspError("COO and the right bias belong to the paper's method")
