"""Score a parser, predicted trees or a baseline against gold trees. Only a parser brings in JAX."""

import os
import platform
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from typing import TYPE_CHECKING, Any, Literal

from zsp_jax import __version__
from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.evaluation import breakdown, evalb
from zsp_jax.files.reading import StrPath
from zsp_jax.files.settings import check_choice
from zsp_jax.progress import track
from zsp_jax.treebanks.gold import Gold, read_gold
from zsp_jax.treebanks.predictions import align_predictions, read_predictions
from zsp_jax.trees import scoring
from zsp_jax.trees.baselines import BASELINES, Baseline, baseline_trees
from zsp_jax.trees.scoring import Counts, count_matches, gold_spans, scored_spans
from zsp_jax.trees.tree import UNLABELLED, Span, Tree

if TYPE_CHECKING:
    from zsp_jax.parsing.parser import Parser
    from zsp_jax.parsing.preset import Preset

FORMAT_VERSION = 1
ProtocolName = Literal["standard", "authors", "evalb"]
PROTOCOLS = scoring.PROTOCOLS | {"evalb": evalb.DESCRIPTION}

# Short sentences such as "Thank you" recur in any corpus, so a few of them do not show an overlap.
_TELLING_WORDS = 6
_TELLING_SHARE = 0.1


@dataclass(frozen=True, repr=False)
class Evaluation:
    """`trees` and `counts` run parallel to `gold.sentences`. `flags` qualify the score."""

    gold: Gold
    trees: list[Tree]
    counts: list[Counts]
    protocol: ProtocolName
    system: dict[str, Any]
    flags: list[str]
    seed: int = 0

    @property
    def sentence_f1(self) -> float:
        return scoring.sentence_f1(self.counts)

    @property
    def corpus_f1(self) -> float:
        return scoring.pooled(self.counts).f1

    def compare(self, other: "Evaluation") -> breakdown.Difference:
        """The gain in sentence F1 over another system, by a paired bootstrap."""
        self._check_comparable(other)
        return breakdown.paired_bootstrap(self.counts, other.counts, self.seed)

    def _check_comparable(self, other: "Evaluation") -> None:
        ours = [sentence.tree for sentence in self.gold.sentences]
        theirs = [sentence.tree for sentence in other.gold.sentences]
        if (ours, self.protocol) != (theirs, other.protocol):
            raise ZspError("a paired test needs the same gold trees and protocol on both sides")

    def to_dict(self) -> dict[str, Any]:
        """Every figure, and all that is needed to get it again."""
        gold, total = self.gold, scoring.pooled(self.counts)
        trees = [sentence.tree for sentence in gold.sentences]
        recall = breakdown.label_recall(map(scored_spans, self.trees), trees)
        lengths = breakdown.f1_by_length(self.counts, trees)
        return {
            "version": FORMAT_VERSION,
            "sentence_f1": self.sentence_f1,
            "sentence_f1_interval": breakdown.bootstrap_interval(self.counts, self.seed),
            "corpus_f1": self.corpus_f1,
            "precision": 100 * total.matched / total.predicted if total.predicted else 100.0,
            "recall": 100 * total.matched / total.gold if total.gold else 100.0,
            "sentences": len(trees),
            "flags": self.flags,
            "baselines": {
                name: evaluate(gold, baseline=name, protocol=self.protocol, seed=self.seed).sentence_f1
                for name in BASELINES
            },
            "label_recall": {label: found._asdict() for label, found in recall.items()},
            "by_length": {band: score._asdict() for band, score in lengths.items()},
            "two_word_sentences": sum(len(tree.words) == 2 for tree in trees),
            **self._provenance(),
        }

    def _provenance(self) -> dict[str, Any]:
        return {
            "system": self.system,
            "protocol": self.protocol,
            "punctuation": self.gold.punctuation,
            "seed": self.seed,
            "data": {
                "files": self.gold.files,
                "sha256": self.gold.sha256,
                "punctuation_rules": self.gold.punctuation_rules,
                "punctuation_tags": dict(self.gold.punctuation_tags.most_common()),
                "left_out": dict(+self.gold.left_out),
            },
            "versions": versions(),
        }

    def per_sentence(self) -> Iterator[dict[str, Any]]:
        for sentence, tree, counts in zip(self.gold.sentences, self.trees, self.counts, strict=True):
            yield {
                "version": FORMAT_VERSION,
                "id": sentence.place,
                "f1": counts.f1,
                **counts._asdict(),
                "words": sentence.tree.words,
                "spans": tree.spans,
                "gold_spans": self._gold_spans(sentence.tree),
                "status": tree.status,
            }

    def _gold_spans(self, tree: Tree) -> Sequence[Span]:
        return sorted(gold_spans(tree, self.protocol))

    def __repr__(self) -> str:
        scores = f"sentence_f1={self.sentence_f1:.1f}, corpus_f1={self.corpus_f1:.1f}"
        return f"Evaluation({scores}, sentences={len(self.counts)}, flags={self.flags})"


@dataclass(frozen=True, repr=False)
class LabelledEvaluation(Evaluation):
    """Under the evalb protocol. `corpus_f1` is EVALB's F1. An error sentence's score is None."""

    scores: Sequence[evalb.SentenceScore | None] = ()

    @property
    def sentence_f1(self) -> float:
        return scoring.sentence_f1([score.counts for score in self.scores if score])

    def compare(self, other: Evaluation) -> breakdown.Difference:
        """The gain in labelled F1, by a paired bootstrap over the sentences that both systems have scored."""
        self._check_comparable(other)
        assert isinstance(other, LabelledEvaluation)
        pairs = [(a.counts, b.counts) for a, b in zip(self.scores, other.scores, strict=True) if a and b]
        if not pairs:
            raise ZspError("the two systems have no scored sentence in common")
        ours, theirs = zip(*pairs, strict=True)
        return breakdown.paired_corpus_bootstrap(ours, theirs, self.seed)

    def to_dict(self) -> dict[str, Any]:
        scores = [score for score in self.scores if score]
        return {
            "version": FORMAT_VERSION,
            **evalb.summary(scores),
            "labelled_f1_interval": breakdown.corpus_bootstrap_interval(
                [score.counts for score in scores], self.seed
            ),
            "error_sentences": len(self.scores) - len(scores),
            "up_to_40_words": evalb.summary(
                [score for score in scores if score.length <= evalb.SHORT_SENTENCE]
            ),
            "by_label": evalb.by_label(scores),
            "flags": self.flags,
            **self._provenance(),
        }

    def per_sentence(self) -> Iterator[dict[str, Any]]:
        for record, tree, score in zip(super().per_sentence(), self.trees, self.scores, strict=True):
            yield record | {"labels": tree.labels, "tags": tree.tags} | ({} if score else {"f1": None})

    def _gold_spans(self, tree: Tree) -> Sequence[Span]:
        return tree.spans


def evaluate(
    gold: Gold | StrPath,
    *,
    parser: "Parser | None" = None,
    predicted: StrPath | Iterable[Tree] | None = None,
    baseline: Baseline | None = None,
    protocol: ProtocolName = "standard",
    seed: int = 0,
) -> Evaluation:
    """Score one of `parser`, `predicted` (a file or trees) and `baseline`.

    `gold` is what `read_gold` returns, or a file or folder, whose test split is read without punctuation.
    """
    if sum(given is not None for given in (parser, predicted, baseline)) != 1:
        raise ZspError("give exactly one of parser, predicted and baseline")
    if seed < 0:
        raise ZspError(f"the seed must be 0 or more, not {seed}")
    if not isinstance(gold, Gold):
        gold = read_gold(gold, "keep" if protocol == "evalb" else "remove", split="test")
    check_choice("the protocol", protocol, tuple(PROTOCOLS))
    if protocol == "evalb":
        gold = as_evalb_reads(gold)
    unlabelled_protocol = "standard" if protocol == "evalb" else protocol
    wanted = [gold_spans(sentence.tree, unlabelled_protocol) for sentence in gold.sentences]
    flags = []
    if parser is not None:
        system, flags = _describe(parser.preset), _preset_flags(parser.preset, gold)
        trees, counts = parser.score_gold(track(gold.sentences, "Parsing", len(gold.sentences)), wanted)
    else:
        if isinstance(predicted, str | os.PathLike):
            system, trees = {"kind": "predicted", "name": str(predicted)}, read_predictions(predicted, gold)
        elif predicted is not None:
            system, trees = {"kind": "predicted", "name": "trees"}, align_predictions(predicted, gold)
        else:
            system = {"kind": "baseline", "name": baseline}
            trees = baseline_trees(str(baseline), (sentence.tree for sentence in gold.sentences), seed)
        counts = list(map(count_matches, map(scored_spans, trees), wanted))
    statuses = Counter(tree.status for tree in trees if tree.status != "ok")
    flags += [f"{count} of the trees have the status {status!r}" for status, count in statuses.items()]
    result = Evaluation(gold, trees, counts, protocol, system, flags, seed)
    return _with_labels(result) if protocol == "evalb" else result


def as_evalb_reads(gold: Gold) -> Gold:
    """EVALB finds the punctuation itself, and also scores sentences of one word."""
    if gold.punctuation != "keep":
        raise ZspError('the evalb protocol needs gold trees that were read with punctuation="keep"')
    scored = {id(sentence) for sentence in gold.sentences}
    if not gold.left_out["sentences under two words"]:
        return gold
    sentences = [s for s in gold.unfiltered if id(s) in scored or len(s.tree.words) == 1]
    left_out = Counter(
        {reason: n for reason, n in gold.left_out.items() if reason != "sentences under two words"}
    )
    return replace(gold, sentences=sentences, left_out=left_out)


def _with_labels(result: Evaluation) -> LabelledEvaluation:
    by_gold_tags = result.system["kind"] == "preset"
    scores = [
        evalb.score_sentence(tree, sentence.tree, by_gold_tags)
        for tree, sentence in zip(result.trees, result.gold.sentences, strict=True)
    ]
    flags = list(result.flags)
    if not any(scores):
        raise ZspError("in every sentence the predicted tags mark other words as punctuation than gold's do")
    if by_gold_tags:
        flags.append("punctuation is deleted by the gold tags, so that every sentence is scored")
    if errors := scores.count(None):
        flags.append(f"{errors} error sentences are left out: their tags mark other words as punctuation")
    if not any(set(tree.labels) - {UNLABELLED} for tree in result.trees):
        flags.append("these trees have no labels, so no labelled bracket can match")
    counts = [score.counts if score else Counts(0, 0, 0) for score in scores]
    return LabelledEvaluation(
        result.gold, result.trees, counts, result.protocol, result.system, flags, result.seed, scores
    )


def versions() -> dict[str, str]:
    libraries = ("jax", "flax", "numpy", "tokenizers", "transformers")
    return {"zsp-jax": __version__, "python": platform.python_version()} | {
        name: metadata.version(name) for name in libraries
    }


def _describe(preset: "Preset") -> dict[str, Any]:
    return {
        "kind": "preset",
        "name": preset.name or "unsaved",
        "sha256": preset.sha256,
        "method": preset.method,
        "supervision": preset.supervision,
        "gold_trees": preset.gold_trees,
        "models": list(preset.models),
        **({"revisions": preset.commits} if preset.revisions else {}),
        **({"trees": preset.describe_trees()} if preset.teachers else {}),
        "coo": preset.options.coo,
        "right_bias": preset.options.right_bias,
    }


def _preset_flags(preset: "Preset", gold: Gold) -> list[str]:
    flags = []
    if preset.options.coo:
        flags.append("COO is on, which favours right-branching trees")
    if preset.options.right_bias:
        flags.append(f"a right bias of {preset.options.right_bias:g} favours right-branching trees")
    sentences = [sentence.words for sentence in gold.sentences]
    seen = preset.count_seen(sentences)
    long_ones = preset.count_seen(words for words in sentences if len(words) >= _TELLING_WORDS)
    if long_ones or seen > _TELLING_SHARE * len(sentences):
        flags.append(f"the preset was tuned on {seen} of these {len(sentences)} sentences")
        warnings.warn(f"{flags[-1]}, which flatters its score", ZspWarning, stacklevel=3)
    return flags
