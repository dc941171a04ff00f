"""One optimiser step, as a pure function of one device's share of the batch."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, Int

from zsp_jax.models.huggingface.weights import Params

AXIS = "devices"


class LossSums(NamedTuple):
    """Sums over targets. They add up across batches and devices, and are divided once, at the end."""

    loss: Any
    correct: Any
    count: Any


# (parameters, one microbatch, dropout key) -> the sums of each term of the loss
Objective = Callable[[Params, Any, Array], dict[str, LossSums]]


class State(NamedTuple):
    params: Params  # the trainable ones
    optimizer: optax.OptState
    key: Array  # raw key data, which a checkpoint can store


class Outcome(NamedTuple):
    """Of the whole batch, so the same on every device."""

    sums: dict[str, LossSums]
    gradient_norm: Array
    stop: Array


def cross_entropy(logits: Float[Array, "*targets classes"], labels: Int[Array, " *targets"]) -> LossSums:
    """Negative labels are padding."""
    logits, real = logits.astype(jnp.float32), labels >= 0
    best = jax.lax.stop_gradient(logits.max(axis=-1))
    # A product with the one-hot labels fuses, where a gather's gradient would be a scatter.
    gold = jnp.where(labels[..., None] == jnp.arange(logits.shape[-1]), logits, 0).sum(axis=-1)
    losses = jnp.log(jnp.exp(logits - best[..., None]).sum(axis=-1)) + best - gold
    return LossSums(jnp.where(real, losses, 0).sum(), (real & (gold == best)).sum(), real.sum())


def train_step(
    objective: Objective,
    weights: Mapping[str, float],
    optimizer: optax.GradientTransformation,
    state: State,
    frozen: Params,
    microbatches: Any,
    step: Int[Array, ""],
    stop: Int[Array, ""],
) -> tuple[State, Outcome]:
    """Each term is divided by its count over all devices and microbatches, so the split is invisible.

    `stop` is this host's wish to stop. It travels with the gradients so that all hosts stop together.
    """
    key = jax.random.fold_in(jax.random.wrap_key_data(state.key), step)
    size = len(jax.tree.leaves(microbatches)[0])
    keys = jax.random.split(jax.random.fold_in(key, jax.lax.axis_index(AXIS)), size)

    @jax.jit  # so that it is traced once, although it is used twice
    def sums_of(params: Params, frozen: Params, microbatch: Any, key: Array) -> dict[str, LossSums]:
        return objective(merge(params, frozen), microbatch, key)

    def count(microbatch: Any, key: Array) -> dict[str, Array]:
        # Counts depend on the batch alone, so the compiler drops the model from this call.
        return {name: term.count for name, term in sums_of(state.params, frozen, microbatch, key).items()}

    counts = jax.lax.psum(_sum_over(count, microbatches, keys), AXIS)

    def loss(params: Params, microbatch: Any, key: Array) -> tuple[Array, dict[str, LossSums]]:
        sums = sums_of(params, frozen, microbatch, key)
        weighted = {name: weights.get(name, 1.0) for name in sums}
        terms = [w * sums[name].loss / jnp.maximum(counts[name], 1) for name, w in weighted.items() if w]
        return sum(terms, jnp.zeros(())), sums

    local = _sum_over(lambda *inputs: jax.grad(loss, has_aux=True)(state.params, *inputs), microbatches, keys)
    gradients, sums = jax.lax.psum(local, AXIS) if jax.lax.axis_size(AXIS) > 1 else local
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
    state = State(optax.apply_updates(state.params, updates), optimizer_state, state.key)
    return state, Outcome(sums, optax.tree.norm(gradients), jax.lax.psum(stop, AXIS))


def _sum_over(function: Callable[..., Any], *inputs: Any) -> Any:
    """The sum of `function` over the leading axis of `inputs`, one slice in memory at a time."""
    first = jax.tree.map(lambda x: x[0], inputs)
    if len(jax.tree.leaves(inputs)[0]) == 1:
        return function(*first)
    zeros = optax.tree.zeros_like(jax.eval_shape(function, *first))
    return jax.lax.scan(lambda total, xs: (optax.tree.add(total, function(*xs)), None), zeros, inputs)[0]


def split(params: Params, is_frozen: Callable[[str], bool]) -> tuple[Params, Params]:
    """(trainable, frozen), by paths such as "encoder/block_0/expand/kernel"."""
    parts: tuple[Params, Params] = ({}, {})
    for path, value in flatten_dict(params).items():
        parts[is_frozen("/".join(path))][path] = value
    return unflatten_dict(parts[0]), unflatten_dict(parts[1])


def merge(params: Params, frozen: Params) -> Params:
    return unflatten_dict(flatten_dict(frozen) | flatten_dict(params))
