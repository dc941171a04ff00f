"""One optimiser step, as a pure function of one device's share of the batch."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, Int

from zsp_jax.models.huggingface.weights import Params
from zsp_jax.training import slices
from zsp_jax.training.slices import AXIS, Layout


class LossSums(NamedTuple):
    """One term of a loss, as sums over targets. They add up across devices, and are divided at the end."""

    loss: Any
    correct: Any
    count: Any


# (parameters, one microbatch, dropout key) -> the sums of each term of the loss
Objective = Callable[[Params, Any, Array], dict[str, LossSums]]


class State(NamedTuple):
    """The arrays that a training step updates, and that a checkpoint stores."""

    params: Params  # the trainable ones
    optimizer: optax.OptState
    key: Array  # raw key data, which a checkpoint can store


class Outcome(NamedTuple):
    """The losses and gradient norm of one step or of several added up, the same on every device."""

    sums: dict[str, LossSums]
    gradient_norm: Array
    stop: Array  # above 0 if any host wishes to stop
    steps: Array
    finite: Array  # whether the last step's losses and gradient were


def cross_entropy(logits: Float[Array, "*targets classes"], labels: Int[Array, " *targets"]) -> LossSums:
    """Sum the softmax cross-entropy over targets.

    Args:
        logits: The scores of the classes, [..., classes].
        labels: Each target's class, [...]. Negative labels are padding, and do not count.

    Returns:
        The summed `loss`, the number of targets that are `correct`, and their `count`.
    """
    logits, real = logits.astype(jnp.float32), labels >= 0
    best = jax.lax.stop_gradient(logits.max(axis=-1))
    # A product with the one-hot labels fuses, where a gather's gradient would be a scatter.
    gold = jnp.where(labels[..., None] == jnp.arange(logits.shape[-1]), logits, 0).sum(axis=-1)
    losses = jnp.log(jnp.exp(logits - best[..., None]).sum(axis=-1)) + best - gold
    return LossSums(jnp.where(real, losses, 0).sum(), (real & (gold == best)).sum(), real.sum())


def train_step(
    objective: Objective,
    weight_of: Callable[[Collection[str]], Mapping[str, float]],
    optimizer: optax.GradientTransformation,
    state: State,
    frozen: Params,
    microbatches: Any,
    step: Int[Array, ""],
    stop: Int[Array, ""],
    layout: Layout = Layout(),  # noqa: B008
) -> tuple[State, Outcome]:
    """Take one step. Each term is divided by its count over the whole batch, so the split is invisible.

    `stop` is this host's wish to stop. It travels with the gradients so that all hosts stop together.
    """
    key = jax.random.fold_in(jax.random.wrap_key_data(state.key), step)
    size = len(jax.tree.leaves(microbatches)[0])
    keys = jax.random.split(jax.random.fold_in(key, jax.lax.axis_index(AXIS)), size)

    @jax.jit  # so that it is traced once, although it is used twice
    def sums_of(params: Params, frozen: Params, microbatch: Any, key: Array) -> dict[str, LossSums]:
        return objective(merge(layout.whole_params(params), frozen), microbatch, key)

    def count(microbatch: Any, key: Array) -> dict[str, Array]:
        # Counts depend on the batch alone, so the compiler drops the model from this call.
        return {name: term.count for name, term in sums_of(state.params, frozen, microbatch, key).items()}

    counts = jax.lax.psum(_sum_over(count, microbatches, keys), AXIS)
    weights = weight_of(counts)

    def loss(params: Params, microbatch: Any, key: Array) -> tuple[Array, dict[str, LossSums]]:
        sums = sums_of(params, frozen, microbatch, key)
        total = jnp.zeros(())
        for name, term in sums.items():
            if weight := weights[name]:
                total += weight * term.loss / jnp.maximum(counts[name], 1)
        return total, sums

    def gradient(microbatch: Any, key: Array) -> tuple[Params, dict[str, LossSums]]:
        return jax.grad(loss, has_aux=True)(state.params, microbatch, key)

    gradients, sums = _sum_over(gradient, microbatches, keys)
    sums = jax.lax.psum(sums, AXIS)
    state, norm = _update(optimizer, layout, state, gradients)
    finite = jnp.isfinite(jnp.array([norm, *(term.loss for term in sums.values())])).all()
    return state, Outcome(sums, norm, jax.lax.psum(stop, AXIS), jnp.int32(1), finite)


def _update(optimizer: Any, layout: Layout, state: State, gradients: Params) -> tuple[State, Array]:
    """Apply this device's gradients together with all the others'. Also returns the norm of their sum."""
    if layout.mode == "none":
        gradients = jax.lax.psum(gradients, AXIS) if jax.lax.axis_size(AXIS) > 1 else gradients
        updates, moments = optimizer.update(gradients, state.optimizer, state.params)
        params = optax.apply_updates(state.params, updates)
        return State(params, moments, state.key), optax.tree.norm(gradients)

    params = state.params
    if layout.mode == "optimizer":
        params = jax.tree.map(slices.own_slice, params)
        gradients = jax.tree.map(slices.summed_slice, gradients)
    else:  # both are slices already, and only scalars, which were never gathered, are not yet summed
        gradients = jax.tree.map(lambda x: x if x.ndim else slices.summed_slice(x), gradients)
    norm = slices.norm_of_slices(gradients)
    updates, moments = optimizer.update(gradients, state.optimizer, params, whole_norm=norm)
    params = optax.apply_updates(params, updates)
    if layout.mode == "optimizer":
        params = jax.tree.map(lambda part, whole: slices.gather(part, whole.shape), params, state.params)
    return State(params, moments, state.key), norm


def train_steps(
    one_step: Callable[..., tuple[State, Outcome]],
    state: State,
    frozen: Params,
    batches: Any,
    first: Int[Array, ""],
    last: Int[Array, ""],
    stop: Int[Array, ""],
) -> tuple[State, Outcome]:
    """Steps `first` to `last`, on the leading slices of `batches`. One that is not finite ends them early.

    The number of steps is data, so one compiled program serves however many there are until the next log.
    """

    @jax.jit  # so that it is traced once, although it is used twice
    def take(state: State, frozen: Params, done: Array) -> tuple[State, Outcome]:
        return one_step(state, frozen, jax.tree.map(lambda x: x[done], batches), first + done, stop)

    def goes_on(carry: tuple[State, Outcome]) -> Array:
        _, total = carry
        return total.finite & (first + total.steps <= last)

    def add_step(carry: tuple[State, Outcome]) -> tuple[State, Outcome]:
        state, total = carry
        state, outcome = take(state, frozen, total.steps)
        return state, optax.tree.add(total, outcome)._replace(finite=outcome.finite)

    nothing = optax.tree.zeros_like(jax.eval_shape(take, state, frozen, jnp.int32(0))[1])
    return jax.lax.while_loop(goes_on, add_step, (state, nothing._replace(finite=jnp.bool_(True))))


def _sum_over(function: Callable[..., Any], *inputs: Any) -> Any:
    """The sum of `function` over the leading axis of `inputs`, one slice in memory at a time."""
    first = jax.tree.map(lambda x: x[0], inputs)
    if len(jax.tree.leaves(inputs)[0]) == 1:
        return function(*first)
    zeros = optax.tree.zeros_like(jax.eval_shape(function, *first))

    def add(total: Any, slices: Any) -> tuple[Any, None]:
        return optax.tree.add(total, function(*slices)), None

    return jax.lax.scan(add, zeros, inputs)[0]


def split(params: Params, is_frozen: Callable[[str], bool]) -> tuple[Params, Params]:
    """(trainable, frozen), by paths such as "encoder/block_0/expand/kernel"."""
    trainable, frozen = {}, {}
    for path, value in flatten_dict(params).items():
        if is_frozen("/".join(path)):
            frozen[path] = value
        else:
            trainable[path] = value
    return unflatten_dict(trainable), unflatten_dict(frozen)


def merge(params: Params, frozen: Params) -> Params:
    """Join the trainable and the frozen weights into one tree."""
    return unflatten_dict(flatten_dict(frozen) | flatten_dict(params))
