"""Checks before the first step: whose run folder this is, and that all hosts agree."""

import json
import secrets
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
from etils import epath

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.buckets import is_remote
from zsp_jax.files.locks import locked
from zsp_jax.training.devices import from_all_hosts
from zsp_jax.training.folders import check_path_is_text
from zsp_jax.training.logs import METRICS_FILE, PROFILE_FOLDER
from zsp_jax.training.settings import RUN_FILE, read_description, write_description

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


def _mark_as_ours(run: epath.Path, description: Mapping[str, Any]) -> None:
    check_path_is_text(run)
    run.mkdir(parents=True, exist_ok=True)
    if read_description(run) is None:
        if taken := [name for name in _RUN_ENTRIES if (run / name).exists()]:
            cause = f"is not a run of this release, and one would overwrite its {taken[0]}"
            raise InputError(run, None, f"{cause}; choose a new folder")
        write_description(run, description)
