"""A classifier's loss over a batch's targets, without the work or the memory of all their logits at once."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from zsp_jax.tokens.rows import Targets
from zsp_jax.tokens.tokenized import NO_LABEL
from zsp_jax.training.step import LossSums, cross_entropy

_MOST_LOGITS_AT_ONCE = 1 << 26  # 256 MB, and the backward pass holds several arrays of their size
_BLOCK_LOGITS = 1 << 24

LogitsAt = Callable[[Int[Array, " targets"]], Float[Array, "targets classes"]]


def classifier_loss(
    logits_at: LogitsAt, classes: int, targets: Targets, usual: int | None = None
) -> LossSums:
    """Sum the cross-entropy of the targets.

    Args:
        logits_at: A pure function from places in the rows to the logits there.
        classes: The width of those logits.
        targets: Slots for the most targets that any step may have. The empty ones come last.
        usual: If given, the slots after this many are computed only in a step that uses them.
            In a small batch, they are half of all.
    """
    places, labels = targets
    loss_of = partial(_loss_in_blocks, logits_at, classes)
    sums = loss_of(places[:usual], labels[:usual])
    if usual is not None and usual < len(labels):
        nothing = jax.tree.map(jnp.zeros_like, sums)
        # Without the checkpoint, the branch that does nothing would fill the other's residuals with zeros.
        recomputed = jax.checkpoint(loss_of, prevent_cse=False)
        is_used = (labels[usual:] >= 0).any()
        rest = jax.lax.cond(is_used, recomputed, lambda *_: nothing, places[usual:], labels[usual:])
        sums = jax.tree.map(jnp.add, sums, rest)
    # Counted apart from the loops and branches, so that a step finds its counts without running the model.
    return sums._replace(count=(labels >= 0).sum())


def _loss_in_blocks(logits_at: LogitsAt, classes: int, places: Array, labels: Array) -> LossSums:
    """Many logits are taken a block at a time, and computed again in the backward pass."""

    def loss_of(block: tuple[Array, Array]) -> LossSums:
        return cross_entropy(logits_at(block[0]), block[1])

    logits = len(labels) * classes
    if logits <= _MOST_LOGITS_AT_ONCE:
        return loss_of((places, labels))
    blocks = math.ceil(logits / _BLOCK_LOGITS)
    padding = (0, -len(labels) % blocks)
    places = jnp.pad(places, padding).reshape(blocks, -1)
    labels = jnp.pad(labels, padding, constant_values=NO_LABEL).reshape(blocks, -1)
    return jax.tree.map(jnp.sum, jax.lax.map(jax.checkpoint(loss_of, prevent_cse=False), (places, labels)))
