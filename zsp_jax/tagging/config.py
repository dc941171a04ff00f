"""The settings of fine-tuning. The rate, batch size and epochs default to the tagBERT paper's (section 4)."""

from collections.abc import Sequence
from dataclasses import dataclass

from zsp_jax.errors import ZspError
from zsp_jax.models.config import DTYPES, DType
from zsp_jax.tagging.splits import TASKS, TaggingTask
from zsp_jax.tagging.tagger import WINDOW_TOKENS
from zsp_jax.training.limits import check_range


@dataclass(frozen=True)
class FinetuneConfig:
    """The settings of `finetune`: the task, and how to train. There is one run for each of `seeds`."""

    task: TaggingTask
    epochs: float = 10.0
    batch_size: int = 32
    learning_rate: float = 3e-5
    decay: bool = False  # warm the rate up over a tenth of the steps, then lower it to zero
    freeze: int | None = None  # leave the embeddings and this many blocks as they are
    strict: bool = False  # see `scores.entity_scores`
    max_tokens: int = WINDOW_TOKENS
    truncate: bool = False  # as in the paper, neither train on nor score the words past `max_tokens`
    seeds: Sequence[int] = (0,)
    dtype: DType = "float32"
    microbatches: int = 1

    def __post_init__(self) -> None:
        for name, choices in (("task", TASKS), ("dtype", DTYPES)):
            if getattr(self, name) not in choices:
                raise ZspError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        for name in ("epochs", "batch_size", "learning_rate", "microbatches", "max_tokens"):
            check_range(name, getattr(self, name))
        check_range("freeze", self.freeze or 0, may_be_zero=True)
        check_range("seeds", len(self.seeds))
        for seed in self.seeds:
            check_range("seed", seed, may_be_zero=True)
        if self.max_tokens < 8:
            raise ZspError(f"max_tokens must be at least 8, not {self.max_tokens}")

    @property
    def metric(self) -> str:
        """Name the score that chooses the epoch and is reported."""
        return "f1" if self.task == "ner" else "accuracy"
