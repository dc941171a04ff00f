"""The training loop that every task uses: steps, logs, evaluation, checkpoints and resuming.

A batch is a function of its step's number, as is dropout, so the number is all there is to resume from.
"""

import math
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import jax
import numpy as np
from etils import epath

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.files.buckets import locate
from zsp_jax.files.reading import StrPath
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.models.local_devices import warn_of_unused_accelerator
from zsp_jax.training import devices
from zsp_jax.training.guards import check_hosts_agree, lock_run, on_first_host
from zsp_jax.training.hardware import describe_devices
from zsp_jax.training.settings import RUN_FILE, as_json, write_description
from zsp_jax.training.step import State, merge
from zsp_jax.training.stepping import Pause, diverged, from_devices, initial_state, take_steps
from zsp_jax.training.storage import resuming
from zsp_jax.training.storage.checkpoints import Checkpoints
from zsp_jax.training.storage.logs import Profile, RunLog, read_metrics
from zsp_jax.training.task import Record, Schedule, Task, Trained

__all__ = ["RUN_FILE", "Schedule", "Stopped", "Task", "Trained", "train"]


class Stopped(ZspError):
    """The error that `train` raises when it was asked to stop, after saving a checkpoint."""


def train(
    task: Task,
    schedule: Schedule,
    folder: StrPath,
    *,
    on_record: Callable[[Record], None] | None = None,
    profile_steps: int = 0,
) -> Trained:
    """Train on every device, with logs and checkpoints, or resume from the last checkpoint in `folder`.

    Args:
        task: The loss, the initial weights, the optimiser and the batches.
        schedule: How many steps to take, and when to log, evaluate and save.
        folder: The run's folder or bucket path.
        on_record: Called on the first host with each record that is logged.
        profile_steps: Write a JAX trace of this many steps.

    Returns:
        The trained `params`, their `step`, and their `dev` scores.

    Raises:
        Stopped: On SIGTERM or Ctrl-C, once a checkpoint is saved.
    """
    run, first_host = locate(folder), jax.process_index() == 0
    description = describe(task, schedule)
    warn_of_unused_accelerator()
    with devices.explained_errors(), ExitStack() as stack:
        stop = stack.enter_context(_stop_signals())  # first, so it outlasts the final write
        check_hosts_agree(run, {**description, "schedule": repr(schedule)})
        check_claim = stack.enter_context(on_first_host(run, lambda: lock_run(run, description)))
        checkpoints = stack.enter_context(_open_checkpoints(run, schedule.keep_checkpoints))
        state, frozen = initial_state(task, schedule.seed)
        step, state, kept = resuming.resume(run, checkpoints, state, description, task)
        if step > schedule.steps:
            raise ZspError(f"{folder} is already at step {step}, beyond the {schedule.steps} asked for")

        if first_host:
            print(f"training on {describe_devices()}", file=sys.stderr, flush=True)
        if first_host and step:
            _warn_of_other_rate(run, task, step)
            print(f"resumed from step {step}", file=sys.stderr, flush=True)
        log, profile = None, None
        if first_host and step < schedule.steps:
            write_description(run, description)
            if task.on_start:
                task.on_start()
            log = stack.enter_context(closing(RunLog(run, step, schedule.steps, on_record)))
            if profile_steps:
                profile = stack.enter_context(closing(Profile(run, profile_steps)))

        if task.evaluates_first and not step:
            scores = _dev_scores(task, state.params, frozen)
            if log:
                log.write_start(scores)

        pauses = stack.enter_context(closing(take_steps(task, schedule, state, frozen, step, stop, profile)))
        del state
        stopping = False
        for pause in pauses:
            step, stopping = pause.step, pause.stopping
            if schedule.evaluates(step):
                kept = _evaluate(task, pause, frozen, kept)
            if check_claim:
                check_claim()
            if log:
                log.write(step, pause.metrics)
            checkpoints.check()
            if schedule.keeps(step):
                checkpoints.permanent.add(step)
            if stopping or schedule.saves(step):
                resuming.save(checkpoints, _progress(task, pause, kept), description, bool(task.select))
                if log:
                    log.publish()
            if stopping:
                break
    if stopping or stop.is_set():
        raise Stopped(f"stopped at step {step} with a checkpoint; the same command resumes")
    return kept._replace(params=merge(kept.params, frozen))


def describe(task: Task, schedule: Schedule) -> dict[str, Any]:
    """Return the identity and the settings that a run of `task` records."""
    identity = {**task.identity, "seed": schedule.seed}
    return as_json({"identity": identity, "settings": task.used_settings(schedule)})


def _warn_of_other_rate(run: epath.Path, task: Task, step: int) -> None:
    """A schedule that ends with the run moves when the run's end does."""
    logged = [record.get("learning_rate") for record in read_metrics(run) if record["step"] == step]
    if callable(task.learning_rate) and logged and logged[0] is not None:
        rate = float(task.learning_rate(step - 1))  # type: ignore[arg-type]
        if not math.isclose(rate, logged[0], rel_tol=1e-3):
            message = f"the run's new length moves the learning rate from {logged[0]:.3g} to {rate:.3g}"
            warnings.warn(message, ZspWarning, stacklevel=3)


def _dev_scores(task: Task, params: Params, frozen: Params) -> dict[str, float]:
    if not task.evaluate:
        return {}
    merged = merge(params, frozen)
    scores = task.evaluate(merged if task.sharding == "full" else jax.device_put(merged))
    return {name: float(value) for name, value in scores.items()}


def _evaluate(task: Task, pause: Pause, frozen: Params, kept: Trained) -> Trained:
    """Add the dev scores to the pause's metrics. Returns what to keep: these weights, or the best so far."""
    params = from_devices(task, pause.state, "params")
    dev = _dev_scores(task, params, frozen)
    pause.metrics.update({f"dev_{name}": value for name, value in dev.items()})
    if task.select and not dev[task.select] > kept.dev.get(task.select, -math.inf):
        return kept
    return Trained(params, pause.step, dev)


def _progress(task: Task, pause: Pause, kept: Trained) -> resuming.Progress:
    state = State(*(from_devices(task, pause.state, name) for name in State._fields))
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state.params)):
        raise diverged(pause.step)
    return resuming.Progress(pause.step, state, kept)


@contextmanager
def _open_checkpoints(run: epath.Path, keep: int) -> Iterator[Checkpoints]:
    """Closing waits for a save in progress, which would never end if a host is lost."""
    checkpoints = Checkpoints(run, keep)
    try:
        yield checkpoints
    except BaseException as error:
        if not devices.is_lost_host(error):
            checkpoints.close()
        raise
    checkpoints.close()


@contextmanager
def _stop_signals() -> Iterator[threading.Event]:
    """SIGTERM and Ctrl-C set the event. A second Ctrl-C interrupts at once."""
    requested = threading.Event()

    def request(number: int, _: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()

    before = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            before[number] = signal.signal(number, request)
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
