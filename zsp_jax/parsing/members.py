"""The members of an ensemble, and which heads and layers they read."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.errors import ZspError
from zsp_jax.parsing.charts.distances import HIDDEN_DISTANCES
from zsp_jax.parsing.charts.span_scores import SPAN_SCORES, SpanScore
from zsp_jax.parsing.preset import Member, names_code

MEAN_HEAD = 0
STATES = "states"
# A member with one of these scores reads its layer's hidden states, not a head's attention.
STATE_SCORES = frozenset({STATES, *(f"topdown-{name}" for name in HIDDEN_DISTANCES)})


class Head(NamedTuple):
    """Both count from 1. Head 0 is the mean of the layer's heads."""

    layer: int
    head: int


class Features(NamedTuple):
    """What the members read of one sentence, over its chart words and zero beyond them."""

    attention: Float[Array, "heads words words"]  # in the order of `Ensemble.heads`
    states: tuple[Float[Array, "words _width"], ...]  # in the order of `Ensemble.layers`


class Ensemble:
    """Members, with the span scores that they name. A head is read once, however many members use it."""

    def __init__(self, members: Sequence[Member], scores: Mapping[str, SpanScore] | None = None) -> None:
        self.members = members
        self.given_scores = dict(scores or {})
        on_attention = [member for member in members if member.score not in STATE_SCORES]
        on_states = [member for member in members if member.score in STATE_SCORES]
        self.heads = sorted({(member.model, member.layer, member.head) for member in on_attention})
        self.layers = sorted({(member.model, member.layer) for member in on_states})

    def heads_of(self, model: int) -> tuple[Head, ...]:
        return tuple(Head(layer, head) for owner, layer, head in self.heads if owner == model)

    def layers_of(self, model: int) -> tuple[int, ...]:
        return tuple(layer for owner, layer in self.layers if owner == model)

    def score_function(self, name: str) -> SpanScore:
        known = SPAN_SCORES | self.given_scores
        if name not in known and names_code(name):
            raise ZspError(
                f"the score {name} is Python code, which a preset alone never runs. "
                f"If you trust it, add --score {name}; in Python, pass it in `scores`"
            )
        if name not in known:
            raise ZspError(
                f"unknown span score {name!r}: pass it in `scores`, or use one of {', '.join(known)}"
            )
        return known[name]

    def by_score(self, attention: Array) -> Iterator[tuple[str, Float[Array, "members words words"]]]:
        """Each run of members that share a score, with their heads' attention."""
        place = {head: index for index, head in enumerate(self.heads)}
        for score, members in groupby(self.members, key=lambda member: member.score):
            if score in STATE_SCORES:
                continue
            rows = [place[member.model, member.layer, member.head] for member in members]
            is_every_head = rows == list(range(len(attention)))
            yield score, attention if is_every_head else attention[np.array(rows)]

    def charts(
        self, score: str, heads: Float[Array, "members words words"], length: Int[Array, ""]
    ) -> Float[Array, "edges edges members"]:
        return jax.vmap(self.score_function(score), (0, None), -1)(heads, length)

    def all_charts(
        self, length: Int[Array, ""], attention: Float[Array, "heads words words"]
    ) -> Float[Array, "edges edges members"]:
        charts = [self.charts(score, heads, length) for score, heads in self.by_score(attention)]
        return jnp.concatenate(charts, -1)
