"""Plan for a TPU slice that is not there: its hosts and chips, and what its compiler expects of a step."""

import math
import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from zsp_jax.errors import ZspError

if TYPE_CHECKING:
    import jax


class Generation(NamedTuple):
    """A generation of TPU: the axes of its slices, its name in JAX, and its clock."""

    axes: int
    device_kind: str
    hertz: float | None = None  # estimates are made only where the clock is known


GENERATIONS = {
    "v4": Generation(3, "TPU v4"),
    "v5e": Generation(2, "TPU v5 lite", 1.5e9),
    "v5p": Generation(3, "TPU v5"),
    "v6e": Generation(2, "TPU v6"),
}
_MAX_CHIPS = 16_384

_COMPUTATION = re.compile(r"^(ENTRY )?%?([\w.-]+) .*\{$")
_CYCLES = re.compile(r'"estimated_cycles":"?(\d+)')
_LOOP = re.compile(r" while\(.*condition=%?([\w.-]+), body=%?([\w.-]+)")
_CALL = re.compile(r" call\(.*to_apply=%?([\w.-]+)")
_TRIPS = re.compile(r'"known_trip_count":\{"n":"?(\d+)')
_BOUND = re.compile(r"s32\[\]\S* constant\((\d+)\)")


class Topology(NamedTuple):
    """A TPU slice to plan a run for."""

    name: str  # such as v5e:4x4
    generation: Generation
    chips: int
    hosts: int

    @classmethod
    def parse(cls, name: str) -> "Topology":
        """Read a slice's name, such as v5e:4x4."""
        match = re.fullmatch(r"(\w+):([1-9]\d{0,3}(?:x[1-9]\d{0,3})+)", name)
        generation = GENERATIONS.get(match[1]) if match else None
        sizes = [int(size) for size in match[2].split("x")] if match else []
        if generation is None or len(sizes) != generation.axes:
            examples = "v5e:4x4, v6e:8x8, v4:2x2x2 or v5p:4x4x4"
            raise ZspError(f"`topology` must be a TPU slice such as {examples}, not {name!r}")
        chips = math.prod(sizes)
        if chips > _MAX_CHIPS or (chips > 1 and chips % 4):
            raise ZspError(
                f"`topology` {name} has {chips:,} chips, not 1 or a multiple of 4 up to {_MAX_CHIPS:,}"
            )
        one_host = chips <= (8 if generation.axes == 2 else 4)
        return cls(name, generation, chips, 1 if one_host else chips // 4)

    def keep_offline(self) -> None:
        """Call before JAX is imported. Unless it is told all this, libtpu asks a cloud metadata server."""
        os.environ["TPU_SKIP_MDS_QUERY"] = "1"
        os.environ["JAX_PLATFORMS"] = "cpu"
        os.environ["TPU_ACCELERATOR_TYPE"] = f"v5litepod-{self.chips}"
        os.environ["TPU_WORKER_HOSTNAMES"] = "localhost"

    def compiler_devices(self) -> "Sequence[jax.Device] | None":
        """Devices to compile for, or None if there is no estimate to be had."""
        if not self.generation.hertz or not find_spec("libtpu"):
            return None
        self.keep_offline()
        from jax.experimental.topologies import get_topology_desc

        bounds = (2, 2, 1) if self.chips > 1 else (1, 1, 1)
        try:
            return get_topology_desc(
                self.name, "tpu", chip_config_name="default", chips_per_host_bounds=bounds, num_slices=1
            ).devices
        except (RuntimeError, ValueError) as error:
            raise ZspError(f"libtpu could not describe {self.name}: {error}") from None


def estimated_cycles(hlo: str) -> int:
    """The sum of the TPU compiler's estimates in a compiled program's text, with loops multiplied out."""
    computations: dict[str, list[str]] = {}
    entry, lines = "", []
    for line in hlo.splitlines():
        if header := _COMPUTATION.match(line):
            lines = computations[header[2]] = []
            entry = header[2] if header[1] else entry
        else:
            lines.append(line)

    def cycles_of(computation: str) -> int:
        """A fusion carries the estimate for all that is in it."""
        total = 0
        for line in computations[computation]:
            if loop := _LOOP.search(line):
                total += _trip_count(line, computations[loop[1]]) * cycles_of(loop[2])
            elif call := _CALL.search(line):
                total += cycles_of(call[1])
            elif cycles := _CYCLES.search(line):
                total += int(cycles[1])
        return total

    if not entry or not (total := cycles_of(entry)):
        raise ZspError("this version of libtpu gives no estimate of cycles")
    return total


def _trip_count(loop: str, condition: list[str]) -> int:
    """As the compiler notes it, or else the bound with which a scan's condition compares its counter."""
    if known := _TRIPS.search(loop):
        return int(known[1])
    bounds = _BOUND.findall("\n".join(condition))
    if len(bounds) != 1:
        raise ZspError("the compiled step has a loop of unknown length, so its cycles cannot be estimated")
    return int(bounds[0])
