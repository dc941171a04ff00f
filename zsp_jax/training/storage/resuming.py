"""What a run saves, and how it finds the checkpoint to go on from."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from etils import epath

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.training.devices import from_all_hosts
from zsp_jax.training.settings import check_same_run
from zsp_jax.training.step import State
from zsp_jax.training.storage.checkpoints import Checkpoints, Damaged
from zsp_jax.training.task import Task, Trained


class Progress(NamedTuple):
    """Where a run stands, as NumPy arrays."""

    step: int
    state: State
    kept: Trained  # what the run would return, without the frozen parameters


def save(checkpoints: Checkpoints, progress: Progress, description: Mapping[str, Any], selects: bool) -> None:
    """Save a checkpoint: the weights, the optimiser's state, and with `selects` the best weights so far."""
    trees = {"params": progress.state.params, "optimizer": progress.state.optimizer}
    if selects:
        trees["selected"] = progress.kept.params
    meta = {**description, "dev_step": progress.kept.step, "dev": progress.kept.dev}
    checkpoints.save(progress.step, trees, meta)


def resume(
    run: epath.Path, checkpoints: Checkpoints, initial: State, description: Mapping[str, Any], task: Task
) -> Progress:
    """Restore a run's state.

    From the newest checkpoint that is whole. Later ones are set aside, but only if there is such a one.
    """
    damaged: dict[int, Damaged] = {}
    for step in reversed(checkpoints.steps()):
        try:
            meta = checkpoints.meta(step)
            check_same_run(run, meta, description, task.defaults)
            progress = _restore(checkpoints, step, meta, initial, bool(task.select))
        except Damaged as error:
            damaged[step] = error
        if from_all_hosts(np.bool_(step in damaged)).any():
            damaged.setdefault(step, Damaged(f"another process could not read the checkpoint of step {step}"))
            continue
        for later, problem in damaged.items():
            place = checkpoints.set_aside(later)
            if jax.process_index() == 0:
                message = f"{problem}. It is set aside in {place}, and the run goes on from step {step}"
                warnings.warn(message, ZspWarning, stacklevel=2)
        checkpoints.permanent.update(meta.get("permanent", ()))
        return progress
    if damaged:
        raise ZspError(f"{damaged[max(damaged)]}. No earlier checkpoint can be used; choose a new folder")
    return Progress(0, initial, Trained(initial.params, 0, {}))


def _restore(
    checkpoints: Checkpoints, step: int, meta: Mapping[str, Any], initial: State, selects: bool
) -> Progress:
    params = checkpoints.restore(step, "params", initial.params)
    optimizer = checkpoints.restore(step, "optimizer", initial.optimizer)
    selected = checkpoints.restore(step, "selected", params) if selects else params
    return Progress(
        step, State(params, optimizer, initial.key), Trained(selected, meta["dev_step"], meta["dev"])
    )
