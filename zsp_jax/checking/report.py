"""The check's findings, as tables and as JSON. No JAX."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from zsp_jax.checking.results import Comparison, Machine, Timing

FORMAT_VERSION = 1


class Speed(NamedTuple):
    """One side's speed at parsing or training. `mfu` is a share of its devices' peak rate."""

    work: str
    dtype: str
    side: str
    devices: int
    sentences_per_second: float
    tokens_per_second: float
    mfu: float
    compile_seconds: float
    peak_bytes: int

    @classmethod
    def of(cls, work: str, dtype: str, side: str, timing: Timing, machine: Machine) -> "Speed":
        """Turn a timing into rates. However many CPU devices there are, either side has all the cores."""
        share = 1 if machine.platform == "cpu" else timing.devices / machine.devices
        rates = timing.sentences / timing.seconds, timing.tokens / timing.seconds
        mfu = timing.flops / timing.seconds / (share * machine.peak_flops)
        return cls(work, dtype, side, timing.devices, *rates, mfu, timing.compile_seconds, timing.peak_bytes)


@dataclass(repr=False)
class MachineReport:
    """The findings of `check_machine`, which print as tables. `failures` names the parts that did not run."""

    machine: Machine
    comparisons: list[Comparison] = field(default_factory=list)
    speeds: list[Speed] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Tell whether every part ran, and every device agrees with the CPU."""
        return not self.failures and all(comparison.agrees for comparison in self.comparisons)

    def to_dict(self) -> dict[str, Any]:
        """Give the object that `zsp check --json` prints."""
        return {
            "version": FORMAT_VERSION,
            "ok": self.ok,
            "machine": self.machine._asdict(),
            "comparisons": list(map(_comparison_record, self.comparisons)),
            "speeds": [speed._asdict() for speed in self.speeds],
            "failures": self.failures,
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        verdict = "This machine works." if self.ok else "This machine FAILS the check."
        warnings = [f"warning: {warning}" for warning in self.machine.warnings]
        failures = [f"FAILED {failure}" for failure in self.failures]
        sections = [
            _describe(self.machine),
            _comparison_table(self.comparisons),
            _speed_table(self.speeds),
            [*self.notes, *warnings, *failures, verdict],
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _comparison_record(comparison: Comparison) -> dict[str, Any]:
    difference = comparison.difference if math.isfinite(comparison.difference) else None  # JSON has no NaN
    return comparison._asdict() | {"difference": difference, "agrees": comparison.agrees}


def _describe(machine: Machine) -> list[str]:
    memory = f" with {machine.device_bytes / 1e9:.0f} GB each" if machine.device_bytes else ""
    peak = f"at best {machine.peak_flops / 1e9:,.0f} GFLOP/s"
    return [
        f"devices    {machine.devices} x {machine.device_kind}{memory}, {peak}",
        f"processor  {machine.processor}, {machine.cores} cores",
        "software   " + ", ".join(f"{name} {version}" for name, version in machine.versions.items()),
    ]


def _comparison_table(comparisons: Sequence[Comparison]) -> list[str]:
    """A row gives the worst of the devices, and names those that disagree."""
    rows = []
    for (name, dtype), group in groupby(comparisons, lambda comparison: (comparison.name, comparison.dtype)):
        by_device = list(group)
        worst = max(by_device, key=lambda comparison: (not comparison.agrees, comparison.difference))
        wrong = ", ".join(str(comparison.device) for comparison in by_device if not comparison.agrees)
        result = f"WRONG on device {wrong}" if wrong else "ok"
        rows.append([name, dtype, f"{worst.difference:.1e}", f"{worst.tolerance:.0e}", result])
    return _aligned(["against the CPU", "type", "difference", "allowed", ""], rows, "<<>><")


def _speed_table(speeds: Sequence[Speed]) -> list[str]:
    header = ["speed", "type", "", "devices", "sentences/s", "tokens/s", "MFU", "compiling", "peak memory"]
    rows = [
        [
            speed.work,
            speed.dtype,
            speed.side,
            str(speed.devices),
            f"{speed.sentences_per_second:,.1f}",
            f"{speed.tokens_per_second:,.0f}",
            f"{speed.mfu:.0%}",
            f"{speed.compile_seconds:.0f} s",
            f"{speed.peak_bytes / 1e9:.1f} GB",
        ]
        for speed in speeds
    ]
    return _aligned(header, rows, "<<<>>>>>>")


def _aligned(header: list[str], rows: list[list[str]], alignments: str) -> list[str]:
    if not rows:
        return []
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    template = "  ".join(f"{{:{side}{width}}}" for side, width in zip(alignments, widths, strict=True))
    return [template.format(*row).rstrip() for row in (header, *rows)]
