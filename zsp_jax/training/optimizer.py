"""AdamW and its schedules."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from zsp_jax.training.choices import DecayShape

_DECAYS: dict[str, Callable[[Any], Any]] = {
    "linear": lambda progress: 1 - progress,
    "sqrt": lambda progress: 1 - jnp.sqrt(progress),  # Hägele et al. 2024, and ModernBERT
    "cosine": lambda progress: (1 + jnp.cos(jnp.pi * progress)) / 2,
}


class AdamW(optax.GradientTransformationExtraArgs):
    """What `adamw` returns. It can update slices of the weights, which not every optimiser can."""


def linear_schedule(peak: float, warmup_steps: int, steps: int) -> optax.Schedule:
    """Build BERT's learning rate schedule: a linear rise, and then a linear fall to zero.

    Args:
        peak: The highest rate.
        warmup_steps: The length of the rise. No step is wasted on a rate of exactly zero.
        steps: The length of the whole run.

    Returns:
        A function from the step to the rate.
    """
    fall = optax.linear_schedule(peak, 0.0, max(steps - warmup_steps, 1))
    return optax.join_schedules([_rise(peak, warmup_steps), fall], [warmup_steps])


def wsd_schedule(
    peak: float, warmup_steps: int, steps: int, decay_steps: int, shape: DecayShape = "linear"
) -> optax.Schedule:
    """Build a learning rate schedule that warms up, stays stable, and then decays to zero.

    Args:
        peak: The stable rate.
        warmup_steps: The length of the rise.
        steps: The length of the whole run.
        decay_steps: The length of the decay, at the run's end.
        shape: The decay's curve: "linear", "sqrt" or "cosine".

    Returns:
        A function from the step to the rate.
    """

    def fall(done: Any) -> Any:
        return peak * _DECAYS[shape](jnp.clip(done / max(decay_steps, 1), 0, 1))

    return optax.join_schedules([_rise(peak, warmup_steps), fall], [max(steps - decay_steps, warmup_steps)])


def adamw(
    rate: float | optax.Schedule,
    weight_decay: float = 0.0,
    clip_norm: float = 0.0,
    b2: float = 0.999,
    epsilon: float = 1e-8,
) -> optax.GradientTransformation:
    """Build the AdamW optimiser. As in BERT, norms and biases do not decay.

    Args:
        rate: The learning rate, or a schedule of it.
        weight_decay: The decay of the other weights.
        clip_norm: Clip the gradient to this global norm. 0 turns clipping off.
        b2: The decay of Adam's second moment.
        epsilon: Added to Adam's denominator.

    Returns:
        An optax optimiser, which also works with sharded state.
    """
    clip = _clip_by_global_norm(clip_norm) if clip_norm else optax.identity()
    adam = optax.adamw(rate, b2=b2, eps=epsilon, weight_decay=weight_decay, mask=_decays)
    return AdamW(*optax.chain(clip, adam))


def _rise(peak: float, warmup_steps: int) -> optax.Schedule:
    return optax.linear_schedule(peak / max(warmup_steps, 1), peak, max(warmup_steps - 1, 1))


def _clip_by_global_norm(most: float) -> optax.GradientTransformationExtraArgs:
    """As optax's, except that a device with a slice of the gradient is told the norm of the whole."""

    def update(gradients: Any, state: Any, params: Any = None, *, whole_norm: Any = None, **_: Any) -> Any:
        norm = optax.tree.norm(gradients) if whole_norm is None else whole_norm
        return optax.tree.scale(most / jnp.maximum(norm, most), gradients), state

    return optax.GradientTransformationExtraArgs(lambda params: optax.EmptyState(), update)  # type: ignore[arg-type]


def _decays(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, x: x.ndim > 1 and not path[-1].key.endswith("bias"), params)
