"""Checks before the first step: whose run folder this is, and that all hosts agree."""

import json
import secrets
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from etils import epath

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.buckets import is_remote
from zsp_jax.files.locks import locked
from zsp_jax.files.reading import StrPath
from zsp_jax.training.devices import from_all_hosts
from zsp_jax.training.folders import check_path_is_text
from zsp_jax.training.settings import RUN_FILE, read_description, write_description
from zsp_jax.training.storage.lease import leased
from zsp_jax.training.storage.logs import METRICS_FILE, PROFILE_FOLDER

SOURCE_CONFIG = "source_config.json"  # the config.json of a pretraining run's model
RUN_ENTRIES = (
    RUN_FILE,
    SOURCE_CONFIG,
    "checkpoints",
    METRICS_FILE,
    "tensorboard",
    "tokenizer",
    PROFILE_FOLDER,
)

Entered = TypeVar("Entered")


def check_hosts_agree(run: epath.Path, description: Mapping[str, Any]) -> None:
    """Check that all hosts have the same run.

    Every host raises, or none does: one that left alone would leave the others waiting for ever.
    """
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
def on_first_host(
    folder: StrPath, context: Callable[[], AbstractContextManager[Entered]]
) -> Iterator[Entered | None]:
    """Enter `context()` on the first host alone. If that refuses `folder`, every host raises."""
    with ExitStack() as stack:
        entered: list[Entered] = []
        agree(folder, lambda: entered.append(stack.enter_context(context())))
        yield entered[0] if entered else None


def agree(folder: StrPath, action: Callable[[], object]) -> None:
    """Run `action` on the first host. If it fails all hosts do, since one alone would leave them waiting."""
    problem = None
    try:
        if jax.process_index() == 0:
            action()
    except (ZspError, OSError) as error:
        problem = error
    if from_all_hosts(np.bool_(problem is not None)).any():
        raise problem or InputError(folder, None, "process 0 refused this folder, and has said why")


@contextmanager
def lock_run(run: epath.Path, description: Mapping[str, Any]) -> Iterator[Callable[[], None] | None]:
    """Refuse a folder that is in use, or in which a run would overwrite someone's files.

    For a bucket, yields a function that raises if another run has taken the folder over.
    """
    check_path_is_text(run)
    run.mkdir(parents=True, exist_ok=True)
    refusal = f"{run}: another run is writing to this folder"
    with leased(run / ".lease", refusal) if is_remote(run) else locked(Path(run) / ".lock", refusal) as check:
        _mark_as_ours(run, description)
        yield check


def _mark_as_ours(run: epath.Path, description: Mapping[str, Any]) -> None:
    if read_description(run) is None:
        if taken := [name for name in RUN_ENTRIES if (run / name).exists()]:
            cause = f"is not a run of this release, and one would overwrite its {taken[0]}"
            raise InputError(run, None, f"{cause}; choose a new folder")
        write_description(run, description)
