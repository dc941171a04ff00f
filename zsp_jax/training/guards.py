"""Checks before the first step: whose run folder this is, and that all hosts agree."""

import json
import secrets
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
from etils import epath

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.buckets import is_remote
from zsp_jax.files.locks import locked
from zsp_jax.files.versioned import read_json, write_json
from zsp_jax.training.devices import from_all_hosts
from zsp_jax.training.folders import check_path_is_text
from zsp_jax.training.logs import METRICS_FILE, PROFILE_FOLDER

RUN_FILE = "run.json"
VERSION = 1
_RUN_ENTRIES = (RUN_FILE, "checkpoints", METRICS_FILE, "tensorboard", "tokenizer", PROFILE_FOLDER)


def check_hosts_agree(run: epath.Path, description: Mapping[str, Any]) -> None:
    """Every host raises, or none does: one that left alone would leave the others waiting for ever."""
    if jax.process_count() == 1:
        return
    first, token = jax.process_index() == 0, np.int32(secrets.randbits(31))
    try:
        if first:
            run.mkdir(parents=True, exist_ok=True)
            (run / f".shared-{token}").write_text("")
    except OSError:
        pass  # nobody will see the file, which is reported below
    checksum = np.uint32(zlib.crc32(json.dumps(description, sort_keys=True).encode()))
    tokens, checksums = from_all_hosts((token, checksum))
    marker = run / f".shared-{tokens[0]}"
    if not is_remote(run) and run.exists():
        list(run.iterdir())  # makes a network file system drop what it had cached
    sees = from_all_hosts(np.bool_(marker.exists()))
    if first and sees[0]:
        marker.unlink()
    if not sees.all():
        cause = f"process {np.argmin(sees)} does not see a file that process 0 wrote there"
        raise InputError(run, None, f"all processes must share the run folder, but {cause}")
    if len(set(checksums)) > 1:
        raise ZspError("the processes were started with different data or settings")


@contextmanager
def claim_folder(run: epath.Path, description: Mapping[str, Any]) -> Iterator[None]:
    """Refuse a folder that holds someone else's files or is in use. The first host decides for all."""
    with ExitStack() as stack:
        problem: Exception | None = None
        try:
            if jax.process_index() == 0:
                _mark_as_ours(run, description)
                if not is_remote(run):  # a bucket has no locks
                    refusal = f"{run}: another run is writing to this folder"
                    stack.enter_context(locked(Path(run) / ".lock", refusal))
        except (ZspError, OSError) as error:
            problem = error
        if from_all_hosts(np.bool_(problem is not None)).any():
            raise problem or InputError(run, None, "process 0 refused this folder, and has said why")
        yield


def read_description(run: epath.Path) -> dict[str, Any] | None:
    """A run's identity and settings, or None if `run` is no run of ours."""
    try:
        description = read_json(run / RUN_FILE, VERSION)
    except (InputError, FileNotFoundError, NotADirectoryError):
        return None
    return description if "identity" in description else None


def write_description(run: epath.Path, description: Mapping[str, Any]) -> None:
    """The run keeps the id that it got first, by which its exports know it."""
    run_id = (read_description(run) or {}).get("id") or secrets.token_hex(8)
    write_json(run / RUN_FILE, VERSION, {**description, "id": run_id})


def _mark_as_ours(run: epath.Path, description: Mapping[str, Any]) -> None:
    check_path_is_text(run)
    run.mkdir(parents=True, exist_ok=True)
    if read_description(run) is None:
        if taken := [name for name in _RUN_ENTRIES if (run / name).exists()]:
            cause = f"is not a run of this release, and one would overwrite its {taken[0]}"
            raise InputError(run, None, f"{cause}; choose a new folder")
        write_description(run, description)


def check_same_run(run: epath.Path, saved: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    if changes := differences(saved["identity"], current["identity"]):
        cause = "; ".join(changes)
        if any(change.startswith("data.sha256") for change in changes):
            cause = f"the corpora or their weights differ ({cause})"
        raise InputError(run, None, f"cannot resume, because {cause}. Choose another folder for a new run")


def warn_of_other_settings(run: epath.Path, current: Mapping[str, Any]) -> None:
    """Settings that the run's release did not have yet are no change."""
    before = (read_description(run) or current)["settings"]
    if changes := differences(before, {name: current["settings"].get(name) for name in before}):
        warnings.warn(f"resuming with other settings: {'; '.join(changes)}", ZspWarning, stacklevel=2)


def differences(before: Any, after: Any, name: str = "") -> list[str]:
    """Between two JSON values, in words."""
    if isinstance(before, dict) and isinstance(after, dict):
        changes = []
        for key in before | after:
            changes += differences(before.get(key), after.get(key), f"{name}.{key}")
        return changes
    if before == after:
        return []
    if isinstance(before, list) and isinstance(after, list) and len(before) > 4:
        return [f"{name[1:]} differ ({len(before)} before, {len(after)} now)"]
    return [f"{name[1:]} was {before} and is now {after}"]
