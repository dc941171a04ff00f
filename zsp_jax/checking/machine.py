"""Describe the devices that JAX finds, and the software that is installed."""

import os
import platform
import re
import warnings
from importlib import metadata
from pathlib import Path

import jax

from zsp_jax import __version__
from zsp_jax.checking.results import Machine
from zsp_jax.models.local_devices import warn_of_unused_accelerator
from zsp_jax.training.hardware import peak_flops

_LIBRARIES = ("jax", "jaxlib", "libtpu", "flax", "optax", "orbax-checkpoint", "transformers", "torch")


def describe_machine() -> Machine:
    """Start JAX, and describe what it runs on."""
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        warn_of_unused_accelerator()
    device = jax.local_devices()[0]
    processor, has_bfloat16 = _processor()
    return Machine(
        platform=device.platform,
        device_kind=device.device_kind,
        devices=jax.local_device_count(),
        device_bytes=(device.memory_stats() or {}).get("bytes_limit"),
        processor=processor,
        cores=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
        has_fast_bfloat16=device.platform != "cpu" or has_bfloat16,
        peak_flops=peak_flops() / jax.process_count(),
        versions={"zsp-jax": __version__, "python": platform.python_version(), **_library_versions()},
        warnings=[str(warning.message) for warning in raised],
    )


def _processor() -> tuple[str, bool]:
    """Its name, and whether it has instructions for bfloat16. Only Linux tells either."""
    path = Path("/proc/cpuinfo")
    description = path.read_text() if path.exists() else ""
    name = re.search(r"^model name\s*: (.+)", description, re.MULTILINE)
    has_bfloat16 = re.search(r"\b(avx512_|amx_)?bf16\b", description) is not None
    return name[1] if name else platform.machine(), has_bfloat16


def _library_versions() -> dict[str, str]:
    return {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
