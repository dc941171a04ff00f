"""A run's metrics: in `metrics.jsonl`, in TensorBoard and as progress lines. Also its profile."""

import json
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any

import jax
from etils import epath

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.buckets import bucket_errors, is_remote, locate, write_text
from zsp_jax.training.folders import copy_folder
from zsp_jax.training.step import LossSums
from zsp_jax.training.task import Record

METRICS_FILE = "metrics.jsonl"
PROFILE_FOLDER = "profile"


def averages(sums: Mapping[str, LossSums]) -> dict[str, float]:
    """Give each term's mean loss, and its accuracy in percent. A term without targets has 0 for both."""
    means = {}
    for name, (loss, correct, count) in sums.items():
        means[f"{name}_loss"] = float(loss) / max(float(count), 1)
        means[f"{name}_accuracy"] = 100 * float(correct) / max(float(count), 1)
    return means


def duration(seconds: float) -> str:
    """Write seconds as hours:minutes:seconds."""
    return str(timedelta(seconds=round(seconds)))


def read_metrics(run: epath.Path) -> list[Record]:
    """Read a run's logged records. Half a record, which a killed run may have left, is ignored."""
    path = run / METRICS_FILE
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    records = []
    for number, line in enumerate(lines, 1):
        try:
            records.append(json.loads(line))
        except ValueError:
            raise InputError(path, number, "this record is damaged; delete the line") from None
    return records


class RunLog:
    """The logs of a run.

    Only the first host keeps one. A bucket cannot append, so it gets a copy at each `publish`.
    """

    def __init__(
        self, run: epath.Path, start: int, steps: int, on_record: Callable[[Record], None] | None = None
    ) -> None:
        from zsp_jax.training.storage.tensorboard import EventFile  # `zsp check` steps without tensorboardX

        self._run, self._steps, self._on_record, self._exit = run, steps, on_record, ExitStack()
        self._local = Path(self._exit.enter_context(tempfile.TemporaryDirectory()) if is_remote(run) else run)
        # Steps after the last checkpoint will be taken again, and logged again.
        kept = [record for record in read_metrics(run) if record["step"] <= start] if start else []
        write_text(locate(self._local / METRICS_FILE), "".join(f"{json.dumps(record)}\n" for record in kept))
        self._at_start: Record = {}
        self._board = EventFile(self._local / "tensorboard")
        self._exit.callback(self._board.close)
        self._board.restart_at(start + 1)

    def write_start(self, dev: Mapping[str, float]) -> None:
        """Log the dev scores of the initial weights. In metrics.jsonl they join the first step's record."""
        metrics = {f"dev_{name}": value for name, value in dev.items()}
        self._at_start = {f"start_{name}": value for name, value in metrics.items()}
        self._board.add_scalars(0, metrics)
        _print_dev(0, metrics)

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        """Log one step."""
        figures, self._at_start = {**metrics, **self._at_start}, {}
        record = {"step": step} | {name: float(f"{value:.7g}") for name, value in figures.items()}
        with open(self._local / METRICS_FILE, "a") as stream:
            stream.write(f"{json.dumps(record)}\n")
        self._board.add_scalars(step, metrics)
        self._print_progress(step, metrics)
        if self._on_record:
            self._on_record(record)

    def publish(self) -> None:
        """Copy the logs to the run's bucket, if it is in one."""
        if is_remote(self._run):
            _copy_or_warn(self._local, self._run)

    def close(self) -> None:
        """Publish the logs, and close their files."""
        with self._exit:
            self.publish()

    def _print_progress(self, step: int, metrics: Mapping[str, float]) -> None:
        training = _scores({name: value for name, value in metrics.items() if not name.startswith("dev_")})
        if "mfu" in metrics:
            training.append(f"{metrics['tokens_per_second']:,.0f} tokens/s  MFU {metrics['mfu']:.0%}")
        left = duration((self._steps - step) * metrics["seconds_per_step"])
        print(f"step {step}/{self._steps}, {left} left", *training, sep="  ", file=sys.stderr, flush=True)
        _print_dev(step, metrics)


def _scores(metrics: Mapping[str, float]) -> list[str]:
    return [
        f"{name} {value:.2f}" for name, value in metrics.items() if name.endswith(("loss", "accuracy", "f1"))
    ]


def _print_dev(step: int, metrics: Mapping[str, float]) -> None:
    dev = _scores({name: value for name, value in metrics.items() if name.startswith("dev_")})
    if block := int(metrics.get("dev_favoured_block", 0)):
        dev.append(f"the tag classifier favours block {block} ({metrics[f'dev_block_{block}_share']:.0%})")
    if dev:
        print(f"step {step}", *dev, sep="  ", file=sys.stderr, flush=True)


class Profile:
    """A JAX trace of at least `steps` steps. It begins after the first call, whose time is compilation."""

    def __init__(self, run: epath.Path, steps: int) -> None:
        self._target, self._steps = run / PROFILE_FOLDER, steps
        self._last: int | None = None
        self._tracing = ExitStack()

    def after_step(self, step: int, outcome: Any) -> None:
        """Start the trace after the first step, and stop it once enough steps are traced."""
        if self._last is None:
            self._last = step + self._steps
            local = self._tracing.enter_context(tempfile.TemporaryDirectory())
            self._tracing.callback(_copy_or_warn, Path(local), self._target)
            self._tracing.enter_context(jax.profiler.trace(local, create_perfetto_trace=True))
        elif step >= self._last:
            jax.block_until_ready(outcome)
            self._last = sys.maxsize
            self.close()

    def close(self) -> None:
        """Stop the trace, and copy it to the run's folder."""
        self._tracing.close()


def _copy_or_warn(local: Path, target: epath.Path) -> None:
    """A failure is not worth a pod's run."""
    try:
        with bucket_errors():
            copy_folder(locate(local), target)
    except (ZspError, OSError) as error:
        warnings.warn(f"the logs were not copied to {target}: {error}", ZspWarning, stacklevel=2)
