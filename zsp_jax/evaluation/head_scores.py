"""The measurements behind a report on attention heads, which its tables and its page lay out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from zsp_jax.treebanks.gold import Gold, GoldSentence
from zsp_jax.tuning.heads.controls import RANDOM_WEIGHTS


class Example(NamedTuple):
    """What a model's heads make of one sentence."""

    attention: Float[np.ndarray, "layers heads words words"]
    trees: UInt8[np.ndarray, "scores layers heads split_points 2"]


class HeadScores(NamedTuple):
    """One model's. On the axis of heads, the first is the mean of the layer."""

    f1: Float[np.ndarray, "scores layers heads"]
    examples: list[Example]


class ModelScores(NamedTuple):
    """A model's heads, scored with its own weights and with random ones."""

    name: str
    revision: str
    trained: HeadScores
    untrained: HeadScores | None  # with random weights, which an adapter does not have


@dataclass(frozen=True)
class HeadMeasurements:
    """The F1 of every head of some models, with the baselines.

    Every model was scored on the same `sentences` of `gold`. `examples` are those that the page shows.
    """

    gold: Gold
    sentences: int
    scores: list[str]
    models: list[ModelScores]
    baselines: dict[str, float]
    examples: list[GoldSentence]

    @property
    def controls(self) -> dict[str, float]:
        """The baselines, and the best that any head does with random weights."""
        controls = dict(self.baselines)
        for model in self.models:
            if model.untrained:
                name = RANDOM_WEIGHTS if len(self.models) == 1 else f"{RANDOM_WEIGHTS}: {model.name}"
                controls[name] = float(model.untrained.f1.max())
        return controls
