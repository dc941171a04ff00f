"""A run's metrics: in `metrics.jsonl`, in TensorBoard and as progress lines on standard error."""

import json
import sys
import tempfile
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

from etils import epath
from tensorboardX import SummaryWriter

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.files.buckets import bucket_errors, copy_file, is_remote, locate, write_text
from zsp_jax.training.step import LossSums

METRICS_FILE = "metrics.jsonl"


def averages(sums: Mapping[str, LossSums]) -> dict[str, float]:
    """Each term's mean loss, and its accuracy in percent. A term without targets has 0 for both."""
    means = {}
    for name, (loss, correct, count) in sums.items():
        means[f"{name}_loss"] = float(loss) / max(float(count), 1)
        means[f"{name}_accuracy"] = 100 * float(correct) / max(float(count), 1)
    return means


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def read_metrics(run: epath.Path) -> list[dict[str, float]]:
    """The whole records; a killed run may have left half of one at the end."""
    path = run / METRICS_FILE
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


class RunLog:
    """Only the first host keeps one. A bucket cannot append, so it gets a copy at each `publish`."""

    def __init__(self, run: epath.Path, start: int, steps: int) -> None:
        self._run, self._steps, self._exit = run, steps, ExitStack()
        self._local = Path(self._exit.enter_context(tempfile.TemporaryDirectory()) if is_remote(run) else run)
        # Steps after the last checkpoint will be taken again, and logged again.
        kept = [record for record in read_metrics(run) if record["step"] <= start] if start else []
        write_text(locate(self._local / METRICS_FILE), "".join(f"{json.dumps(record)}\n" for record in kept))
        board = SummaryWriter(str(self._local / "tensorboard"), purge_step=start + 1)
        self._board = self._exit.enter_context(board)

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        record = {"step": step} | {name: float(f"{value:.7g}") for name, value in metrics.items()}
        with open(self._local / METRICS_FILE, "a") as stream:
            stream.write(f"{json.dumps(record)}\n")
        for name, value in metrics.items():
            self._board.add_scalar(name, value, step)

        shown = {name: value for name, value in metrics.items() if name.endswith(("loss", "accuracy", "f1"))}
        left = duration((self._steps - step) * metrics["seconds_per_step"])
        for dev, title in ((False, f"step {step}/{self._steps}, {left} left"), (True, f"step {step}")):
            values = [f"{name} {value:.2f}" for name, value in shown.items() if name.startswith("dev") == dev]
            if values:
                print(title, *values, sep="  ", file=sys.stderr, flush=True)

    def publish(self) -> None:
        self._board.flush()
        if not is_remote(self._run):
            return
        try:
            with bucket_errors():
                (self._run / "tensorboard").mkdir(exist_ok=True)
                for path in [self._local / METRICS_FILE, *self._local.glob("tensorboard/*")]:
                    copy_file(locate(path), self._run / path.relative_to(self._local))
        except (ZspError, OSError) as error:  # not worth a pod's run; the next copy makes up for it
            warnings.warn(f"the logs were not copied: {error}", ZspWarning, stacklevel=2)

    def close(self) -> None:
        with self._exit:
            self._board.close()
            self.publish()
