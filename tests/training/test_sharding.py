"""Sharded state against replicated state. `vmap` stands in for the devices; test_processes has real ones."""

from dataclasses import replace
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from zsp_jax.errors import ZspError
from zsp_jax.pretraining.tagbert import count_parameters
from zsp_jax.training import LossSums, Task, adamw, slices
from zsp_jax.training.step import State
from zsp_jax.training.stepping import Stepper, _one_step, device_shapes, initial_state

DEVICES = 3  # which divides none of the sizes below
BLOCK = nn.remat(nn.Dense)(7)


def objective(params, batch, key):
    hidden = jnp.tanh(BLOCK.apply({"params": params["block"]}, batch["x"]))
    error = params["gain"] * hidden @ params["output"]["kernel"] - batch["y"]
    return {"fit": LossSums((error**2).sum(), 0, jnp.asarray(error.size))}


def task_with(sharding, optimizer=None):
    draw = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    params = {"block": {"kernel": draw((5, 7)), "bias": draw(7)}, "output": {"kernel": draw((7, 2))}}
    params["gain"] = np.float32(1)
    optimizer = optimizer or adamw(0.05, weight_decay=0.3, clip_norm=0.5, epsilon=0.1)
    task = Task(objective, params, optimizer, None, {}, sharding=sharding)
    return replace(task, is_gathered_late=lambda path: path.startswith("block/"))


def fifty_steps(task):
    """Each step's loss and gradient norm, on two microbatches a device."""
    rng = np.random.default_rng(1)
    batches = {"x": rng.normal(size=(DEVICES, 50, 2, 4, 5)), "y": rng.normal(size=(DEVICES, 50, 2, 4, 2))}

    def on_one_device(batches):
        params, moments, key = jax.tree.map(jnp.asarray, initial_state(task, seed=0)[0])
        if task.sharding != "none":
            moments = jax.tree.map(slices.own_slice, moments)
        if task.sharding == "full":
            params = jax.tree.map(slices.own_slice, params)

        def step(state, batch):
            state, outcome = _one_step(task)(state, {}, batch, 1, jnp.int32(0))
            return state, (outcome.sums["fit"].loss, outcome.gradient_norm)

        return jax.lax.scan(step, State(params, moments, key), batches)[1]

    return jax.jit(jax.vmap(on_one_device, axis_name=slices.AXIS))(batches)


def test_every_mode_takes_the_steps_of_optaxs_clipping_and_adamw():
    decays = {"block": {"kernel": True, "bias": False}, "output": {"kernel": True}, "gain": False}
    reference = optax.chain(
        optax.clip_by_global_norm(0.5), optax.adamw(0.05, eps=0.1, weight_decay=0.3, mask=decays)
    )
    expected = fifty_steps(task_with("none", reference))
    for sharding in ("none", "optimizer", "full"):
        np.testing.assert_allclose(fifty_steps(task_with(sharding)), expected, rtol=1e-4)


def test_each_of_eight_devices_holds_an_eighth():
    task = replace(task_with("none"), params={"layer": {"kernel": np.zeros((768, 1150), np.float32)}})
    sizes = [
        count_parameters(device_shapes(replace(task, sharding=mode), 8))
        for mode in ("none", "optimizer", "full")
    ]
    assert np.divide(sizes, sizes[0]) == pytest.approx([1, 1 / 3 + 2 / 24, 1 / 8], abs=1e-3)


def test_an_optimiser_that_may_need_whole_arrays_is_refused():
    with pytest.raises(ZspError, match="sharding=full needs the optimiser"):
        Stepper(task_with("full", optax.adafactor(0.1)))
