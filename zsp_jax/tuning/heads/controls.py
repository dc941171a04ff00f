"""What a result must beat to say anything of the model: branching baselines, and random weights."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from zsp_jax.errors import ZspWarning
from zsp_jax.parsing.batching.batcher import Batcher
from zsp_jax.parsing.charts.span_scores import CAUSAL_SCORES
from zsp_jax.parsing.inputs.loading import is_causal, with_random_weights
from zsp_jax.trees.baselines import baseline_trees
from zsp_jax.trees.scoring import count_matches, scored_spans, sentence_f1
from zsp_jax.trees.tree import Tree
from zsp_jax.tuning.heads.candidates import ALL_CAUSAL
from zsp_jax.tuning.heads.protocol import Tuned, Tuning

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
    """Compute the sentence F1 of each baseline that needs no model."""
    scores = {}
    for name, baseline in _BASELINES.items():
        pairs = zip(baseline_trees(baseline, gold), gold, strict=True)
        scores[name] = sentence_f1(
            [count_matches(scored_spans(ours), scored_spans(theirs)) for ours, theirs in pairs]
        )
    return scores


def check_controls(
    tuning: Tuning, held_out_f1: Sequence[float], tune: Callable[[Tuning], Tuned] | None
) -> dict[str, float]:
    """Give the F1 of each control, and warn if the result is not clearly above them all.

    `tune` made the result, and is run again on random weights. A network is too dear for that, and has None.
    """
    result = float(np.mean(held_out_f1))
    margin = _STANDARD_ERRORS * float(np.std(held_out_f1)) / len(held_out_f1) ** 0.5
    controls = baseline_f1([sentence.tree for sentence in tuning.sentences])
    # A result that fails already needs no further control.
    if margin < result - max(controls.values()) < _OUT_OF_REACH and tune:
        controls |= _random_weights_f1(tune, tuning)

    best = max(controls, key=controls.__getitem__)
    if result - controls[best] <= margin:
        message = (
            f"the held-out F1 of {result:.1f} does not clearly beat its control, "
            f"{best} at {controls[best]:.1f}, so it is no evidence of syntax in the model"
        )
        warnings.warn(message + _causal_advice(tuning.batcher), ZspWarning, stacklevel=3)
    return {name: round(f1, 1) for name, f1 in controls.items()}


def _random_weights_f1(tune: Callable[[Tuning], Tuned], tuning: Tuning) -> dict[str, float]:
    """Tuned from the start, since a choice among thousands of members finds something in any model."""
    twins = []
    for model in tuning.batcher.models:
        if (twin := with_random_weights(model)) is None:
            return {}
        twins.append(twin)
    batcher = Batcher(twins, tuning.batcher.ensemble, tuning.batcher.options, tuning.batcher.dtype)
    tuned = tune(replace(tuning, batcher=batcher))
    return {RANDOM_WEIGHTS: float(np.mean(tuned.held_out_f1))}


def _causal_advice(batcher: Batcher) -> str:
    for member in batcher.ensemble.members:
        if is_causal(batcher.models[member.model]) and member.score not in CAUSAL_SCORES:
            return f". A causal mask alone makes right-branching trees, unless the score is {ALL_CAUSAL}"
    return ""
