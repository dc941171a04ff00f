"""What a caller tells the training loop, and what it gets back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import optax

from zsp_jax.errors import ZspError
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.training.choices import StateSharding
from zsp_jax.training.limits import check_range
from zsp_jax.training.step import Objective

Record = dict[str, float]  # a line of metrics.jsonl


class Work(NamedTuple):
    """The tokens and FLOPs of one step, over all hosts. Padding does not count."""

    tokens: float
    flops: float  # in matrix products, forward and backward


@dataclass(frozen=True)
class Task:
    """The model's side of a run: a loss, the initial weights, an optimiser and the batches.

    `objective(params, microbatch, dropout_key)` returns a `LossSums` for each named term of the loss.
    """

    objective: Objective
    params: Params  # the initial ones
    optimizer: optax.GradientTransformation  # it sees only the trainable parameters
    batch_at: Callable[[int], Any]  # step from 0 -> NumPy arrays [local devices, microbatches, ...]
    identity: Mapping[str, Any]  # JSON; a run resumes only if this is unchanged
    settings: Mapping[str, Any] = field(default_factory=dict)  # JSON; only `ADJUSTABLE` ones may change
    # Of the loss's terms. One that is absent has the setting of its name, such as tag_weight, or else 1.
    weights: Mapping[str, float] = field(default_factory=dict)
    is_frozen: Callable[[str], bool] = lambda path: False
    evaluate: Callable[[Params], Mapping[str, float]] | None = None  # logged with the prefix dev_
    select: str | None = None  # keep the parameters for which this dev metric is highest
    on_start: Callable[[], None] | None = None  # the first host's chance to write to the run folder
    learning_rate: float | optax.Schedule | None = None  # only for the logs
    work_at: Callable[[int], Work] | None = None  # for the logs' tokens a second and MFU
    # What a run that is older than a key of `identity` or `settings` had in its place.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # For a field such as "optimizer": what was built for it, and from which settings. If a caller
    # puts something else there, the run does not claim to have used them.
    built_from: Mapping[str, tuple[Any, Sequence[str]]] = field(default_factory=dict)
    sharding: StateSharding = "none"  # what the devices divide among them; it needs the optimiser `adamw`
    # With sharding="full": the weights that only Flax modules read. Each is gathered where it is used.
    is_gathered_late: Callable[[str], bool] = lambda path: False
    # Also evaluate before the first step, so that a fault there shows at once.
    evaluates_first: bool = False
    # Changes the optimiser's initial state, to carry on from an earlier run's.
    adapt_optimizer: Callable[[optax.OptState], optax.OptState] | None = None

    def weight_of(self, terms: Collection[str]) -> dict[str, float]:
        """Return the weight of each of the objective's `terms`. A weight for no term is refused."""
        if unknown := sorted(set(self.weights) - set(terms)):
            raise ZspError(f"weights names {unknown[0]!r}, but the loss's terms are {', '.join(terms)}")
        return {term: self.weights.get(term, self.settings.get(f"{term}_weight", 1.0)) for term in terms}

    def used_settings(self, schedule: "Schedule") -> dict[str, Any]:
        """Return the settings as they are used, after any changes to the task and to `schedule`."""
        settings = dict(self.settings)
        settings |= {name: value for name, value in asdict(schedule).items() if name in settings}
        settings |= {f"{term}_weight": weight for term, weight in self.weights.items()}
        for part, (built, names) in self.built_from.items():
            is_replaced = getattr(self, part) is not built
            settings[f"custom_{part}"] = is_replaced
            if is_replaced:
                settings = {name: value for name, value in settings.items() if name not in names}
        return settings


@dataclass(frozen=True)
class Schedule:
    """The length of a run, and when it logs, evaluates and saves. The last step does all three."""

    steps: int
    log_every: int = 100
    evaluate_every: int = 1000
    checkpoint_every: int = 1000
    keep_checkpoints: int = 2
    seed: int = 0
    keep_every: int = 0  # if set, checkpoints at its multiples are never deleted
    steps_per_call: int = 0  # the most steps in one call of pmap; 0 chooses
    keep_step: int = 0  # if set, this step's checkpoint is never deleted

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            check_range(
                name, value, may_be_zero=name in ("seed", "keep_every", "steps_per_call", "keep_step")
            )

    def evaluates(self, step: int) -> bool:
        """Say whether the run evaluates after `step`."""
        return step == self.steps or step % self.evaluate_every == 0

    def saves(self, step: int) -> bool:
        """Say whether the run saves a checkpoint after `step`."""
        return step == self.steps or step % self.checkpoint_every == 0 or self.keeps(step)

    def keeps(self, step: int) -> bool:
        """Say whether the checkpoint of `step` is never deleted."""
        return step == self.keep_step or (self.keep_every > 0 and step % self.keep_every == 0)

    def logs(self, step: int) -> bool:
        """Say whether the run logs a record after `step`."""
        return step % self.log_every == 0 or self.evaluates(step) or self.saves(step)


class Trained(NamedTuple):
    """The result of `train`: the weights, the step that they are from, and their dev scores."""

    params: Params  # frozen ones included; the selected ones if the task selects
    step: int  # at which they were taken
    dev: dict[str, float]
