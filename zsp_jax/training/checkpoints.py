"""Orbax checkpoints of NumPy trees, which any number of devices and hosts can restore."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import orbax.checkpoint as ocp
from etils import epath

from zsp_jax.errors import InputError, ZspError

VERSION = 1


class Checkpoints:
    """Writes go on in the background, into a temporary folder that is renamed once it is whole."""

    def __init__(self, run: epath.Path, keep: int = 2, read_only: bool = False) -> None:
        self._folder = run / "checkpoints"
        options = ocp.CheckpointManagerOptions(
            max_to_keep=None if read_only else keep,
            create=not read_only,
            cleanup_tmp_directories=not read_only,
            save_decision_policy=ocp.checkpoint_managers.FixedIntervalPolicy(1),
        )
        with _explained(f"could not open {self._folder}"):
            self._manager = ocp.CheckpointManager(self._folder, options=options)

    def steps(self) -> list[int]:
        return sorted(self._manager.all_steps())

    def save(self, step: int, trees: Mapping[str, Any], meta: Mapping[str, Any]) -> None:
        """Every host must call this."""
        items = {name: ocp.args.StandardSave(tree) for name, tree in trees.items()}
        items["meta"] = ocp.args.JsonSave({"version": VERSION, **meta})
        with self._writing():
            self._manager.save(step, args=ocp.args.Composite(**items), force=True)

    def meta(self, step: int) -> dict[str, Any]:
        meta = self._restore(step, "meta", ocp.args.JsonRestore())
        if meta.get("version") != VERSION:
            raise InputError(self._folder, None, f"format version {meta.get('version')}, expected {VERSION}")
        return meta

    def restore(self, step: int, name: str, template: Any = None) -> Any:
        """Without a template, named tuples come back as dictionaries."""
        return self._restore(step, name, ocp.args.StandardRestore(template))

    def check(self) -> None:
        """Raise if a write in the background has failed."""
        with self._writing():
            self._manager.check_for_errors()

    def close(self) -> None:
        with self._writing():
            self._manager.close()

    def _restore(self, step: int, name: str, how: Any) -> Any:
        with _explained(f"could not read {self._folder / str(step)}"):
            return self._manager.restore(step, args=ocp.args.Composite(**{name: how}))[name]

    def _writing(self) -> Any:
        return _explained(f"could not write a checkpoint to {self._folder}; the earlier ones are intact")


@contextmanager
def _explained(message: str) -> Iterator[None]:
    """Orbax raises many kinds of error, and logs each at length as well. Users get one line."""
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    try:
        yield
    except Exception as error:
        cause = str(error).split(" [source locations")[0].strip().splitlines() or [type(error).__name__]
        raise ZspError(f"{message}: {cause[0][:400]}") from error
