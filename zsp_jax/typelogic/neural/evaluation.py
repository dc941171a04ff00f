"""The paper's accuracies, in its own setting and with constrained decoding, exact assignment and beams."""

import operator
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.typelogic.nets import Link, ProofNet
from zsp_jax.typelogic.neural.encoding import Encoded, tokenize
from zsp_jax.typelogic.neural.frames import Frame
from zsp_jax.typelogic.neural.parser import Analysis, Candidates, ProofNetParser, analyze, choose_links
from zsp_jax.typelogic.samples import Sample, released_text_digest, text_digest
from zsp_jax.typelogic.terms import format_term

REPORT_VERSION = 1
PAPER_DECODING = "free+rowwise"


class Setting(NamedTuple):
    """One way of decoding and linking that an evaluation scores."""

    constrained: bool  # decoding
    exact: bool  # assignment of links
    beam: int = 1


SETTINGS = {
    PAPER_DECODING: Setting(constrained=False, exact=False),
    "constrained+rowwise": Setting(constrained=True, exact=False),
    "free+exact": Setting(constrained=False, exact=True),
    "constrained+exact": Setting(constrained=True, exact=True),
}


class GoldNet(NamedTuple):
    """A sentence with its gold types and links."""

    sentence: Encoded
    frame: Frame
    links: tuple[Link, ...]


def usable(
    samples: Iterable[Sample], encoder: LoadedModel, max_symbols: int
) -> tuple[list[GoldNet], Counter[str]]:
    """Keep the samples that the paper trains and scores on, and count why the others are left out."""
    left_out: Counter[str] = Counter()
    nets = [sample.net for sample in samples]
    frames = [Frame.of(net) for net in nets]
    sentences = tokenize(encoder, [frame.words for frame in frames])
    golds = []
    for net, frame, sentence in zip(nets, frames, sentences, strict=True):
        if len(net.words) < 2:
            left_out["one word"] += 1
        elif len(frame.symbols()) > max_symbols:
            left_out[f"over {max_symbols} symbols"] += 1
        elif len(sentence.subwords.ids) > encoder.config.max_tokens:
            left_out["too long for the encoder"] += 1
        elif not net.is_valid():
            left_out["not a proof net"] += 1
        else:
            golds.append(GoldNet(sentence, frame, net.links))
    return golds, left_out


def evaluate(
    parser: ProofNetParser, samples: Iterable[Sample], max_symbols: int = 100, beam: int = 1
) -> dict[str, Any]:
    """Score a proof-net parser against gold nets, with each way of decoding and of linking.

    Args:
        parser: The parser.
        samples: The gold nets, such as `read_samples` gives.
        max_symbols: Leave out sentences whose types have more symbols.
        beam: Above 1, add two settings with this beam: the paper's, and constrained with exact links. Their
            `parses` is that of the likeliest valid net. `parses_in_beam` counts a sample if any candidate is
            right, as the paper's beam figures do.

    Returns:
        The scores in percent, as `zsp proofnet evaluate --json` prints them. If the parser was trained on
        some of the samples, `unseen` has each setting's scores on the others.
    """
    settings = dict(SETTINGS)
    if beam != 1:
        for name in (PAPER_DECODING, "constrained+exact"):
            settings[f"{name}+beam{beam}"] = SETTINGS[name]._replace(beam=beam)
    golds, left_out = usable(samples, parser.encoder, max_symbols)
    if not golds:
        raise ZspError(f"there are no samples to score; left out: {dict(left_out) or 'none'}")
    is_unseen = [not _was_trained_on(parser, gold.frame.words) for gold in golds]
    if seen := len(golds) - sum(is_unseen):
        others = 'see "unseen" for the others' if any(is_unseen) else "so its scores are too high"
        message = f"the parser was trained on {seen} of these {len(golds)} samples; {others}"
        warnings.warn(message, ZspWarning, stacklevel=2)
    encoded = parser.encode([gold.sentence for gold in golds])
    golds = [gold._replace(sentence=sentence) for gold, sentence in zip(golds, encoded, strict=True)]
    counts = {"samples": len(golds), "trained_on": seen, "left_out": dict(left_out)}
    return {"version": REPORT_VERSION, **parser.recipe, **counts, **score(parser, golds, settings, is_unseen)}


def score(
    parser: ProofNetParser,
    golds: Sequence[GoldNet],
    settings: Mapping[str, Setting],
    is_unseen: Sequence[bool] = (),
) -> dict[str, Any]:
    """Score sentences that are already encoded, as `evaluate` does."""
    sentences = [gold.sentence for gold in golds]
    frames = cache(partial(parser.frames, sentences))
    scores = parser.link_scores(sentences, [gold.frame for gold in golds])
    report, unseen = {}, {}
    for name, (constrained, exact, beam) in settings.items():
        analyses = parser.best_nets(sentences, frames(constrained, beam), exact)
        report[name] = accuracies(analyses, golds)
        if any(is_unseen) and not all(is_unseen):
            unseen[name] = accuracies(list(compress(analyses, is_unseen)), list(compress(golds, is_unseen)))
        if beam > 1:
            report[name]["parses_in_beam"] = _right_in_beam(frames(constrained, beam), scores, golds, exact)
    linked = {name: _link_accuracies(scores, golds, name == "exact") for name in ("rowwise", "exact")}
    return {"settings": report, "unseen": unseen, "gold_frames": linked}


def accuracies(analyses: Sequence[Analysis], golds: Sequence[GoldNet]) -> dict[str, Any]:
    """Score analyses against gold nets.

    A malformed frame gets every type wrong; a failed count check does not. The goal counts as a type.
    """
    types = frames = terms = parses = 0
    for (_, frame, net), gold in zip(analyses, golds, strict=True):
        if frame:
            types += (frame.goal == gold.frame.goal) + sum(map(operator.eq, frame.types, gold.frame.types))
            frames += frame.types == gold.frame.types
        if net:
            gold_net = gold.frame.net(gold.links)
            terms += _undecorated(net) == _undecorated(gold_net)
            parses += net == gold_net
    return {
        "supertags": _percent(types, sum(len(gold.frame.types) + 1 for gold in golds)),
        "frames": _percent(frames, len(golds)),
        "undecorated_terms": _percent(terms, len(golds)),
        "parses": _percent(parses, len(golds)),
        "outcomes": dict(Counter(analysis.status for analysis in analyses).most_common()),
    }


def format_report(report: dict[str, Any]) -> str:
    """Lay out what `evaluate` returned as tables."""
    left_out = ", ".join(f"{count} {reason}" for reason, count in report["left_out"].items()) or "none"
    encoder, config = report["encoder"], report["config"]
    network = "an anchored network" if config["network"]["anchored"] else "the paper's network"
    if config["network"].get("context_layers"):
        network += " with context layers"
    tuning = "frozen" if config["frozen_encoder"] else "fine-tuned"
    lines = [
        f"{network} on block {encoder['layers']} of {encoder['name']}, {tuning}",
        f"{report['samples']} samples, {report['trained_on']} of them trained on; left out: {left_out}",
    ]
    for section in filter(report.get, ("settings", "unseen", "gold_frames")):
        names = [name for name in next(iter(report[section].values())) if name != "outcomes"]
        lines += ["", "  ".join([f"{section:26}", *names]).replace("_", " ")]
        for setting, scores in report[section].items():
            lines.append("  ".join([f"{setting:26}", *(f"{scores[name]:{len(name)}.1f}" for name in names)]))
    for setting, scores in report["settings"].items():
        if "parses_in_beam" in scores:
            lines.append(
                f"{setting}: the gold parse is among the candidates in {scores['parses_in_beam']:.1f}%"
            )
    return "\n".join(lines)


def _was_trained_on(parser: ProofNetParser, words: Sequence[str]) -> bool:
    return not parser.trained_on.isdisjoint([text_digest(words), released_text_digest(words)])


def _right_in_beam(
    beams: Sequence[Candidates],
    gold_scores: Sequence[np.ndarray | None],
    golds: Sequence[GoldNet],
    exact: bool,
) -> float:
    """Count a sample if any of its candidates gives the gold net, as the published beam figures do."""
    right = 0
    for candidates, scores, gold in zip(beams, gold_scores, golds, strict=True):
        if gold.frame in candidates:
            right += analyze(gold.frame, scores, exact).net == gold.frame.net(gold.links)
    return _percent(right, len(golds))


def _link_accuracies(
    scores: Sequence[np.ndarray | None], golds: Sequence[GoldNet], exact: bool
) -> dict[str, float]:
    right = total = forced = sentences = 0
    for matrix, gold in zip(scores, golds, strict=True):
        assert matrix is not None
        found = len(set(choose_links(gold.frame, matrix, exact)).intersection(gold.links))
        right += found
        total += len(gold.links)
        sentences += found == len(gold.links)
        forced += sum(len(positives) == 1 for positives, _ in gold.frame.link_groups())
    return {
        "links": _percent(right, total),
        "links_with_a_choice": _percent(right - forced, total - forced),
        "sentences": _percent(sentences, len(golds)),
    }


def _undecorated(net: ProofNet) -> str:
    """Words are told apart by position, since a sentence can repeat one."""
    words = [f"{position}:{word}" for position, word in enumerate(net.words)]
    return format_term(net.term(), words, labels=False)


def _percent(part: int, whole: int) -> float:
    return round(100 * part / max(whole, 1), 2)
