"""`zsp export`: write a pretraining run as a folder that transformers loads."""

import argparse
import sys

from zsp_jax.cli.options.hosts import quiet_libraries
from zsp_jax.cli.options.outputs import add_overwrite_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp export`."""
    parser.add_argument("folder", metavar="RUN", help="what `zsp pretrain` wrote: a folder or a bucket path")
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="the folder to write")
    parser.add_argument(
        "--step", type=int, metavar="N", help="export the checkpoint of this step (default: the last)"
    )
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    """Run `zsp export` with the parsed arguments."""
    import jax

    # Orbax starts JAX's backends, and a TPU or GPU may belong to the run itself.
    jax.config.update("jax_platforms", "cpu")
    quiet_libraries()
    from zsp_jax.pretraining.export import export_run

    step = export_run(args.folder, args.output, args.step, overwrite=args.overwrite)
    print(f"wrote step {step} to {args.output}", file=sys.stderr)
