"""What a caller tells the training loop, and what it gets back."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import optax

from zsp_jax.models.huggingface.weights import Params
from zsp_jax.training.limits import check_range
from zsp_jax.training.step import Objective

Record = dict[str, float]  # a line of metrics.jsonl


class Work(NamedTuple):
    """What a step does over all hosts. Padding does not count."""

    tokens: float
    flops: float  # in matrix products, forward and backward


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
    learning_rate: float | optax.Schedule | None = None  # only for the logs
    work_at: Callable[[int], Work] | None = None  # for the logs' tokens a second and MFU


@dataclass(frozen=True)
class Schedule:
    """The last step always logs, evaluates and saves."""

    steps: int
    log_every: int = 100
    evaluate_every: int = 1000
    checkpoint_every: int = 1000
    keep_checkpoints: int = 2
    seed: int = 0
    keep_every: int = 0  # if set, checkpoints at its multiples are never deleted
    steps_per_call: int = 0  # the most steps in one call of pmap; 0 chooses

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            check_range(name, value, may_be_zero=name in ("seed", "keep_every", "steps_per_call"))

    def evaluates(self, step: int) -> bool:
        return step == self.steps or step % self.evaluate_every == 0

    def saves(self, step: int) -> bool:
        return step == self.steps or step % self.checkpoint_every == 0 or self.keeps(step)

    def keeps(self, step: int) -> bool:
        return self.keep_every > 0 and step % self.keep_every == 0

    def logs(self, step: int) -> bool:
        return step % self.log_every == 0 or self.evaluates(step) or self.saves(step)


class Trained(NamedTuple):
    params: Params  # frozen ones included; the selected ones if the task selects
    step: int  # at which they were taken
    dev: dict[str, float]
