"""Keep the devices busy: batches are made ahead of them, and outcomes are read behind them."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.training import devices, slices
from zsp_jax.training.hardware import peak_flops
from zsp_jax.training.optimizer import AdamW
from zsp_jax.training.step import Outcome, State, split, train_step, train_steps
from zsp_jax.training.storage.logs import Profile, averages
from zsp_jax.training.task import Record, Schedule, Task, Work

_CALLS_AHEAD = 3
# With several processes, pmap spends time on every array of the state, in every call.
STEPS_PER_CALL_ON_SEVERAL_HOSTS = 16


class _Sliced(NamedTuple):
    """Which parts of a `State` the devices divide among them."""

    params: bool
    optimizer: bool
    key: bool = False


_SLICED = {"none": _Sliced(False, False), "optimizer": _Sliced(False, True), "full": _Sliced(True, True)}


class Call(NamedTuple):
    """The steps of one call of pmap."""

    first: int  # counted from 1
    last: int
    batches: Any  # with an axis of steps after that of devices, if a call may take several
    work: Work


class Pause(NamedTuple):
    """A step after which there is something to log, evaluate or save."""

    step: int
    state: State  # on the devices, and valid until the next step
    metrics: Record
    stopping: bool


class Stepper:
    """The task's compiled step. With `steps_per_call` above 1, a call loops over steps on the devices."""

    def __init__(self, task: Task, steps_per_call: int = 1) -> None:
        self._task, self._size = task, steps_per_call
        step = _one_step(task)
        self.program = devices.parallel(step if steps_per_call == 1 else partial(train_steps, step))

    def calls(self, schedule: Schedule, start: int) -> Iterator[Call]:
        """Divide the rest of a run into calls, which end where it logs and where the batches change shape."""
        batches: list[Any] = []
        works: list[Work] = []
        for step in range(start + 1, schedule.steps + 1):
            batch = self._task.batch_at(step - 1)
            if batches and _shapes(batch) != _shapes(batches[0]):
                yield self._call(step - 1, batches, works)
                batches, works = [], []
            batches.append(batch)
            works.append(self._task.work_at(step - 1) if self._task.work_at else Work(0, 0))
            if len(batches) == self._size or schedule.logs(step):
                yield self._call(step, batches, works)
                batches, works = [], []

    def arguments(self, call: Call, stop: bool = False) -> tuple[Any, ...]:
        """Give the arguments of `program` that follow the state and the frozen parameters."""
        numbers = [call.first] if self._size == 1 else [call.first, call.last]
        return call.batches, *(devices.per_device(number) for number in [*numbers, stop])

    def _call(self, last: int, batches: list[Any], works: list[Work]) -> Call:
        first = last - len(batches) + 1
        work = Work(sum(work.tokens for work in works), sum(work.flops for work in works))
        if self._size == 1:
            return Call(first, last, batches[0], work)
        filled = batches + batches[-1:] * (self._size - len(batches))  # the spare ones are never read
        return Call(first, last, jax.tree.map(lambda *arrays: np.stack(arrays, axis=1), *filled), work)


def initial_state(task: Task, seed: int) -> tuple[State, Params]:
    """Make the state as NumPy arrays. Also returns the frozen parameters."""
    params, frozen = split(task.params, task.is_frozen)
    key = jax.random.key_data(jax.random.key(seed))
    if isinstance(task.optimizer, AdamW):  # its state starts as zeros, and may be too large for one device
        moments = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), whole_shapes(task).optimizer)
    else:
        moments = jax.jit(task.optimizer.init)(params)
    if task.adapt_optimizer:
        moments = task.adapt_optimizer(moments)
    return jax.device_get(State(params, moments, key)), frozen


def whole_shapes(task: Task) -> State:
    """Find the shapes and types of the state, as a checkpoint holds it."""
    params, _ = split(task.params, task.is_frozen)
    return jax.eval_shape(
        lambda params: State(params, task.optimizer.init(params), jnp.zeros(2, "uint32")), params
    )


def device_shapes(task: Task, device_count: int) -> State:
    """Find the shapes and types of the state that each of `device_count` devices holds."""

    def sliced(tree: Any) -> Any:
        return jax.tree.map(lambda x: x.update(shape=slices.slice_shape(x.shape, device_count)), tree)

    parts = zip(whole_shapes(task), _SLICED[task.sharding], strict=True)
    return State._make(sliced(part) if is_sliced else part for part, is_sliced in parts)


def to_devices(task: Task, state: State) -> State:
    """Place a state of NumPy arrays on this host's devices, divided as the task's `sharding` says."""
    parts = zip(state, _SLICED[task.sharding], strict=True)
    return State(
        *(devices.scatter(part) if is_sliced else devices.replicate(part) for part, is_sliced in parts)
    )


def from_devices(task: Task, state: State, name: str) -> Any:
    """Copy the part `name` of the devices' state into whole NumPy arrays. Every host must call this."""
    if getattr(_SLICED[task.sharding], name):
        return devices.gather_to_host(getattr(state, name), getattr(whole_shapes(task), name))
    return devices.to_host(getattr(state, name))


def lower_step(task: Task, on: Sequence[jax.Device], platform: str | None = None) -> jax.stages.Lowered:
    """Lower the step for devices that need not be there, or for another platform. Nothing runs."""
    state, frozen = device_shapes(task, len(on)), split(task.params, task.is_frozen)[1]
    microbatches = jax.tree.map(lambda array: array[0], task.batch_at(0))
    return devices.lower(
        _one_step(task), (state, frozen, microbatches, np.int32(0), np.int32(0)), on, platform
    )


def _one_step(task: Task) -> Callable[..., tuple[State, Outcome]]:
    layout = slices.Layout()
    if task.sharding != "none":
        # One that looks at whole arrays, such as Adafactor or optax's clipping, would go wrong in silence.
        if not isinstance(task.optimizer, AdamW):
            raise ZspError(f"sharding={task.sharding} needs the optimiser that zsp_jax.training.adamw builds")
        layout = slices.Layout(task.sharding, whole_shapes(task).params, task.is_gathered_late)
    return partial(train_step, task.objective, task.weight_of, task.optimizer, layout=layout)


def steps_per_call(schedule: Schedule) -> int:
    """Choose the most steps that one call of `pmap` takes."""
    return schedule.steps_per_call or (STEPS_PER_CALL_ON_SEVERAL_HOSTS if jax.process_count() > 1 else 1)


def take_steps(
    task: Task,
    schedule: Schedule,
    state: State,
    frozen: Params,
    start: int,
    stop: threading.Event,
    profile: Profile | None = None,
) -> Generator[Pause, None, None]:
    """Take the run's steps, and yield wherever it must log, evaluate, save or stop.

    A call's outcome is read only after the next call has been sent off, so the devices never wait.
    """
    stepper, meter = Stepper(task, steps_per_call(schedule)), _Meter(task)
    state, frozen = to_devices(task, state), devices.replicate(frozen)
    with closing(_made_ahead(stepper.calls(schedule, start))) as calls:
        for call, waited in calls:
            state, outcome = stepper.program(state, frozen, *stepper.arguments(call, stop.is_set()))
            meter.add(call, outcome, waited)
            if meter.read_outcomes(leave=1) or schedule.logs(call.last):
                stopping = meter.read_outcomes(leave=0)
                yield Pause(call.last, state, meter.take_metrics(call.last), stopping)
                meter.restart_clock()
            elif call.first == start + 1:  # its time is mostly compilation
                jax.block_until_ready(outcome)
                meter.restart_clock()
            if profile:
                profile.after_step(call.last, outcome)


def diverged(step: int) -> ZspError:
    """Make the error for a loss or gradient that is not finite."""
    return ZspError(
        f"the loss or its gradient is not finite at step {step}; earlier checkpoints are intact. "
        "A lower learning rate or gradient clipping may help"
    )


class _Meter:
    """Adds up the losses and times of the steps since the last pause."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._peak = peak_flops() if task.work_at else None
        self._unread: deque[tuple[int, Outcome]] = deque()
        self._outcomes: list[Outcome] = []
        self.restart_clock()

    def restart_clock(self) -> None:
        self._began = time.monotonic()
        self._steps, self._tokens, self._flops, self._waited = 0, 0.0, 0.0, 0.0

    def add(self, call: Call, outcome: Outcome, waited: float) -> None:
        self._unread.append((call.first, outcome))
        self._steps += call.last - call.first + 1
        self._tokens += call.work.tokens
        self._flops += call.work.flops
        self._waited += waited

    def read_outcomes(self, leave: int) -> bool:
        """Wait for all but the last `leave` calls. Returns whether any host has asked to stop."""
        while len(self._unread) > leave:
            first, replicated = self._unread.popleft()
            outcome = devices.to_host(replicated)
            if not outcome.finite:
                raise diverged(first + int(outcome.steps) - 1)
            self._outcomes.append(outcome)
        return bool(self._outcomes and self._outcomes[-1].stop)

    def take_metrics(self, step: int) -> Record:
        seconds = time.monotonic() - self._began
        total = jax.tree.map(lambda *terms: np.sum(terms), *self._outcomes)
        self._outcomes.clear()
        metrics = averages(total.sums)
        metrics["gradient_norm"] = float(total.gradient_norm / total.steps)
        if (rate := self._task.learning_rate) is not None:
            metrics["learning_rate"] = float(rate(step - 1) if callable(rate) else rate)  # type: ignore[arg-type]
        metrics["seconds_per_step"] = seconds / self._steps
        metrics["input_wait_per_step"] = self._waited / self._steps
        if self._peak:
            metrics["tokens_per_second"] = self._tokens / seconds
            metrics["mfu"] = self._flops / seconds / self._peak
        return metrics


def _made_ahead(calls: Iterator[Call]) -> Generator[tuple[Call, float], None, None]:
    """Each call, made in a thread, and the seconds for which it was awaited."""
    thread = ThreadPoolExecutor(1)
    try:
        ahead = deque(thread.submit(next, calls, None) for _ in range(_CALLS_AHEAD))
        while True:
            start = time.monotonic()
            call = ahead.popleft().result()
            if call is None:
                return
            ahead.append(thread.submit(next, calls, None))
            yield call, time.monotonic() - start
    finally:
        thread.shutdown(cancel_futures=True)


def _shapes(batch: Any) -> list[tuple[int, ...]]:
    return [np.shape(array) for array in jax.tree.leaves(batch)]
