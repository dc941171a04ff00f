"""Read one checkpoint of a pretraining run, to export it or to start another phase from it."""

from contextlib import closing, suppress
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.buckets import locate
from zsp_jax.files.reading import StrPath
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.training.optimizer import adamw
from zsp_jax.training.storage.checkpoints import Checkpoints, Damaged


class Saved(NamedTuple):
    """A checkpoint's content."""

    step: int
    meta: dict[str, Any]  # the run's identity and settings, and its dev scores
    params: Params
    adam: optax.ScaleByAdamState | None


def read_checkpoint(folder: StrPath, step: int | None, with_optimizer: bool = False) -> Saved:
    """Read the checkpoint of `step`, by default the last. A damaged one is refused, and a whole one named."""
    if not (locate(folder) / "checkpoints").exists():
        raise InputError(folder, None, "not a run of `zsp pretrain`: it has no checkpoints")
    with closing(Checkpoints(locate(folder), read_only=True)) as checkpoints:
        steps = checkpoints.steps()
        if not steps:
            raise InputError(folder, None, "has no checkpoint yet")
        if step not in (None, *steps):
            raise InputError(folder, None, f"has checkpoints for steps {steps}")
        step = step or steps[-1]
        try:
            meta = checkpoints.meta(step)
            if meta["identity"].get("task") != "pretrain":
                raise InputError(folder, None, "not a run of `zsp pretrain`")
            params = checkpoints.restore(step, "params")
            has_adam = with_optimizer and not meta["settings"].get("custom_optimizer")
            return Saved(step, meta, params, _read_adam(checkpoints, step, params) if has_adam else None)
        except Damaged as error:
            raise ZspError(f"{error}; {_whole_alternative(checkpoints, step)}") from None


def _read_adam(checkpoints: Checkpoints, step: int, params: Params) -> optax.ScaleByAdamState:
    shapes = jax.eval_shape(adamw(optax.constant_schedule(0)).init, params)
    state = checkpoints.restore(step, "optimizer", jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes))
    return optax.tree.get(state, "ScaleByAdamState")


def _whole_alternative(checkpoints: Checkpoints, damaged: int) -> str:
    for step in reversed(checkpoints.steps()):
        if step != damaged:
            with suppress(Damaged):
                checkpoints.restore(step, "params")
                return f"the checkpoint of step {step} is whole"
    return "no other checkpoint is whole"
