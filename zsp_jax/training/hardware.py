"""Which devices a run uses, and how fast they could go."""

import time
from functools import cache

import jax
import numpy as np
from jax.typing import DTypeLike

from zsp_jax.models.matmul import matmul

# The makers' figures for dense bfloat16 products, in FLOP/s, by how `device_kind` begins. The longest fits.
PEAK_FLOPS = {
    "TPU v4": 275e12,
    "TPU v4 lite": 137e12,
    "TPU v5": 459e12,
    "TPU v5 lite": 197e12,
    "TPU v5e": 197e12,
    "TPU v6": 918e12,
    "NVIDIA A100": 312e12,
    "NVIDIA H100": 989e12,
    "NVIDIA H100 NVL": 835e12,
    "NVIDIA H100 PCIe": 756e12,
    "NVIDIA H200": 989e12,
    "NVIDIA H200 NVL": 835e12,
}


def row_multiple(platform: str) -> int:
    """Give what a row's length must be a multiple of. An accelerator pads any other to its tiles of 128."""
    return 4 if platform == "cpu" else 128


def describe_devices() -> str:
    """Describe the number and kind of the devices and hosts, in a phrase."""
    hosts = "1 host" if jax.process_count() == 1 else f"{jax.process_count()} hosts"
    return f"{jax.device_count()} x {jax.devices()[0].device_kind} on {hosts}"


@cache
def peak_flops() -> float:
    """Give the peak FLOP/s of all the devices.

    Of all devices together. One that is not listed is credited with the best rate of a large product.
    """
    device = jax.local_devices()[0]
    listed = [kind for kind in PEAK_FLOPS if device.device_kind.startswith(kind)]
    if listed:
        return PEAK_FLOPS[max(listed, key=len)] * jax.device_count()
    if device.platform == "cpu":  # a host's CPU devices share its cores
        return max(_product_rate(768, "float32"), _product_rate(768, "bfloat16")) * jax.process_count()
    return _product_rate(8192, "bfloat16") * jax.device_count()


def _product_rate(size: int, dtype: DTypeLike) -> float:
    factor = jax.device_put(np.ones((size, size), dtype))
    square = jax.jit(lambda factor: matmul(factor, factor, dtype))
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        square(factor).block_until_ready()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)
