"""What the parts of the check find. No JAX."""

import resource
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple


class Machine(NamedTuple):
    """The devices of this host, and the software that drives them."""

    platform: str
    device_kind: str
    devices: int
    device_bytes: int | None  # a CPU's devices share the host's memory
    processor: str
    cores: int
    has_fast_bfloat16: bool
    peak_flops: float  # of this host's devices together
    versions: dict[str, str]
    warnings: list[str]


class Comparison(NamedTuple):
    """How far one device's result is from the CPU's, as a share of that result."""

    name: str
    dtype: str
    device: int
    difference: float
    tolerance: float

    @property
    def agrees(self) -> bool:
        """Tell whether the difference is within the tolerance, which NaN is not."""
        return self.difference <= self.tolerance


class Timing(NamedTuple):
    """How long one side takes over some sentences. `flops` counts the products of real tokens."""

    devices: int
    sentences: int
    tokens: int
    flops: float
    seconds: float
    compile_seconds: float
    peak_bytes: int  # of the fullest device, or on a CPU of the process


def time_runs(run: Callable[[], object], seconds: float) -> tuple[float, float]:
    """Call `run` repeatedly. Returns a warm call's median seconds, and what the first took beyond that."""

    def timed() -> float:
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    first, warm = timed(), [timed(), timed()]
    while sum(warm) < seconds:
        warm.append(timed())
    return median(warm), max(first - median(warm), 0.0)


def process_peak_bytes() -> int:
    """Give the most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
