"""Weights too large for one chip: each device of the host holds a slice of every matrix.

The compiler places the communication, so the encoder's code is the same either way.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from zsp_jax.models.local_devices import compile_exactly, local_mesh

T = TypeVar("T")

_WEIGHTS_SHARE = 0.5  # of a device's memory; activations and charts need the rest


def device_memory() -> float:
    """Give one device's memory in bytes. CPU devices share the host's memory and report no limit."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", float("inf"))


def needs_sharding(weight_bytes: int) -> bool:
    """Say whether weights of this size should be divided among the local devices."""
    return jax.local_device_count() > 1 and weight_bytes > _WEIGHTS_SHARE * device_memory()


def weight_sharding(shape: tuple[int, ...]) -> NamedSharding:
    """Choose how weights of this shape are divided among the local devices.

    A matrix is divided along its last axis that the devices share evenly. Vectors are copied.
    """
    mesh = local_mesh()
    spec: list[Any] = [None] * len(shape)
    even_axes = [axis for axis, size in enumerate(shape) if size % mesh.size == 0]
    if len(shape) > 1 and even_axes:
        spec[even_axes[-1]] = mesh.axis_names
    return NamedSharding(mesh, PartitionSpec(*spec))


def is_sharded(params: Any) -> bool:
    """Say whether any of the weights is divided among devices."""
    arrays = [leaf for leaf in jax.tree.leaves(params) if isinstance(leaf, jax.Array)]
    return not all(array.is_fully_replicated for array in arrays)


def across_devices(function: Callable[..., T], mesh: Mesh) -> Callable[..., T]:
    """Compile `function(weights, *batch)` for sharded weights. Its result is divided among `mesh`.

    Every device takes part, even when `mesh` is a single one because the batch is too small to divide.
    """
    by_rows = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
    everywhere = by_rows if mesh == local_mesh() else NamedSharding(local_mesh(), PartitionSpec())
    program = compile_exactly(function, out_shardings=everywhere)

    def run(weights: Any, *batch: Any) -> T:
        return jax.device_put(program(weights, *jax.device_put(batch, everywhere)), by_rows)

    return run
