"""Score a parser, predicted trees or a baseline against gold trees. Only a parser brings in JAX."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.evaluation import breakdown, error_kinds, evalb
from zsp_jax.evaluation.calibration import Judged, calibration_report
from zsp_jax.evaluation.error_kinds import Comparison
from zsp_jax.evaluation.provenance import describe_preset, shared_name, versions, with_shared_names
from zsp_jax.files.reading import StrPath
from zsp_jax.files.settings import check_choice
from zsp_jax.parsing.inputs.sentences import with_punctuation
from zsp_jax.progress import track
from zsp_jax.treebanks.gold import Gold, read_gold
from zsp_jax.treebanks.layouts import Split, folder_splits
from zsp_jax.treebanks.predictions import OTHER_WORDS, align_predictions, read_predictions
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
_PLACES_NAMED = 5


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The scores of one system on one treebank, as `evaluate` returns them.

    Attributes:
        gold: The gold trees.
        trees: The system's tree for each of `gold.sentences`.
        counts: The matched, predicted and gold spans of each sentence.
        protocol: How spans were counted.
        system: A description of what was scored.
        flags: Caveats about the score, such as that the preset was tuned on these sentences.
        seed: The random seed of the bootstrap.
        seen: For each sentence, whether a preset was tuned on it. It is empty for other systems.
    """

    gold: Gold
    trees: list[Tree]
    counts: list[Counts]
    protocol: ProtocolName
    system: dict[str, Any]
    flags: list[str]
    seed: int = 0
    seen: Sequence[bool] = ()

    @property
    def sentence_f1(self) -> float:
        """Average the sentences' F1, in percent."""
        return scoring.sentence_f1(self.counts)

    @property
    def corpus_f1(self) -> float:
        """Compute F1 from the pooled counts, in percent."""
        return scoring.pooled(self.counts).f1

    @property
    def unseen(self) -> dict[str, float] | None:
        """Score the sentences that the preset was not tuned on. None if those are all of them, or none."""
        counts = list(compress(self.counts, (not seen for seen in self.seen)))
        if len(counts) in (0, len(self.counts)):
            return None
        pooled_name = "labelled_f1" if self.protocol == "evalb" else "corpus_f1"
        scores = {"sentence_f1": scoring.sentence_f1(counts), pooled_name: scoring.pooled(counts).f1}
        return scores | {"sentences": len(counts)}

    @cached_property
    def shared_gold(self) -> Gold:
        """Give the gold trees with their files named as a report names them."""
        return with_shared_names(self.gold)

    def errors(self) -> dict[str, Any]:
        """Count the errors by kind, such as attachment or label, with examples of each."""
        _check_lengths(self.gold, error_kinds.MAX_WORDS, "sorting errors")
        return error_kinds.error_report(self._comparisons())

    def _comparisons(self) -> Iterator[Comparison]:
        for sentence, tree in zip(self.shared_gold.sentences, self.trees, strict=True):
            predicted = Counter((UNLABELLED, *span) for span in scored_spans(tree))
            gold = Counter((UNLABELLED, *span) for span in gold_spans(sentence.tree, self.protocol))
            yield Comparison(sentence.place, sentence.tree, predicted, gold)

    def _judged_brackets(self) -> Iterator[Judged]:
        for sentence, tree in zip(self.gold.sentences, self.trees, strict=True):
            predicted, gold = scored_spans(tree), scored_spans(sentence.tree)
            confidence = dict(zip(tree.spans, tree.confidence, strict=False))
            yield from (Judged(confidence[span], span in gold) for span in confidence if span in predicted)

    def compare(self, other: "Evaluation") -> breakdown.Difference:
        """Test the gain in sentence F1 over another system, by a paired bootstrap.

        Args:
            other: An evaluation on the same gold trees, under the same protocol.

        Returns:
            The `difference` in F1, its 95% `interval`, and the two-sided `p_value`.
        """
        self._check_comparable(other)
        return breakdown.paired_bootstrap(self.counts, other.counts, self.seed)

    def _check_comparable(self, other: "Evaluation") -> None:
        ours = [sentence.tree for sentence in self.gold.sentences]
        theirs = [sentence.tree for sentence in other.gold.sentences]
        if (ours, self.protocol) != (theirs, other.protocol):
            raise ZspError("a paired test needs the same gold trees and protocol on both sides")

    def to_dict(self) -> dict[str, Any]:
        """Give every figure, and all that is needed to get it again."""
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
            **self._common_fields(),
        }

    def _common_fields(self) -> dict[str, Any]:
        return {
            "unseen": self.unseen,
            "calibration": calibration_report(self._judged_brackets()),
            "system": self.system,
            "protocol": self.protocol,
            "punctuation": self.gold.punctuation,
            "seed": self.seed,
            "data": {
                "files": self.shared_gold.files,
                "sha256": self.gold.sha256,
                "punctuation_rules": self.gold.punctuation_rules,
                "punctuation_tags": dict(self.gold.punctuation_tags.most_common()),
                "left_out": dict(+self.gold.left_out),
            },
            "versions": versions(),
        }

    def per_sentence(self) -> Iterator[dict[str, Any]]:
        """Yield each sentence's place, words, spans and counts."""
        for sentence, tree, counts in zip(self.shared_gold.sentences, self.trees, self.counts, strict=True):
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
        """Average the sentences' labelled F1, in percent, without EVALB's error sentences."""
        return scoring.sentence_f1([score.counts for score in self.scores if score])

    @property
    def error_sentence_ids(self) -> list[str]:
        """List the places in gold of the sentences that could not be scored."""
        pairs = zip(self.shared_gold.sentences, self.scores, strict=True)
        return [sentence.place for sentence, score in pairs if score is None]

    def _comparisons(self) -> Iterator[Comparison]:
        for sentence, score in zip(self.shared_gold.sentences, self.scores, strict=True):
            if score:
                yield Comparison(sentence.place, score.gold_tree, score.predicted, score.gold)

    def _judged_brackets(self) -> Iterator[Judged]:
        return (judged for score in self.scores if score for judged in evalb.judged_brackets(score))

    def compare(self, other: Evaluation) -> breakdown.Difference:
        """Test the gain in labelled F1, by a paired bootstrap over the sentences that both have scored."""
        self._check_comparable(other)
        assert isinstance(other, LabelledEvaluation)
        pairs = [(a.counts, b.counts) for a, b in zip(self.scores, other.scores, strict=True) if a and b]
        if not pairs:
            raise ZspError("the two systems have no scored sentence in common")
        ours, theirs = zip(*pairs, strict=True)
        return breakdown.paired_corpus_bootstrap(ours, theirs, self.seed)

    def to_dict(self) -> dict[str, Any]:
        """Give EVALB's figures, and all that is needed to get them again."""
        scores = [score for score in self.scores if score]
        return {
            "version": FORMAT_VERSION,
            **evalb.summary(scores),
            "labelled_f1_interval": breakdown.corpus_bootstrap_interval(
                [score.counts for score in scores], self.seed
            ),
            "error_sentences": len(self.scores) - len(scores),
            "error_sentence_ids": self.error_sentence_ids,
            "up_to_40_words": evalb.summary(
                [score for score in scores if score.length <= evalb.SHORT_SENTENCE]
            ),
            "by_label": evalb.by_label(scores),
            "by_function_tag": evalb.by_function_tag(scores),
            "flags": self.flags,
            **self._common_fields(),
        }

    def per_sentence(self) -> Iterator[dict[str, Any]]:
        """Yield each sentence's record, with its labels and tags."""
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
    hide_punctuation: bool = False,
) -> Evaluation:
    """Score a parser, its output or a baseline against gold trees. Give exactly one of the three.

    Args:
        gold: What `read_gold` returns, or a treebank file, or a folder, whose test split is read, or else its
            dev split.
        parser: Parses the gold sentences.
        predicted: Trees of the gold sentences, or a file of them.
        baseline: "right", "left", "balanced", "random" or "oracle".
        protocol: "standard" counts unlabelled spans, "authors" does so as the paper's scorer does, and
            "evalb" counts labelled brackets as EVALB does.
        seed: The random seed of the bootstrap and the random baseline.
        hide_punctuation: Let a labelled parser read only the words that `gold` kept. By default it reads the
            punctuation, as it does in parsing, even where that is not scored.

    Returns:
        The scores, with the trees and the counts of each sentence.
    """
    if sum(given is not None for given in (parser, predicted, baseline)) != 1:
        raise ZspError("give exactly one of parser, predicted and baseline")
    if seed < 0:
        raise ZspError(f"the seed must be 0 or more, not {seed}")
    check_choice("the protocol", protocol, tuple(PROTOCOLS))
    is_evalb = protocol == "evalb"
    if not isinstance(gold, Gold):
        gold = read_gold(gold, "keep" if is_evalb else "remove", split=held_out_split([gold]))
    if is_evalb:
        gold = as_evalb_reads(gold)
    wanted = [gold_spans(sentence.tree, "standard" if is_evalb else protocol) for sentence in gold.sentences]
    flags: list[str] = []
    seen: list[bool] = []
    if parser is not None:
        if parser.preset.labels and not hide_punctuation:
            gold = _with_punctuation_as_context(gold)
        seen = parser.preset.has_seen(sentence.words for sentence in gold.sentences)
        system, flags = describe_preset(parser.preset), _preset_flags(parser.preset, gold, seen)
        trees, counts = parser.score_gold(track(gold.sentences, "Parsing", len(gold.sentences)), wanted)
    else:
        if isinstance(predicted, str | os.PathLike):
            system = {"kind": "predicted", "name": shared_name(predicted)}
            trees = read_predictions(predicted, gold, allow_other_words=is_evalb)
        elif predicted is not None:
            system = {"kind": "predicted", "name": "trees"}
            trees = align_predictions(predicted, gold, allow_other_words=is_evalb)
        else:
            system = {"kind": "baseline", "name": baseline}
            trees = baseline_trees(str(baseline), (sentence.tree for sentence in gold.sentences), seed)
        counts = list(map(count_matches, map(scored_spans, trees), wanted))
    statuses = Counter(tree.status for tree in trees if tree.status not in ("ok", OTHER_WORDS))
    flags += [f"{count} of the trees have the status {status!r}" for status, count in statuses.items()]
    result = Evaluation(gold, trees, counts, protocol, system, flags, seed, seen)
    return _with_labels(result) if is_evalb else result


def held_out_split(paths: Iterable[StrPath]) -> Split:
    """Choose the split to score: test, or dev where no folder has a test split. It is never train."""
    splits = {split for path in paths for split in folder_splits(path)}
    return "dev" if "dev" in splits and "test" not in splits else "test"


def as_evalb_reads(gold: Gold) -> Gold:
    """Bring back the sentences of one word, which EVALB scores, and check that gold has its punctuation."""
    if gold.punctuation != "keep":
        raise ZspError('the evalb protocol needs gold trees that were read with punctuation="keep"')
    _check_lengths(gold, evalb.MAX_WORDS, "the evalb protocol")
    scored = {id(sentence) for sentence in gold.sentences}
    if not gold.left_out["sentences under two words"]:
        return gold
    sentences = [s for s in gold.unfiltered if id(s) in scored or len(s.tree.words) == 1]
    left_out = Counter(
        {reason: n for reason, n in gold.left_out.items() if reason != "sentences under two words"}
    )
    return replace(gold, sentences=sentences, left_out=left_out)


def _check_lengths(gold: Gold, limit: int, task: str) -> None:
    for sentence in gold.sentences:
        if len(sentence.tree.words) > limit:
            raise ZspError(
                f"{sentence.place}: this sentence has {len(sentence.tree.words):,} words, "
                f"and the limit for {task} is {limit:,}; split it, or leave it out"
            )


def _with_punctuation_as_context(gold: Gold) -> Gold:
    if gold.punctuation != "remove":
        return gold
    whole = {id(sentence): with_punctuation(sentence) for sentence in gold.unfiltered if sentence.tokens}
    return replace(
        gold,
        punctuation="context",
        sentences=[whole.get(id(sentence), sentence) for sentence in gold.sentences],
        unfiltered=[whole.get(id(sentence), sentence) for sentence in gold.unfiltered],
    )


def _with_labels(result: Evaluation) -> LabelledEvaluation:
    gold = [sentence.tree for sentence in result.gold.sentences]
    by_gold_tags = result.system["kind"] == "preset" or not evalb.has_comparable_tags(result.trees, gold)
    scores = [
        None if tree.status == OTHER_WORDS else evalb.score_sentence(tree, wanted, by_gold_tags)
        for tree, wanted in zip(result.trees, gold, strict=True)
    ]
    if not any(scores):
        raise ZspError("every predicted sentence has other words, or other punctuation tags, than gold's")
    flags = list(result.flags)
    counts = [score.counts if score else Counts(0, 0, 0) for score in scores]
    fields: dict[str, Any] = vars(result) | {"counts": counts, "flags": flags}
    labelled = LabelledEvaluation(**fields, scores=scores)
    if by_gold_tags:
        flags.append("punctuation is deleted by the gold tags, so that every sentence is scored")
    if places := labelled.error_sentence_ids:
        named = ", ".join(places[:_PLACES_NAMED]) + (", ..." if len(places) > _PLACES_NAMED else "")
        flags.append(
            f"{len(places)} error sentences are left out, as their words or punctuation tags "
            f"are not gold's: {named}"
        )
    if not any(set(tree.labels) - {UNLABELLED} for tree in result.trees):
        flags.append("these trees have no labels, so no labelled bracket can match")
    return labelled


def _preset_flags(preset: "Preset", gold: Gold, seen: Sequence[bool]) -> list[str]:
    flags = []
    if preset.options.coo:
        flags.append("COO is on, which favours right-branching trees")
    if preset.options.right_bias:
        flags.append(f"a right bias of {preset.options.right_bias:g} favours right-branching trees")
    lengths = [len(sentence.words) for sentence in compress(gold.sentences, seen)]
    if max(lengths, default=0) >= _TELLING_WORDS or len(lengths) > _TELLING_SHARE * len(seen):
        flags.append(f"the preset was tuned on {len(lengths)} of these {len(seen)} sentences")
        warnings.warn(f"{flags[-1]}, which flatters its score", ZspWarning, stacklevel=3)
    return flags
