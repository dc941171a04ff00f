"""AdamW and its schedule."""

from typing import Any

import jax
import optax


def linear_schedule(peak: float, warmup_steps: int, steps: int) -> optax.Schedule:
    """Up to `peak` over the warm-up, then down to zero. No step is wasted on a rate of exactly zero."""
    rise = optax.linear_schedule(peak / max(warmup_steps, 1), peak, max(warmup_steps - 1, 1))
    fall = optax.linear_schedule(peak, 0.0, max(steps - warmup_steps, 1))
    return optax.join_schedules([rise, fall], [warmup_steps])


def adamw(
    rate: float | optax.Schedule,
    weight_decay: float = 0.0,
    clip_norm: float = 0.0,
    b2: float = 0.999,
    epsilon: float = 1e-8,
) -> optax.GradientTransformation:
    """As in BERT, norms and biases do not decay. A `clip_norm` of 0 turns clipping off."""
    clip = optax.clip_by_global_norm(clip_norm) if clip_norm else optax.identity()
    return optax.chain(clip, optax.adamw(rate, b2=b2, eps=epsilon, weight_decay=weight_decay, mask=_decays))


def _decays(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, x: x.ndim > 1 and not path[-1].key.endswith("bias"), params)
