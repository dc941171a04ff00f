"""The local folder of a run that ends in a finished model: a tagger or a parser.

    with claim_run(output, "fine-tuning run", work=["runs"], results=["results.json", ...]) as run:
        run.begin(recipe, conflict, will_train)  # refuses, resumes or starts afresh
        ...  # train into run.path
        run.publish(write)

Every host makes the same calls. The first one decides, and writes, for all.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from zsp_jax.errors import InputError
from zsp_jax.files.buckets import locate
from zsp_jax.files.outputs import Paths
from zsp_jax.files.outputs.folders import OutputFolder, claim_folder
from zsp_jax.files.outputs.ownership import refusal
from zsp_jax.files.reading import StrPath
from zsp_jax.training.devices import wait_for_all_hosts
from zsp_jax.training.guards import agree
from zsp_jax.training.loop import Stopped
from zsp_jax.training.settings import (
    ADJUSTABLE,
    RUN_FILE,
    as_json,
    check_same_run,
    read_description,
    without_advice,
)
from zsp_jax.training.storage.logs import METRICS_FILE

LOOP_WORK = (RUN_FILE, "checkpoints", METRICS_FILE, "tensorboard")  # what `loop.train` writes


class RunFolder:
    """A claimed folder, with unfinished `work` such as checkpoints, and finished `results`."""

    def __init__(self, name: StrPath, work: Sequence[str], results: Sequence[str], overwrite: bool) -> None:
        self.path = Path(os.path.realpath(os.path.expanduser(name)))
        self._name, self._work, self._results, self.overwrite = name, work, results, overwrite
        self._folder: OutputFolder | None = None  # only the first host has it
        self._cleanup = ExitStack()
        self._keeps_results = False

    def begin(self, recipe: object, conflict: str | None, will_train: bool) -> None:
        """Refuse a run that would replace another, or with `overwrite` discard the other's work.

        Args:
            recipe: All that decides the results, as JSON, apart from the run's length.
            conflict: Why the work in the folder cannot be resumed, if it cannot.
            will_train: There are steps left to take.
        """
        wait_for_all_hosts()  # each has read the folder before it changes

        def decide(folder: OutputFolder) -> None:
            if conflict and not self.overwrite:
                raise refusal(self._name, conflict)
            folder.set_recipe(recipe)
            # A finished run of a release that kept no record is reported again, and left as it is.
            is_finished = not will_train and any((self.path / name).exists() for name in self._results[:1])
            self._keeps_results = is_finished and not folder.is_recorded and not self.overwrite
            if not self._keeps_results:
                folder.check_replaceable(self._results)
            if conflict:
                self._cleanup.enter_context(folder.discarding(self._work, (Stopped, KeyboardInterrupt)))

        self._on_first_host(decide)

    def publish(self, write: Callable[[Path], None]) -> None:
        """Have `write` fill a scratch folder with the results, which then move in together."""

        def draft(folder: OutputFolder) -> None:
            if not self._keeps_results:
                with folder.draft(last=self._results[0]) as scratch:
                    write(scratch)

        self._on_first_host(draft)

    def _on_first_host(self, action: Callable[[OutputFolder], None]) -> None:
        agree(self._name, lambda: action(self._folder) if self._folder else None)


@contextmanager
def claim_run(
    path: StrPath,
    kind: str,
    *,
    work: Sequence[str],
    results: Sequence[str],
    marker: str,
    inputs: Paths,
    overwrite: bool,
) -> Iterator[RunFolder]:
    """Lock a run's folder, or refuse one that is somebody's or has been edited.

    `work` and `results` are glob patterns, and the first of `results` is the file that marks them as whole.
    `files.outputs.folders.claim_folder` explains the other arguments.
    """
    run = RunFolder(path, work, results, overwrite)

    def claim() -> None:
        claimed = claim_folder(path, kind, inputs=inputs, overwrite=overwrite, marker=marker)
        run._folder = run._cleanup.enter_context(claimed)

    with run._cleanup:
        agree(path, claim)
        yield run


def conflict_with(run: Path, current: Mapping[str, Any], defaults: Mapping[str, Any]) -> str | None:
    """Say why the checkpoints in `run` cannot be resumed with the `current` identity and settings."""
    saved = read_description(locate(run))
    if saved is None or not saved_steps(run):
        return None
    try:
        check_same_run(locate(run), saved, as_json(current), defaults)
    except InputError as error:
        return without_advice(error)
    return None


def recipe_of(description: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Collect what decides a run's results from its identity and settings, for `RunFolder.begin`.

    Defaults are left out, so that a setting which a later release adds does not make it another recipe.
    """
    stated = description["identity"] | description["settings"]
    changed = {name: value for name, value in stated.items() if value != defaults.get(name)}
    return {name: value for name, value in changed.items() if name not in ADJUSTABLE}


def saved_steps(run: Path) -> list[int]:
    """List the steps for which `run` has a checkpoint, in order."""
    return sorted(int(path.name) for path in run.glob("checkpoints/*") if path.name.isdigit())
