"""The training loop that every task uses: steps, logs, evaluation, checkpoints and resuming.

A batch is a function of its step's number, as is dropout, so the number is all there is to resume from.
"""

import json
import math
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from zsp_jax.errors import ZspError
from zsp_jax.files.buckets import locate
from zsp_jax.files.reading import StrPath
from zsp_jax.files.versioned import write_json
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.training import devices
from zsp_jax.training.checkpoints import VERSION, Checkpoints
from zsp_jax.training.guards import RUN_FILE, check_hosts_agree, check_same_run, claim_folder
from zsp_jax.training.logs import RunLog, averages
from zsp_jax.training.step import Objective, Outcome, State, merge, split, train_step

_PREFETCH = 4


@dataclass(frozen=True)
class Task:
    objective: Objective
    params: Params  # the initial ones
    optimizer: optax.GradientTransformation  # it sees only the trainable parameters
    batch_at: Callable[[int], Any]  # step from 0 -> NumPy arrays [local devices, microbatches, ...]
    identity: Mapping[str, Any]  # JSON; a run resumes only if this is unchanged
    settings: Mapping[str, Any] = field(default_factory=dict)  # JSON; a change gives a warning
    weights: Mapping[str, float] = field(default_factory=dict)  # of the loss's terms; 1 if absent
    is_frozen: Callable[[str], bool] = lambda path: False
    evaluate: Callable[[Params], Mapping[str, float]] | None = None  # logged with the prefix dev_
    select: str | None = None  # keep the parameters for which this dev metric is highest
    on_start: Callable[[], None] | None = None  # the first host's chance to write to the run folder


@dataclass(frozen=True)
class Schedule:
    """The last step always logs, evaluates and saves."""

    steps: int
    log_every: int = 100
    evaluate_every: int = 1000
    checkpoint_every: int = 1000
    keep_checkpoints: int = 2
    seed: int = 0


class Trained(NamedTuple):
    params: Params  # frozen ones included; the selected ones if the task selects
    step: int  # at which they were taken
    dev: dict[str, float]


class Stopped(ZspError):
    """The run was asked to stop, and saved a checkpoint first."""


def step_function(task: Task) -> Any:
    """(state, frozen, batch, step, stop) -> (state, outcome), all with a leading axis of devices."""
    return devices.parallel(partial(train_step, task.objective, task.weights, task.optimizer))


def initial_state(task: Task, seed: int) -> tuple[State, Params]:
    """The state as NumPy arrays, and the frozen parameters."""
    params, frozen = split(task.params, task.is_frozen)
    key = jax.random.key_data(jax.random.key(seed))
    return jax.device_get(State(params, jax.jit(task.optimizer.init)(params), key)), frozen


def train(task: Task, schedule: Schedule, folder: StrPath) -> Trained:
    """Train, or resume from the last checkpoint in `folder`. Raises `Stopped` on SIGTERM or Ctrl-C."""
    run, first_host = locate(folder), jax.process_index() == 0
    described = {"identity": {**task.identity, "seed": schedule.seed}, "settings": dict(task.settings)}
    described = json.loads(json.dumps(described))  # as it will read back
    check_hosts_agree(run, {**described, "schedule": repr(schedule)})
    with ExitStack() as stack:
        stop_requested = stack.enter_context(_stop_signals())  # first, so it outlasts the final write
        stack.enter_context(claim_folder(run, described))
        checkpoints = stack.enter_context(closing(Checkpoints(run, schedule.keep_checkpoints)))
        state, frozen = initial_state(task, schedule.seed)
        kept = Trained(state.params, 0, {})
        if start := max(checkpoints.steps(), default=0):
            meta = checkpoints.meta(start)
            check_same_run(run, meta, described)
            if start > schedule.steps:
                raise ZspError(f"{folder} is already at step {start}, beyond the {schedule.steps} asked for")
            params = checkpoints.restore(start, "params", state.params)
            state = State(params, checkpoints.restore(start, "optimizer", state.optimizer), state.key)
            selected = checkpoints.restore(start, "selected", params) if task.select else params
            kept = Trained(selected, meta["dev_step"], meta["dev"])
            if first_host:
                print(f"resumed from step {start}", file=sys.stderr, flush=True)

        log = None
        if first_host and start < schedule.steps:
            write_json(run / RUN_FILE, VERSION, described)
            if task.on_start:
                task.on_start()
            log = stack.enter_context(closing(RunLog(run, start, schedule.steps)))
        pauses = stack.enter_context(closing(_steps(task, schedule, state, frozen, start, stop_requested)))
        del state
        step, stopping = start, False
        for step, replicated, metrics, stopping in pauses:
            last = step == schedule.steps
            if task.evaluate and (last or step % schedule.evaluate_every == 0):
                params = devices.to_host(replicated.params)
                dev = {k: float(v) for k, v in task.evaluate(jax.device_put(merge(params, frozen))).items()}
                metrics |= {f"dev_{name}": value for name, value in dev.items()}
                if not task.select or dev[task.select] > kept.dev.get(task.select, -math.inf):
                    kept = Trained(params, step, dev)
            elif last:
                kept = Trained(devices.to_host(replicated.params), step, {})
            if log:
                log.write(step, metrics)
            checkpoints.check()
            if last or stopping or step % schedule.checkpoint_every == 0:
                saved = devices.to_host(replicated)
                if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(saved.params)):
                    raise _diverged(step)
                trees = {"params": saved.params, "optimizer": saved.optimizer}
                trees |= {"selected": kept.params} if task.select else {}
                checkpoints.save(step, trees, {**described, "dev_step": kept.step, "dev": kept.dev})
                if log:
                    log.publish()
            if stopping:
                break
    if stopping or stop_requested.is_set():
        raise Stopped(f"stopped at step {step} with a checkpoint; the same command resumes")
    return kept._replace(params=merge(kept.params, frozen))


def _steps(
    task: Task, schedule: Schedule, state: State, frozen: Params, start: int, stop: threading.Event
) -> Generator[tuple[int, State, dict[str, float], bool], None, None]:
    """Take steps, and pause with (step, state, metrics, stopping) when there is something to do.

    A step's outcome is read only after the next has been sent off, so the devices never wait.
    """
    take_step = step_function(task)
    state, frozen = devices.replicate(state), devices.replicate(frozen)
    periods = (schedule.log_every, schedule.evaluate_every, schedule.checkpoint_every)
    unread: deque[tuple[int, Outcome]] = deque()
    outcomes: list[Outcome] = []

    def read_outcomes(leave: int) -> bool:
        while len(unread) > leave:
            number, replicated = unread.popleft()
            outcomes.append(outcome := devices.to_host(replicated))
            if not np.isfinite([outcome.gradient_norm, *(t.loss for t in outcome.sums.values())]).all():
                raise _diverged(number)
        return bool(outcomes and outcomes[-1].stop)

    since, clock = start, time.monotonic()
    for step, batch in enumerate(_prefetch(task.batch_at, range(start, schedule.steps)), start + 1):
        flags = devices.per_device(step), devices.per_device(stop.is_set())
        state, outcome = take_step(state, frozen, batch, *flags)
        unread.append((step, outcome))
        if read_outcomes(leave=1) or step == schedule.steps or any(step % n == 0 for n in periods):
            stopping = read_outcomes(leave=0)
            metrics = averages(jax.tree.map(lambda *terms: np.sum(terms), *(o.sums for o in outcomes)))
            metrics["gradient_norm"] = float(np.mean([o.gradient_norm for o in outcomes]))
            metrics["seconds_per_step"] = (time.monotonic() - clock) / (step - since)
            outcomes.clear()
            yield step, state, metrics, stopping
            since, clock = step, time.monotonic()
        elif step == start + 1:  # its time is mostly compilation
            since, clock = step, time.monotonic()


def _diverged(step: int) -> ZspError:
    return ZspError(
        f"the loss or its gradient is not finite at step {step}; earlier checkpoints are intact. "
        "A lower learning rate or gradient clipping may help"
    )


def _prefetch(batch_at: Callable[[int], Any], steps: range) -> Iterator[Any]:
    with ThreadPoolExecutor(1) as pool:
        ahead = deque(pool.submit(batch_at, step) for step in steps[:_PREFETCH])
        for step in steps:
            if step + _PREFETCH in steps:
                ahead.append(pool.submit(batch_at, step + _PREFETCH))
            yield ahead.popleft().result()


@contextmanager
def _stop_signals() -> Iterator[threading.Event]:
    """SIGTERM and Ctrl-C set the event. A second Ctrl-C interrupts at once."""
    requested = threading.Event()

    def request(number: int, _: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()

    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, request) for n in (signal.SIGTERM, signal.SIGINT) if on_main_thread}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
