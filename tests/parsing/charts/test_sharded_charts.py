"""The chart functions run on sharded inputs and inside `shard_map`. Devices need a process of their own."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec

from zsp_jax import arrays


def everything(attention, length, seed):
    chart = arrays.SPAN_SCORES["cohesion"](attention, length) + arrays.pair(attention, length)
    tree, totals = arrays.cky(chart, length)
    distribution = arrays.log_partition(chart, length), arrays.marginals(chart, length)
    drawn = arrays.sample_tree(chart, length, jax.random.key(seed))
    return tree, arrays.top_down(totals, length), distribution, drawn, arrays.k_best(chart, length, 2)


def compare_with_one_device():
    attention = np.random.default_rng(0).random((4, 5, 5), np.float32)
    inputs = attention, np.array([5, 3, 4, 5], np.int32), np.arange(4)
    expected = jax.jit(jax.vmap(everything))(*inputs)

    mesh, spec = jax.make_mesh((2,), ("data",)), PartitionSpec("data")
    sharded = jax.device_put(inputs, NamedSharding(mesh, spec))
    on_each_device = jax.shard_map(jax.vmap(everything), mesh=mesh, in_specs=spec, out_specs=spec)
    for function in (on_each_device, jax.vmap(everything)):
        found = jax.jit(function)(*sharded)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)


@pytest.mark.slow
def test_two_devices_give_one_devices_results():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    compare_with_one_device()
