"""What the commands that run on several hosts share: joining the others, and setting up the process."""

import argparse
import atexit
import hashlib
import logging
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache
from zsp_jax.errors import ZspError
from zsp_jax.files.locks import locked
from zsp_jax.files.terminal import write_safely
from zsp_jax.files.writing import TEXT_OUTPUT

_GRACE_SECONDS = 3


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    """Add the options with which a process joins the other hosts."""
    group = parser.add_argument_group("several hosts (run the same command on each)")
    how = group.add_mutually_exclusive_group()
    how.add_argument(
        "--distributed", action="store_true", help="let JAX find the hosts of a TPU pod or Slurm"
    )
    how.add_argument(
        "--coordinator", metavar="HOST:PORT", help="or name the address that process 0 listens on"
    )
    group.add_argument(
        "--processes", type=int, metavar="N", help="with --coordinator: how many processes there are"
    )
    group.add_argument(
        "--process-id", type=int, metavar="N", help="with --coordinator: this process's number, from 0"
    )
    group.add_argument(
        "--bind-address",
        metavar="HOST:PORT",
        help="where process 0 listens (default: the --coordinator address)",
    )


def start_jax(args: argparse.Namespace, run: str | None = None) -> None:
    """Set the process up, and join the others if there are any. `run` is the folder that they will write."""
    named = [value is not None for value in (args.coordinator, args.processes, args.process_id)]
    if any(named) and not (all(named) and 0 <= args.process_id < args.processes):
        raise ZspError("--coordinator needs --processes N and a --process-id from 0 to N-1")
    for address in filter(None, (args.coordinator, args.bind_address)):
        if not address.rpartition(":")[2].isdigit() or ":" not in address:
            raise ZspError(f"an address must be HOST:PORT, not {address!r}")
    if args.bind_address and not _joins_others(args):
        raise ZspError("--bind-address goes with --coordinator or --distributed")
    keep_freed_memory()
    quiet_libraries()
    if not _joins_others(args):
        use_compilation_cache()
        return

    _claim_process_id(args, run)
    _reserve_standard_output()
    # Only process 0 writes to a cache. If the others cannot see it, GPUs wait for each other.
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        use_compilation_cache()
    from zsp_jax.training.devices import join_cluster

    join_cluster(args.coordinator, args.processes, args.process_id, args.bind_address)


@contextmanager
def training_process(args: argparse.Namespace, run: str | None = None) -> Iterator[None]:
    """Start JAX for a block of work. If the block fails, the process does not wait for other hosts."""
    start_jax(args, run)
    try:
        yield
    except (ZspError, OSError) as error:
        from zsp_jax.training.loop import Stopped

        if not _joins_others(args) or isinstance(error, Stopped):  # all hosts stop together
            raise
        _leave_at_once(error)


def quiet_libraries() -> None:
    """Orbax and its event loop log at length each failure that we report in one line."""
    for name in ("absl", "asyncio", "concurrent.futures"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = _show_unless_loop_closed


def _show_unless_loop_closed(unraisable: "sys.UnraisableHookArgs") -> None:
    """After one array of a checkpoint has failed, each of the others finds that nobody waits for it."""
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def _joins_others(args: argparse.Namespace) -> bool:
    return bool(args.distributed or args.coordinator)


def _reserve_standard_output() -> None:
    """Gloo announces itself on descriptor 1, so that goes to standard error. Results use a copy."""
    if sys.stdout is sys.__stdout__ and sys.stdout:
        sys.stdout.flush()
        sys.stdout = open(os.dup(1), "w", **TEXT_OUTPUT)  # noqa: SIM115
        os.dup2(2, 1)


def _claim_process_id(args: argparse.Namespace, run: str | None) -> None:
    """Lock before joining: if an id joins twice, the coordinator ends every process, the live ones too."""
    launcher_rank = os.environ.get("SLURM_PROCID") or os.environ.get("OMPI_COMM_WORLD_RANK") or "0"
    process_id = args.process_id if args.coordinator else int(launcher_rank)  # a TPU host has one process
    claims = [args.coordinator or f"job {os.environ.get('SLURM_JOB_ID', 'on this machine')}"]
    if run:
        claims.append(run.rstrip("/") if "://" in run else os.path.realpath(run))
    held = ExitStack()
    atexit.register(held.close)
    for claim in claims:
        name = hashlib.sha256(os.fsencode(f"{Path.home()} {claim} {process_id}")).hexdigest()[:24]
        refusal = f"process {process_id} of {run or claim} is already running on this machine, and goes on"
        held.enter_context(locked(Path(tempfile.gettempdir(), f"zsp-{name}.lock"), refusal))


def _leave_at_once(error: Exception) -> None:
    """On the usual way out JAX waits for every process, and aborts after minutes if one never comes."""
    import jax

    write_safely(sys.stderr, f"zsp: error: {error}\n")
    sys.stdout.flush()
    sys.stderr.flush()
    if jax.process_index() == 0:  # its end aborts the others, so let them have their say first
        time.sleep(_GRACE_SECONDS)
    os._exit(1)
