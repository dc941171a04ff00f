"""Data parallelism: the one `pmap`, and what hosts have to tell each other."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import jax_utils
from jax.experimental import multihost_utils

from zsp_jax.errors import ZspError
from zsp_jax.training.step import AXIS


class Shards(NamedTuple):
    """How a batch is divided. Every host lays out the whole batch, then keeps its own devices' part."""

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

    def local(self, batch: Any) -> Any:
        """From arrays [total, ...] to this host's [local_devices, microbatches, ...]."""
        shape = (self.hosts, self.local_devices, self.microbatches)
        return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:])[self.host], batch)


def join_cluster(
    coordinator: str | None = None, processes: int | None = None, process_id: int | None = None
) -> None:
    """Call before any array exists. Without arguments, JAX asks the TPU pod or Slurm who takes part."""
    try:
        if coordinator is None:
            jax.distributed.initialize()
        else:
            jax.distributed.initialize(
                coordinator_address=coordinator,
                coordinator_bind_address=coordinator,
                num_processes=processes,
                process_id=process_id,
                cluster_detection_method="deactivate",
            )
    except (ValueError, RuntimeError) as error:
        raise ZspError(f"could not join the other processes: {error}") from None


def parallel(step: Callable[..., Any]) -> Any:
    """Run `step` on every device of every host. Its first argument's memory is reused for the result."""
    return jax.pmap(step, axis_name=AXIS, donate_argnums=0)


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
