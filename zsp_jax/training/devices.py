"""Data parallelism: the one `pmap`, and what hosts have to tell each other."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from zsp_jax.errors import ZspError
from zsp_jax.training import slices
from zsp_jax.training.slices import AXIS

# How the transports between hosts, and JAX's coordinator, report that the other end is gone.
_LOST_HOST = re.compile(r"gloo|nccl|connection (closed|reset|refused)|socket closed|heartbeat", re.IGNORECASE)
_PATIENCE_SECONDS = 300  # JAX's own, for the other hosts to appear


class Shards(NamedTuple):
    """The division of a batch among hosts and devices. A shard is one device's part of a microbatch."""

    hosts: int = 1
    host: int = 0
    local_devices: int = 1
    microbatches: int = 1  # for each device, one after another

    @classmethod
    def here(cls, microbatches: int = 1) -> "Shards":
        """Describe this process's hosts and devices, with `microbatches` for each device."""
        if jax.device_count() != jax.process_count() * jax.local_device_count():
            raise ZspError("every process must have the same number of devices")
        return cls(jax.process_count(), jax.process_index(), jax.local_device_count(), microbatches)

    @property
    def total(self) -> int:
        """The number of shards in a batch, over all hosts."""
        return self.hosts * self.local_devices * self.microbatches

    @property
    def own(self) -> range:
        """The numbers of this host's shards."""
        count = self.local_devices * self.microbatches
        return range(self.host * count, (self.host + 1) * count)

    def local(self, batch: Any) -> Any:
        """Cut this host's part from `batch`: [total, ...] becomes [local_devices, microbatches, ...]."""
        shape = (self.hosts, self.local_devices, self.microbatches)
        return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:])[self.host], batch)


def join_cluster(
    coordinator: str | None = None,
    processes: int | None = None,
    process_id: int | None = None,
    bind_address: str | None = None,
) -> None:
    """Call before any array exists. Without arguments, JAX asks the TPU pod or Slurm who takes part."""
    # The service's handler would swallow a SIGTERM that comes before the training loop has set its own.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        address = coordinator or os.environ.get("JAX_COORDINATOR_ADDRESS") or _detected_coordinator()
        jax.distributed.initialize(
            coordinator_address=address,
            # By default JAX listens on every interface, and asks nobody for a password.
            coordinator_bind_address=bind_address
            or os.environ.get("JAX_COORDINATOR_BIND_ADDRESS")
            or address,
            num_processes=processes,
            process_id=process_id,
            cluster_detection_method="deactivate" if coordinator else None,
        )
    except (ValueError, RuntimeError) as error:
        raise ZspError(f"could not join the other processes: {error}") from None


def _detected_coordinator() -> str | None:
    """The address that `jax.distributed.initialize` would find, which no public function tells."""
    from jax._src.clusters import ClusterEnv

    return ClusterEnv.auto_detect_unset_distributed_params(None, None, None, None, None, _PATIENCE_SECONDS)[0]


def is_lost_host(error: BaseException) -> bool:
    """Say whether an error means that another host of the run has gone."""
    from_jax = isinstance(error, jax.errors.JaxRuntimeError | ValueError)
    return from_jax and jax.distributed.is_initialized() and bool(_LOST_HOST.search(str(error)))


@contextmanager
def explained_errors() -> Iterator[None]:
    """Turn the two failures that any run on devices may meet into messages."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        detail = str(error).strip().partition("\n")[0][:200]
        if is_lost_host(error):
            advice = "Its log may say why. The same command resumes from the last checkpoint"
            raise ZspError(f"lost contact with another process. {advice} ({detail})") from error
        if "RESOURCE_EXHAUSTED" in detail:
            advice = "Use more `microbatches`, a smaller batch or, in pretraining, remat or sharding"
            raise ZspError(f"a device ran out of memory. {advice} ({detail})") from error
        raise


def parallel(step: Callable[..., Any], donate: bool = True) -> Any:
    """Run `step` on every device of every host. If `donate`, it reuses its first argument's memory."""
    return jax.pmap(step, axis_name=AXIS, donate_argnums=(0,) if donate else ())


def lower(
    step: Callable[..., Any], arguments: tuple[Any, ...], on: Sequence[jax.Device], platform: str | None
) -> jax.stages.Lowered:
    """Lower `parallel(step)` from one device's arguments, since `pmap` itself needs real devices."""
    mesh, spec = Mesh(np.array(on), (AXIS,)), PartitionSpec(AXIS)

    def on_one_device(*slices: Any) -> Any:
        results = step(*jax.tree.map(lambda x: x[0], slices))
        return jax.tree.map(lambda x: x[None], results)

    def on_every_device(x: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((len(on), *x.shape), x.dtype, sharding=NamedSharding(mesh, spec))

    mapped = jax.shard_map(on_one_device, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    traced = jax.jit(mapped, donate_argnums=0).trace(*jax.tree.map(on_every_device, arguments))
    return traced.lower(lowering_platforms=(platform,) if platform else None)


def replicate(tree: Any) -> Any:
    """Put a copy on each of this host's devices, placed as `parallel` returns it, which saves a trace."""
    return jax.tree.map(lambda x: _one_for_each_device([np.asarray(x)] * jax.local_device_count()), tree)


def scatter(tree: Any) -> Any:
    """Put its own slice of every array on each of this host's devices."""

    def place(whole: np.ndarray) -> jax.Array:
        if not whole.ndim:
            return replicate(whole)
        padded = np.pad(whole, slices.padding(whole.shape, jax.device_count()))
        parts = np.split(padded, jax.device_count(), slices.sliced_axis(whole.shape))
        return _one_for_each_device([parts[index] for index in _own_axis_indices()])

    return jax.tree.map(lambda x: place(np.asarray(x)), tree)


def gather_to_host(scattered: Any, like: Any) -> Any:
    """Undo `scatter`, one array at a time so that no device fills up. Every host must call this."""
    return jax.tree.map(lambda part, whole: to_host(_gatherer(whole.shape)(part)), scattered, like)


@cache
def _gatherer(shape: tuple[int, ...]) -> Any:
    return jax.pmap(partial(slices.gather, shape=shape), AXIS)


@cache
def _own_axis_indices() -> list[int]:
    """On a pod, a host's devices need not be neighbours along the axis, so `pmap` is asked."""
    indices = jax.pmap(lambda _: jax.lax.axis_index(AXIS), AXIS)(per_device(0))
    return np.asarray(indices).tolist()


def _one_for_each_device(arrays: Sequence[np.ndarray]) -> jax.Array:
    sharding = NamedSharding(Mesh(np.array(jax.local_devices()), (AXIS,)), PartitionSpec(AXIS))
    return jax.device_put(np.stack(arrays), sharding)


def per_device(value: int) -> np.ndarray:
    """Repeat a number for each local device, as `pmap` needs it."""
    return np.full(jax.local_device_count(), value, np.int32)


def to_host(replicated: Any) -> Any:
    """Fetch one copy of replicated arrays as NumPy arrays, which outlive the next step."""
    return jax.tree.map(lambda x: np.array(x.addressable_data(0)).reshape(x.shape[1:]), replicated)


def from_all_hosts(tree: Any) -> Any:
    """Give every host's `tree`, stacked along a new first axis."""
    if jax.process_count() == 1:
        return jax.tree.map(lambda x: np.asarray(x)[None], tree)
    return multihost_utils.process_allgather(tree)


def wait_for_all_hosts() -> None:
    """Block until every host has made this call."""
    from_all_hosts(np.int32(0))
