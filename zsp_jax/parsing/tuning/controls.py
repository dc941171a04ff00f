"""What a result must beat to say anything of the model: branching baselines, and random weights."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zsp_jax.errors import ZspWarning
from zsp_jax.parsing.charts.span_scores import CAUSAL_SCORES
from zsp_jax.parsing.methods import load_method, method_info
from zsp_jax.parsing.methods.protocol import Tuning
from zsp_jax.parsing.pipeline.opening import with_random_weights
from zsp_jax.parsing.pipeline.reader import FeatureReader
from zsp_jax.parsing.tuning.candidates import ALL_CAUSAL
from zsp_jax.trees.baselines import baseline_trees
from zsp_jax.trees.scoring import count_matches, scored_spans, sentence_f1
from zsp_jax.trees.tree import Tree

RANDOM_WEIGHTS = "random weights"

_BASELINES = {
    "right-branching": "right",
    "left-branching": "left",
    "balanced": "balanced",
    "random trees": "random",
}
# Tuning again doubles the time. Random weights have not been seen to gain this much on the best baseline.
_OUT_OF_REACH = 12.0
_STANDARD_ERRORS = 1.64  # one-sided, at 5%


def baseline_f1(gold: Sequence[Tree]) -> dict[str, float]:
    scores = {}
    for name, baseline in _BASELINES.items():
        pairs = zip(baseline_trees(baseline, gold), gold, strict=True)
        scores[name] = sentence_f1(
            [count_matches(scored_spans(ours), scored_spans(theirs)) for ours, theirs in pairs]
        )
    return scores


def check_controls(method: str, tuning: Tuning, held_out_f1: Sequence[float]) -> dict[str, float]:
    """The F1 of each control, with a warning if the result is not clearly above them all."""
    info, result = method_info(method), float(np.mean(held_out_f1))
    margin = _STANDARD_ERRORS * float(np.std(held_out_f1)) / len(held_out_f1) ** 0.5
    controls = baseline_f1([sentence.tree for sentence in tuning.dev or tuning.sentences])
    # A result that fails already needs no further control, and a network is too dear to train twice.
    if margin < result - max(controls.values()) < _OUT_OF_REACH and not info.keeps_tensors:
        controls |= _random_weights_f1(method, tuning)

    best = max(controls, key=controls.__getitem__)
    if result - controls[best] <= margin:
        message = (
            f"the held-out F1 of {result:.1f} does not clearly beat its control, "
            f"{best} at {controls[best]:.1f}, so it is no evidence of syntax in the model"
        )
        warnings.warn(message + _causal_advice(tuning.reader), ZspWarning, stacklevel=3)
    return {name: round(f1, 1) for name, f1 in controls.items()}


def _random_weights_f1(method: str, tuning: Tuning) -> dict[str, float]:
    """Tuned from the start, since a choice among thousands of members finds something in any model."""
    twins = []
    for source in tuning.reader.sources:
        if (twin := with_random_weights(source)) is None:
            return {}
        twins.append(twin)
    reader = FeatureReader(twins, tuning.reader.ensemble, tuning.options)
    tuned = load_method(method).tune(replace(tuning, reader=reader))
    return {RANDOM_WEIGHTS: float(np.mean(tuned.held_out_f1))}


def _causal_advice(reader: FeatureReader) -> str:
    for member in reader.ensemble.members:
        if reader.sources[member.model].causal and member.score not in CAUSAL_SCORES:
            return (
                f". A causal mask alone makes right-branching trees; --score {ALL_CAUSAL} does not reward it"
            )
    return ""
