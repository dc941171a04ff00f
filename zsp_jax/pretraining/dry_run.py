"""What a pretraining run would do and cost, on this machine's devices or on a TPU slice."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import jax

from zsp_jax.files.buckets import bucket_errors
from zsp_jax.models.local_devices import warn_of_unused_accelerator
from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.pretraining.corpus.mixture import Data
from zsp_jax.pretraining.run import Pretraining
from zsp_jax.pretraining.tagbert import STATE_BYTES, count_parameters, parameter_shapes
from zsp_jax.pretraining.topology import Topology, estimated_cycles
from zsp_jax.training import devices
from zsp_jax.training.choices import StateSharding
from zsp_jax.training.devices import Shards
from zsp_jax.training.hardware import PEAK_FLOPS, describe_devices, peak_flops
from zsp_jax.training.stepping import Stepper, device_shapes, initial_state, lower_step, to_devices
from zsp_jax.training.storage.logs import averages, duration

_TIMED_STEPS = 2
_REHEARSED_STEPS, _REHEARSED_SENTENCES = 5000, 4_000_000
_MUCH_PADDING = 0.1
_TOKENS_TO_FILL_A_DEVICE = 4096  # with fewer, an accelerator's step goes to the optimiser and the network


@dataclass
class DryRun:
    """The fields of `--json`. What could not be measured or estimated is None."""

    parameters: dict[str, int]
    devices: str
    microbatches: int
    rows: int
    row_tokens: int
    steps: int
    batch_size: int
    epochs: float
    programs: int
    padding: float
    real_tokens_per_device: float
    sharding: str
    state_bytes: dict[str, int]  # weights and optimiser on each device, for each way of sharding
    advice: list[str] = field(default_factory=list)
    memory_bytes: int | None = None
    first_losses: list[dict[str, float]] | None = None
    seconds_per_step: float | None = None
    mfu: float | None = None
    estimated_cycles: int | None = None
    estimated_seconds_per_step: float | None = None
    estimated_mfu: float | None = None

    def __str__(self) -> str:
        total = sum(self.parameters.values())
        parts = ", ".join(f"{name.replace('_', ' ')} {size:,}" for name, size in self.parameters.items())
        lines = [
            ("parameters", f"{total:,} ({parts})"),
            ("devices", self.devices),
            (
                "on each",
                f"{self.microbatches} microbatch(es) of {self.rows} rows of {self.row_tokens} tokens",
            ),
            ("real tokens", f"{self.real_tokens_per_device:,.0f} a device and step"),
            ("whole run", f"{self.padding:.1%} padding, in {self.programs} training shape(s)"),
            ("steps", f"{self.steps:,} of {self.batch_size} sentences ({self.epochs:.1f} epochs)"),
            ("a checkpoint", f"{STATE_BYTES * total / 1e9:.2f} GB of weights and optimiser"),
            ("state on each", ", ".join(map(self._state_size, self.state_bytes))),
        ]
        if self.memory_bytes is not None:
            lines.append(
                ("memory on each", f"{self.memory_bytes / 1e9:.2f} GB, as the compiler estimates it")
            )
        for step, losses in enumerate(self.first_losses or [], 1):
            terms = [f"{name} {loss:.2f}" for name, loss in losses.items()]
            lines.append((f"losses, step {step}", ", ".join(terms)))
        if self.seconds_per_step is not None:
            lines.append(("expected duration", self._pace(self.seconds_per_step, self.mfu)))
        if self.estimated_seconds_per_step is not None:
            lines.append(
                ("estimated cycles", f"{self.estimated_cycles:,} a step, without the network's time")
            )
            lines.append(
                ("estimated duration", self._pace(self.estimated_seconds_per_step, self.estimated_mfu))
            )
        lines += [("advice", advice) for advice in self.advice]
        return "\n".join(f"{name:<18} {value}" for name, value in lines)

    def _state_size(self, sharding: str) -> str:
        chosen = " (chosen)" if sharding == self.sharding else ""
        return f"{self.state_bytes[sharding] / 1e9:.3g} GB with sharding={sharding}{chosen}"

    def _pace(self, seconds: float, mfu: float | None) -> str:
        return f"{duration(self.steps * seconds)}, at {seconds:.3g} s a step and {mfu:.0%} MFU"


@bucket_errors()
def dry_run(data: Data, config: PretrainConfig, topology: Topology | None = None) -> DryRun:
    """Nothing is written. On this machine's own devices a few steps are taken and timed."""
    if topology is None:
        warn_of_unused_accelerator()
        tagbert = Pretraining(data, config)
        report = _plan(tagbert, describe_devices(), jax.default_backend() != "cpu")
        with devices.explained_errors():
            _measure(tagbert, report)
        return report

    shards = Shards(topology.hosts, 0, topology.chips // topology.hosts, config.microbatches)
    tagbert = Pretraining(data, config, shards=shards, platform="tpu")
    report = _plan(tagbert, f"{topology.chips} chips of {topology.name} on {topology.hosts} host(s)", True)
    if chips := topology.compiler_devices():
        with devices.explained_errors():
            _estimate(tagbert, topology, chips, report)
    else:
        report.advice.append("for estimates of memory and time, install libtpu and name a v5e slice")
    return report


def _plan(tagbert: Pretraining, where: str, on_accelerators: bool) -> DryRun:
    config, stream, steps = tagbert.config, tagbert.stream, tagbert.schedule.steps
    shape, tokens = stream.template.shape, stream.order.tokens_in(steps)
    parameters = {name: count_parameters(part) for name, part in parameter_shapes(tagbert.model).items()}
    report = DryRun(
        parameters=parameters,
        devices=where,
        microbatches=config.microbatches,
        rows=shape.rows,
        row_tokens=shape.tokens,
        steps=steps,
        batch_size=config.batch_size,
        epochs=steps / stream.order.steps_per_epoch,
        programs=_count_shapes(tagbert),
        padding=1 - tokens / (steps * math.prod(shape)),
        real_tokens_per_device=tokens / steps / shape.shards * config.microbatches,
        sharding=config.sharding,
        state_bytes={mode: _state_bytes(tagbert, mode) for mode in get_args(StateSharding)},
    )
    if on_accelerators:
        report.advice += _advice(report, config)
    return report


def _state_bytes(tagbert: Pretraining, sharding: StateSharding) -> int:
    device_count = tagbert.shards.hosts * tagbert.shards.local_devices
    state = device_shapes(replace(tagbert.task, sharding=sharding), device_count)
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))


def _count_shapes(tagbert: Pretraining) -> int:
    """By making the batches: all of a short run, and the first of a long one, whose rest is bounded."""
    rehearsed = min(_REHEARSED_STEPS, math.ceil(_REHEARSED_SENTENCES / tagbert.config.batch_size))
    shapes = set()
    for step in range(min(tagbert.schedule.steps, rehearsed)):
        arrays = jax.tree.leaves(tagbert.stream.batch_at(step))
        shapes.add(tuple(array.shape for array in arrays))
    return len(shapes)


def _advice(report: DryRun, config: PretrainConfig) -> list[str]:
    advice = []
    tokens = report.real_tokens_per_device
    if tokens < _TOKENS_TO_FILL_A_DEVICE:
        enough = 2 ** math.ceil(math.log2(config.batch_size * _TOKENS_TO_FILL_A_DEVICE / tokens))
        advice.append(
            f"the batch is too small for these devices: each gets {tokens:,.0f} real tokens a step. "
            f"Use fewer devices, or --batch-size {enough} or more with a higher learning rate"
        )
    elif report.padding > _MUCH_PADDING:
        advice.append("much of a step is padding; use packing, fewer microbatches or a larger batch")
    if config.dtype != "bfloat16":
        advice.append("accelerators train faster with --dtype bfloat16")
    return advice


def _measure(tagbert: Pretraining, report: DryRun) -> None:
    task, stepper = tagbert.task, Stepper(tagbert.task)
    state, frozen = initial_state(task, tagbert.config.seed)
    state, zero = to_devices(task, state), devices.per_device(0)
    report.memory_bytes = memory_bytes(
        stepper.program.lower(state, frozen, task.batch_at(0), zero, zero).compile()
    )
    seconds, report.first_losses = [], []
    for step in range(1 + _TIMED_STEPS):
        batch, start = task.batch_at(step), time.perf_counter()
        state, outcome = jax.block_until_ready(stepper.program(state, frozen, batch, zero + step + 1, zero))
        seconds.append(time.perf_counter() - start)
        metrics = averages(devices.to_host(outcome.sums))
        report.first_losses.append({name: metrics[f"{name}_loss"] for name in outcome.sums})
    report.seconds_per_step = min(seconds[1:])
    report.mfu = _flops_per_step(tagbert, report) / report.seconds_per_step / peak_flops()


def _estimate(tagbert: Pretraining, topology: Topology, chips: Sequence[jax.Device], report: DryRun) -> None:
    assert topology.generation.hertz
    compiled = lower_step(tagbert.task, chips).compile()
    report.memory_bytes = memory_bytes(compiled)
    report.estimated_cycles = estimated_cycles(compiled.as_text() or "")
    report.estimated_seconds_per_step = seconds = report.estimated_cycles / topology.generation.hertz
    peak = PEAK_FLOPS[topology.generation.device_kind] * topology.chips
    report.estimated_mfu = _flops_per_step(tagbert, report) / seconds / peak


def _flops_per_step(tagbert: Pretraining, report: DryRun) -> float:
    work = tagbert.work_at(0)
    device_count = tagbert.shards.hosts * tagbert.shards.local_devices
    return work.flops / work.tokens * report.real_tokens_per_device * device_count


def memory_bytes(compiled: Any) -> int:
    """Add up a device's arguments, results and scratch space. The state's results reuse its arguments."""
    memory = compiled.memory_analysis()
    results = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return memory.argument_size_in_bytes + results + memory.temp_size_in_bytes
