"""Tune a preset on gold trees, and estimate how it will do on sentences that it has not seen."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.files.reading import StrPath
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.parsing.attention import MEAN_HEAD, AttentionSource, EncoderAttention
from zsp_jax.parsing.charts.span_scores import SPAN_SCORES, SpanScore
from zsp_jax.parsing.members import MemberReader, candidates, chart_lengths
from zsp_jax.parsing.methods import fit, paper, vote
from zsp_jax.parsing.preset import SUPERVISION, Corpus, Member, Options, Preset, sentence_hash
from zsp_jax.progress import track
from zsp_jax.treebanks.gold import Gold, GoldSentence, read_gold

FOLDS = 5
# Vote and fit hold thousands of charts of a sentence at once, so memory sets them a lower limit.
MAX_ENSEMBLE_WORDS = 128
DEFAULT_SCORES = {"paper": ("pair-hellinger",), "vote": vote.SCORES, "fit": fit.SCORES}


class _Data(NamedTuple):
    """Tuning sentences. `fold` is each one's cross-validation fold, and `scored` marks those as given."""

    sentences: list[GoldSentence]
    fold: np.ndarray
    scored: np.ndarray

    def held_out(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each fold that has a rest to tune on, with the indices of its scored sentences."""
        if self.fold.max() > 0:
            for fold in np.unique(self.fold):
                yield fold, np.flatnonzero((self.fold == fold) & self.scored)


class _Choice(NamedTuple):
    members: Sequence[int]
    held_out_f1: Sequence[float]
    weights: tuple[float, ...] = ()
    bias: float = 0.0


def select(
    gold: Gold | StrPath | Sequence[Gold | StrPath],
    models: StrPath | Sequence[StrPath] | Mapping[str, AttentionSource],
    method: str = "vote",
    *,
    scores: Sequence[str] | Mapping[str, SpanScore] | None = None,
    top_k: int | None = None,
    layers: int | None = None,
    thorough: bool = False,
    options: Options | None = None,
    licences: Sequence[str] = (),
) -> Preset:
    """Tune a preset on one or more treebanks, from one pass of each model.

    `models` are names or folders, or adapters by name. `scores` are names, or functions by name.
    `top_k` is the ensemble's size (paper: 20, vote: 40). `layers` keeps to the lowest layers, for speed.
    `thorough` tries every span score. A `Gold` keeps the punctuation mode that it was read with.
    """
    options = options or Options()
    given = [gold] if isinstance(gold, Gold | str | os.PathLike) else gold
    treebanks = [g if isinstance(g, Gold) else read_gold(g, options.punctuation, split="dev") for g in given]
    if len({treebank.punctuation for treebank in treebanks}) != 1:
        raise ZspError("select needs one or more treebanks, all read with the same punctuation mode")
    options = replace(options, punctuation=treebanks[0].punctuation)
    names = _score_names(method, scores, thorough)
    _check_settings(method, top_k, layers, options)
    if licences and len(licences) != len(treebanks):
        raise ZspError(f"there are {len(treebanks)} treebanks but {len(licences)} licences")

    if not isinstance(models, Mapping):
        paths = [models] if isinstance(models, str | os.PathLike) else models
        # A folder is stored by its full path, so that the preset works from anywhere.
        full = [str(Path(path).resolve()) if Path(path).is_dir() else str(path) for path in paths]
        models = {name: EncoderAttention(load_model(name, layers), options.pooling) for name in full}
    sources = list(models.values())
    members = candidates(sources, names, layers)
    if names[0] in paper.TOP_DOWN_HIDDEN:
        members = [member for member in members if member.head == MEAN_HEAD]
    reader = MemberReader(
        sources, members, scores if isinstance(scores, Mapping) else None, options.renormalise
    )

    max_words = reader.max_words if method == "paper" else MAX_ENSEMBLE_WORDS
    usable = [_usable(treebank, sources, max_words) for treebank in treebanks]
    sentences = [sentence for found in usable for sentence in found]
    if max(chart_lengths(sentences)) < 3:
        raise ZspError("there is nothing to tune on: no sentence has three or more words")
    data = _tuning_data(sentences, both_views=options.punctuation == "context" and method != "paper")
    if method == "paper":
        choice = _paper(reader, data, top_k or paper.SIZE, options)
    else:
        choice = _vote(reader, data, top_k or vote.SIZE) if method == "vote" else _fit(reader, data)

    used = sorted({members[index].model for index in choice.members})
    return Preset(
        method,
        tuple(list(models)[model] for model in used),
        tuple(Member(used.index(members[i].model), *members[i][1:]) for i in choice.members),
        options,
        choice.weights,
        choice.bias,
        tuple(
            Corpus(_corpus_name(treebank), len(found), treebank.sha256, *licences[index : index + 1])
            for index, (treebank, found) in enumerate(zip(treebanks, usable, strict=True))
        ),
        round(float(np.mean(choice.held_out_f1)), 1) if len(choice.held_out_f1) else None,
        sentence_hashes="".join(sorted({sentence_hash(sentence.tree.words) for sentence in sentences})),
    )


def _paper(reader: MemberReader, data: _Data, size: int, options: Options) -> _Choice:
    distances = _read_all(reader, data, paper.distance_reader(reader))
    trees = [sentence.tree for sentence in data.sentences]
    alone = paper.member_f1(distances, trees, options)
    averaged = {
        index: distances[index][chosen].mean(0, keepdims=True)
        for fold, held in data.held_out()
        for chosen in [paper.top_k(alone[data.fold != fold], size)]
        for index in held
    }
    held_trees = [trees[index] for index in averaged]
    f1 = list(paper.member_f1(list(averaged.values()), held_trees, options)) if averaged else []
    return _Choice(sorted(paper.top_k(alone, size)), f1)


def _vote(reader: MemberReader, data: _Data, size: int) -> _Choice:
    found = _read_all(reader, data, vote.tree_reader(reader))
    trees = [sentence.tree for sentence in data.sentences]
    by_fold = [
        vote.agreement([found[i] for i in indices], [trees[i] for i in indices])
        for indices in (np.flatnonzero(data.fold == fold) for fold in np.unique(data.fold))
    ]
    total = sum(by_fold[1:], by_fold[0])
    voters = {
        index: found[index][chosen]
        for fold, held in data.held_out()
        for chosen in [vote.choose(total - by_fold[fold], size)]
        for index in held
    }
    f1 = list(vote.vote_f1(list(voters.values()), [trees[index] for index in voters])) if voters else []
    return _Choice(vote.choose(total, size), f1)


def _fit(reader: MemberReader, data: _Data) -> _Choice:
    table = fit.SpanTable(reader, data.sentences)
    f1: list[float] = []
    for fold, held in data.held_out():
        if len(f1) < 200:  # each fold costs a whole fit, and that many sentences settle the estimate
            f1 += table.f1(held, *table.learn(np.flatnonzero(data.fold != fold)))
    weights, bias = table.learn(np.arange(len(data.sentences)))
    rounded = tuple(float(f"{weight:.4g}") for weight in weights)
    return _Choice(range(len(weights)), f1, rounded, round(bias, 4))


def _read_all(
    reader: MemberReader, data: _Data, read: Callable[[Sequence[GoldSentence]], list[np.ndarray]]
) -> list[np.ndarray]:
    found = (result for window in reader.windows(data.sentences) for result in read(window))
    return list(track(found, "reading gold sentences", len(data.sentences)))


def _tuning_data(sentences: list[GoldSentence], both_views: bool) -> _Data:
    """With `both_views`, sentences come again without punctuation, so that the preset suits any text."""
    bare = [
        GoldSentence(sentence.tree.words, (True,) * len(sentence.tree.words), sentence.tree)
        for sentence in sentences
        if both_views and not all(sentence.in_chart)
    ]
    everything = sentences + bare
    # Copies of a sentence share a fold, or the estimate would be too kind.
    first_seen: dict[tuple[str, ...], int] = {}
    fold = [first_seen.setdefault(sentence.tree.words, len(first_seen)) % FOLDS for sentence in everything]
    return _Data(everything, np.array(fold), np.arange(len(everything)) < len(sentences))


def _usable(gold: Gold, sources: Sequence[AttentionSource], max_words: int) -> list[GoldSentence]:
    words = [sentence.words for sentence in gold.sentences]
    verdicts = zip(
        gold.sentences, chart_lengths(gold.sentences), *(s.fits(words) for s in sources), strict=True
    )
    usable = [sentence for sentence, length, *fits in verdicts if length <= max_words and all(fits)]
    limit = f"over {max_words} words or beyond a model's window"
    if not usable:
        raise ZspError(f"{_corpus_name(gold)}: every sentence is {limit}")
    if left_out := len(words) - len(usable):
        warnings.warn(
            f"{_corpus_name(gold)}: not tuning on {left_out} sentences {limit}", ZspWarning, stacklevel=3
        )
    return usable


def _corpus_name(gold: Gold) -> str:
    return Path(os.path.commonpath([os.path.abspath(file) for file in gold.files])).name


def _score_names(
    method: str, scores: Sequence[str] | Mapping[str, SpanScore] | None, thorough: bool
) -> list[str]:
    if method not in SUPERVISION:
        raise ZspError(f"the method must be one of {', '.join(SUPERVISION)}, not {method!r}")
    if thorough and (scores or method == "paper"):
        raise ZspError("thorough selection tries every score with vote or fit; name no score")
    if thorough:
        # The paper's other three cost up to ten times as much.
        return [
            name for name in SPAN_SCORES if not name.endswith("-jsd") and name != "characteristic-hellinger"
        ]
    names = list(dict.fromkeys([scores] if isinstance(scores, str) else scores or DEFAULT_SCORES[method]))
    known = [*SPAN_SCORES, *([*paper.TOP_DOWN, *paper.TOP_DOWN_HIDDEN] if method == "paper" else [])]
    for name in names:
        if name not in known and not isinstance(scores, Mapping):
            raise ZspError(f"{method} has no score {name!r}; it has {', '.join(known)}")
    return names


def _check_settings(method: str, top_k: int | None, layers: int | None, options: Options) -> None:
    for name, value in (("top-k", top_k), ("layers", layers)):
        if value is not None and value < 1:
            raise ZspError(f"{name} must be 1 or more, not {value}")
    if method == "fit" and top_k is not None:
        raise ZspError("fit weighs every member, so top-k does not apply")
    if method != "paper" and (options.coo or options.right_bias):
        raise ZspError("COO and the right bias belong to the paper's method")
