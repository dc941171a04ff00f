"""Run the parts of the check one after another, and gather what they find. No JAX in this process."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from zsp_jax.checking.report import MachineReport, Speed
from zsp_jax.checking.results import Comparison, Machine, Timing
from zsp_jax.checking.worker import run_apart
from zsp_jax.checking.workload import Workload
from zsp_jax.errors import ZspError
from zsp_jax.models.config import DTYPES

_COMPARED = {
    "attention": "compare_attention",
    "trees": "compare_trees",
    "a training step": "compare_training",
}
_TIMED = {"parsing": "time_parsing", "training": "time_training"}
_TORCH_DEVICES = {"cpu": "cpu", "gpu": "cuda"}
_LARGE_DEVICE_BYTES = 24e9


def check_machine(on_part: Callable[[str], object] = lambda description: None) -> MachineReport:
    """Compare this host's devices with its CPU and time them, on random weights. It takes a few minutes.

    The parts run in other processes, so call this before your own program has taken an accelerator.

    Args:
        on_part: Called with a description of each part as it starts.

    Returns:
        The comparisons and speeds. A part that fails is in the report's `failures`.
    """
    on_part("starting JAX")
    try:
        report = MachineReport(Machine(*run_apart("zsp_jax.checking.machine:describe_machine")))
    except ZspError as error:
        raise ZspError(f"JAX does not start on this machine: {error}") from None
    machine, workload = report.machine, workload_for(report.machine)

    def attempt(description: str, problems: list[str], function: str, *arguments: Any) -> Any:
        on_part(description)
        try:
            return run_apart(f"zsp_jax.checking.{function}", *arguments, workload=workload)
        except ZspError as error:
            problems.append(f"{description}: {error}")
            return None

    for name, function in _COMPARED.items():
        found = attempt(f"comparing {name}", report.failures, f"agreement:{function}") or []
        report.comparisons += map(Comparison._make, found)

    dtypes = DTYPES if machine.has_fast_bfloat16 else ("float32",)
    if not machine.has_fast_bfloat16:
        report.notes.append("bfloat16 is not timed, since this processor has no instructions for it.")
    torch_device = _TORCH_DEVICES.get(machine.platform) if find_spec("torch") else None
    if not torch_device:
        report.notes.append("PyTorch is not timed, since it is not installed for these devices.")
    for work, function in _TIMED.items():
        for dtype in dtypes:
            description = f"timing {work} in {dtype}"
            if ours := attempt(description, report.failures, f"speed:{function}", dtype):
                report.speeds.append(Speed.of(work, dtype, "zsp", Timing(*ours), machine))
            if not torch_device:
                continue
            # That PyTorch does not work here is no fault of ours.
            arguments = f"pytorch:{function}", dtype, torch_device
            if theirs := attempt(f"{description} with PyTorch", report.notes, *arguments):
                report.speeds.append(Speed.of(work, dtype, "PyTorch", Timing(*theirs), machine))
    return report


def workload_for(machine: Machine) -> Workload:
    """Choose batches that keep this machine's devices busy, and fit in their memory."""
    if machine.platform == "cpu":
        return Workload()
    is_large = (machine.device_bytes or 0) > _LARGE_DEVICE_BYTES
    return Workload(parsed_sentences=8192, trained_sentences=1024 if is_large else 256, steps_at_once=8)
