"""Score a parser, predicted trees or a baseline against gold trees. Only a parser brings in JAX."""

import os
import platform
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from typing import TYPE_CHECKING, Any

from zsp_jax import __version__
from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.evaluation import breakdown
from zsp_jax.files.reading import StrPath
from zsp_jax.progress import track
from zsp_jax.treebanks.gold import Gold, read_gold
from zsp_jax.treebanks.predictions import align_predictions, read_predictions
from zsp_jax.trees import scoring
from zsp_jax.trees.baselines import BASELINES, baseline_trees
from zsp_jax.trees.scoring import Counts, count_matches, gold_spans, scored_spans
from zsp_jax.trees.tree import Tree

if TYPE_CHECKING:
    from zsp_jax.parsing.parser import Parser
    from zsp_jax.parsing.preset import Preset

FORMAT_VERSION = 1

# Short sentences such as "Thank you" recur in any corpus, so a few of them do not show an overlap.
_TELLING_WORDS = 6
_TELLING_SHARE = 0.1


@dataclass(frozen=True, repr=False)
class Evaluation:
    """`trees` and `counts` run parallel to `gold.sentences`. `flags` qualify the score."""

    gold: Gold
    trees: list[Tree]
    counts: list[Counts]
    protocol: str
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
        ours, theirs = ([sentence.tree for sentence in side.gold.sentences] for side in (self, other))
        if (ours, self.protocol) != (theirs, other.protocol):
            raise ZspError("a paired test needs the same gold trees and protocol on both sides")
        return breakdown.paired_bootstrap(self.counts, other.counts, self.seed)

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
            "system": self.system,
            "protocol": self.protocol,
            "punctuation": gold.punctuation,
            "seed": self.seed,
            "data": {
                "files": gold.files,
                "sha256": gold.sha256,
                "punctuation_rules": gold.punctuation_rules,
                "punctuation_tags": dict(gold.punctuation_tags.most_common()),
                "left_out": dict(+gold.left_out),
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
                "gold_spans": sorted(gold_spans(sentence.tree, self.protocol)),
                "status": tree.status,
            }

    def __repr__(self) -> str:
        scores = f"sentence_f1={self.sentence_f1:.1f}, corpus_f1={self.corpus_f1:.1f}"
        return f"Evaluation({scores}, sentences={len(self.counts)}, flags={self.flags})"


def evaluate(
    gold: Gold | StrPath,
    *,
    parser: "Parser | None" = None,
    predicted: StrPath | Iterable[Tree] | None = None,
    baseline: str | None = None,
    protocol: str = "standard",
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
        gold = read_gold(gold, split="test")
    wanted = [gold_spans(sentence.tree, protocol) for sentence in gold.sentences]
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
    return Evaluation(gold, trees, counts, protocol, system, flags, seed)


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
