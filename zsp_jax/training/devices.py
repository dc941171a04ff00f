"""Data parallelism: the one `pmap`, and what hosts have to tell each other."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import jax_utils
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from zsp_jax.errors import ZspError
from zsp_jax.training.step import AXIS

# How the transports between hosts, and JAX's coordinator, report that the other end is gone.
_LOST_HOST = re.compile(r"gloo|nccl|connection (closed|reset|refused)|socket closed|heartbeat", re.IGNORECASE)


class Shards(NamedTuple):
    """How a batch is divided: a shard is one device's part of one microbatch."""

    hosts: int = 1
    host: int = 0
    local_devices: int = 1
    microbatches: int = 1  # for each device, one after another

    @classmethod
    def here(cls, microbatches: int = 1) -> "Shards":
        if jax.device_count() != jax.process_count() * jax.local_device_count():
            raise ZspError("every process must have the same number of devices")
        return cls(jax.process_count(), jax.process_index(), jax.local_device_count(), microbatches)

    @property
    def total(self) -> int:
        return self.hosts * self.local_devices * self.microbatches

    @property
    def own(self) -> range:
        """The numbers of this host's shards."""
        count = self.local_devices * self.microbatches
        return range(self.host * count, (self.host + 1) * count)

    def local(self, batch: Any) -> Any:
        """From arrays [total, ...] to this host's [local_devices, microbatches, ...]."""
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
    bind_address = bind_address or os.environ.get("JAX_COORDINATOR_BIND_ADDRESS") or coordinator
    try:
        jax.distributed.initialize(
            coordinator_address=coordinator,
            coordinator_bind_address=bind_address,
            num_processes=processes,
            process_id=process_id,
            cluster_detection_method="deactivate" if coordinator else None,
        )
    except (ValueError, RuntimeError) as error:
        raise ZspError(f"could not join the other processes: {error}") from None


def is_lost_host(error: BaseException) -> bool:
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
            advice = "Use more --microbatches, a smaller batch or, in pretraining, --set remat=true"
            raise ZspError(f"a device ran out of memory. {advice} ({detail})") from error
        raise


def parallel(step: Callable[..., Any]) -> Any:
    """Run `step` on every device of every host. Its first argument's memory is reused for the result."""
    return jax.pmap(step, axis_name=AXIS, donate_argnums=0)


def lower(
    step: Callable[..., Any], arguments: tuple[Any, ...], on: Sequence[jax.Device], platform: str | None
) -> jax.stages.Lowered:
    """The program of `parallel(step)`, from one device's arguments. `pmap` itself needs real devices."""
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
    return jax_utils.replicate(tree)


def per_device(value: int) -> np.ndarray:
    return np.full(jax.local_device_count(), value, np.int32)


def to_host(replicated: Any) -> Any:
    """One copy as NumPy arrays, which know nothing of the devices and outlive the next step."""
    return jax.tree.map(lambda x: np.array(x.addressable_data(0)).reshape(x.shape[1:]), replicated)


def from_all_hosts(tree: Any) -> Any:
    """Every host's `tree`, stacked along a new first axis."""
    if jax.process_count() == 1:
        return jax.tree.map(lambda x: np.asarray(x)[None], tree)
    return multihost_utils.process_allgather(tree)


def wait_for_all_hosts() -> None:
    from_all_hosts(np.int32(0))
