"""Orbax checkpoints of NumPy trees, which any number of devices and hosts can restore."""

import json
import secrets
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.buckets import is_remote
from zsp_jax.training.devices import is_lost_host, wait_for_all_hosts
from zsp_jax.training.folders import copy_folder

VERSION = 2
_VERSION_WITHOUT_CHECKSUMS = 1
DAMAGED_FOLDER = "damaged-checkpoints"


class Damaged(ZspError):
    """A checkpoint cannot be read, or does not hold what was saved."""


class Checkpoints:
    """Writes go on in the background, into a temporary folder that is renamed once it is whole.

    The newest `keep` checkpoints stay, and so do those whose steps are in `permanent`.
    """

    def __init__(self, run: epath.Path, keep: int = 2, read_only: bool = False) -> None:
        self._folder, self._keep = run / "checkpoints", keep
        self.permanent: set[int] = set()
        self._has_saved = False
        options = ocp.CheckpointManagerOptions(
            create=not read_only,
            cleanup_tmp_directories=not read_only,
            save_decision_policy=ocp.checkpoint_managers.FixedIntervalPolicy(1),
            preservation_policy=self,
        )
        if read_only:  # one host may read alone, and must not wait for the others
            here = jax.process_index()
            options.multiprocessing_options = ocp.options.MultiprocessingOptions(
                here, {here}, f"reader-{here}"
            )
        with _explained(f"could not open {self._folder}"):
            self._manager = ocp.CheckpointManager(self._folder, options=options)

    def steps(self) -> list[int]:
        """List the steps that have a checkpoint, in order."""
        return sorted(self._manager.all_steps())

    def save(self, step: int, trees: Mapping[str, Any], meta: Mapping[str, Any]) -> None:
        """Save the checkpoint of `step`. Every host must call this."""
        meta = {"version": VERSION, **meta, "permanent": sorted(self.permanent)}
        checksums = {name: _tree_checksum(tree) for name, tree in trees.items()}
        checksums["meta"] = _json_checksum(meta)
        items = {name: ocp.args.StandardSave(tree) for name, tree in trees.items()}
        items["meta"] = ocp.args.JsonSave({**meta, "checksums": checksums})
        with self._writing():
            self._manager.save(step, args=ocp.args.Composite(**items), force=True)
        self._has_saved = True

    def meta(self, step: int) -> dict[str, Any]:
        """Read a checkpoint's metadata, and check its checksum and version."""
        meta = self._read(step, "meta", ocp.args.JsonRestore())
        if "checksums" not in meta and meta.get("version") == _VERSION_WITHOUT_CHECKSUMS:
            return meta
        content = {name: value for name, value in meta.items() if name != "checksums"}
        self._verify(step, "meta", _json_checksum(content), meta.get("checksums", {}))
        if meta["version"] != VERSION:
            raise InputError(self._folder, None, f"format version {meta['version']}, expected {VERSION}")
        return meta

    def restore(self, step: int, name: str, template: Any = None) -> Any:
        """Read the tree `name` of a checkpoint. Only a tree of dictionaries can do without a template."""
        checksums = self.meta(step).get("checksums")
        try:
            tree = self._read(step, name, ocp.args.StandardRestore(template))
        except Damaged:
            if template is None:
                raise
            self._read(step, name, ocp.args.StandardRestore())  # if this works, the template is at fault
            what = "the optimiser differs" if name == "optimizer" else "the parameters differ"
            cause = f"cannot resume, because {what}. Choose another folder for a new run"
            raise InputError(self._folder.parent, None, cause) from None
        if checksums:
            self._verify(step, name, _tree_checksum(tree), checksums)
        return tree

    def set_aside(self, step: int) -> epath.Path:
        """Move a checkpoint out of the run's way. All hosts call this; the first knows where it went."""
        source = self._folder / str(step)
        target = self._folder.parent / DAMAGED_FOLDER / f"{step}-{secrets.token_hex(2)}"
        if jax.process_index() == 0:
            target.parent.mkdir(exist_ok=True)
            if is_remote(source):
                copy_folder(source, target)
                source.rmtree()
            else:
                source.rename(target)
        wait_for_all_hosts()
        self._manager.reload()
        return target

    def check(self) -> None:
        """Raise if a write in the background has failed. Only waiting for it brings the error out."""
        with self._writing():
            if not self._manager.is_saving_in_progress():
                self._manager.wait_until_finished()

    def close(self) -> None:
        """Wait for any checkpoint that is being written, and release the folder."""
        with self._writing():
            self._manager.close()
            if self._has_saved and jax.process_index() == 0 and not is_remote(self._folder):
                _empty_commit_markers(Path(self._folder))

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        """Orbax's question after each save."""
        newest = sorted(checkpoint.step for checkpoint in checkpoints)[-self._keep :]
        return [checkpoint.step in newest or checkpoint.step in self.permanent for checkpoint in checkpoints]

    def _read(self, step: int, name: str, how: Any) -> Any:
        with _explained(f"could not read {self._folder / str(step)}", Damaged):
            return self._manager.restore(step, args=ocp.args.Composite(**{name: how}))[name]

    def _verify(self, step: int, name: str, found: int, checksums: Mapping[str, int]) -> None:
        if checksums.get(name) != found:
            raise Damaged(f"{self._folder / str(step)} is damaged: the checksum of its {name} is wrong")

    def _writing(self) -> AbstractContextManager[None]:
        return _explained(f"could not write a checkpoint to {self._folder}; the earlier ones are intact")


def _empty_commit_markers(folder: Path) -> None:
    """Orbax writes absolute paths into these, and people share runs. It asks only whether they exist."""
    for marker in folder.rglob("commit_success.txt"):
        marker.write_bytes(b"")


def _tree_checksum(tree: Any) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(tree):
        checksum = zlib.crc32(np.ravel(leaf).view(np.uint8).data, checksum)
    return checksum


def _json_checksum(content: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


@contextmanager
def _explained(message: str, kind: type[ZspError] = ZspError) -> Iterator[None]:
    """Orbax raises many kinds of error, some of them pages long. Users get one line."""
    try:
        yield
    except Exception as error:
        if is_lost_host(error):
            raise
        cause = str(error).split(" [source locations")[0].strip().splitlines() or [type(error).__name__]
        raise kind(f"{message}: {cause[0][:400]}") from error
