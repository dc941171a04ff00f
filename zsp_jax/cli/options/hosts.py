"""What the training commands share: joining other hosts, and setting up the process."""

import argparse

from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache
from zsp_jax.errors import ZspError


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts (run the same command on each)")
    how = group.add_mutually_exclusive_group()
    how.add_argument(
        "--distributed", action="store_true", help="let JAX find the hosts of a TPU pod or Slurm"
    )
    how.add_argument(
        "--coordinator", metavar="HOST:PORT", help="or name the address that process 0 listens on"
    )
    group.add_argument("--processes", type=int, metavar="N", help="with --coordinator")
    group.add_argument("--process-id", type=int, metavar="N", help="with --coordinator; counted from 0")


def start_jax(args: argparse.Namespace) -> None:
    named = [value is not None for value in (args.coordinator, args.processes, args.process_id)]
    if any(named) and not (all(named) and 0 <= args.process_id < args.processes):
        raise ZspError("--coordinator needs --processes N and a --process-id from 0 to N-1")
    keep_freed_memory()
    use_compilation_cache()
    if args.distributed or args.coordinator:
        from zsp_jax.training.devices import join_cluster

        join_cluster(args.coordinator, args.processes, args.process_id)
