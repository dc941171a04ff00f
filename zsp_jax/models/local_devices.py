"""Inference on the devices of this host: where arrays go, and how programs are compiled and overlapped."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from zsp_jax.errors import ZspWarning

T = TypeVar("T")

_AXIS = "batch"


def on_accelerator() -> bool:
    """Say whether JAX runs on a GPU or TPU."""
    return jax.default_backend() != "cpu"


@cache
def warn_of_unused_accelerator() -> None:
    """Warn, once, if JAX runs on the CPU although an accelerator's plugin is installed.

    JAX only logs a plugin that fails to load, and says nothing of a GPU that is hidden from it.
    """
    if jax.default_backend() != "cpu" or jax.config.values["jax_platforms"] == "cpu":
        return
    plugins = [plugin.name for plugin in entry_points(group="jax_plugins")]
    if find_spec("libtpu"):
        plugins.append("libtpu")
    if plugins:
        message = (
            f"running on the CPU, although {plugins[0]} is installed. Check the driver and "
            "CUDA_VISIBLE_DEVICES, or set JAX_PLATFORMS=cpu if you mean it"
        )
        warnings.warn(message, ZspWarning, stacklevel=2)


def batch_tokens() -> int:
    """Choose a device's tokens per batch: what fits a CPU's caches, and far more for an accelerator."""
    return 16_384 if on_accelerator() else 1024


@cache
def local_mesh(spread: bool = True) -> Mesh:
    """Make a mesh of this host's devices; or of only the first, for a job too small to spread."""
    devices = jax.local_devices()
    return Mesh(np.array(devices if spread else devices[:1]), (_AXIS,))


def shard(arrays: T, mesh: Mesh) -> T:
    """Divide the first axis among the devices."""
    return jax.device_put(arrays, NamedSharding(mesh, PartitionSpec(_AXIS)))


def replicate(arrays: T, mesh: Mesh) -> T:
    """Put a copy of the arrays on every device of the mesh."""
    if mesh.size > 1 and not on_accelerator():  # CPU devices share a NumPy array's memory, but copy JAX's
        arrays = jax.tree.map(np.asarray, arrays)
    return jax.device_put(arrays, NamedSharding(mesh, PartitionSpec()))


def on_each_device(function: Callable[..., T], mesh: Mesh, donate: int | tuple[()] = ()) -> Callable[..., T]:
    """Compile `function(shared, *batch)`. Each device gets all of `shared` and its own part of the batch."""

    def on_parts(shared: Any, *batch: Any) -> T:
        specs = (PartitionSpec(), *[PartitionSpec(_AXIS)] * len(batch))
        mapped = jax.shard_map(
            function, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(_AXIS), check_vma=False
        )
        return mapped(shared, *batch)

    on_parts.__name__ = getattr(function, "__name__", "program")  # for profiles and the compilation log
    return compile_exactly(on_parts, donate_argnums=donate)


def exact_products() -> AbstractContextManager[None]:
    """Keep float32 products in full precision unless JAX is told otherwise, since near-ties flip trees."""
    return jax.default_matmul_precision(jax.default_matmul_precision.value or "float32")


def with_automatic_sharding(function: Callable[[Any, Any], T], weights: Any, batch: Any) -> T:
    """Call `function(weights, batch)`, whose results' first axes are sharded as the batch's are.

    On a mesh with explicit axes, JAX would ask every gather inside it how to shard its result.
    """
    shardings = [jax.typeof(array).sharding for array in jax.tree.leaves((batch, weights))]
    mesh = next((sharding.mesh for sharding in shardings if sharding.mesh.explicit_axes), None)
    if mesh is None:
        return function(weights, batch)
    with jax.sharding.use_abstract_mesh(mesh):
        by_sentence = PartitionSpec(*shardings[0].spec[:1])
        return jax.sharding.auto_axes(function, out_sharding=by_sentence)(weights, batch)


def compile_exactly(function: Callable[..., T], **jit_options: Any) -> Callable[..., T]:
    """Compile a function with `exact_products`."""

    def exact(*arrays: Any) -> T:
        with exact_products():
            return function(*arrays)

    exact.__name__ = function.__name__
    # Hosts compile different programs here, so a GPU must not wait for the others' share of autotuning.
    options = {"xla_gpu_shard_autotuning": False} if jax.default_backend() == "gpu" else None
    return jax.jit(exact, compiler_options=options, **jit_options)


def one_ahead(results: Iterable[T]) -> Iterator[T]:
    """Hold each result back until the next is dispatched, so that host and device work overlap."""
    waiting: deque[T] = deque()
    for result in results:
        waiting.append(result)
        if len(waiting) > 1:
            yield waiting.popleft()
    yield from waiting
