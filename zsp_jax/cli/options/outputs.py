"""How a command claims the files that it will write, and the option that lets it replace any."""

import argparse
from collections.abc import Sequence

from zsp_jax.files.outputs import Output, Paths, check_outputs, claim
from zsp_jax.files.reading import StrPath


def add_overwrite_option(parser: argparse._ActionsContainer) -> None:
    """Add `--overwrite`, which every command that writes must have."""
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace an output that is edited, finished or not zsp's own; an input is never replaced",
    )


def claim_output(args: argparse.Namespace, inputs: Paths, costly: bool = False) -> Output:
    """Claim `-o`, or else standard output, before the work. `files.outputs.claim` explains the arguments."""
    return claim(args.output, args.command, inputs=inputs, overwrite=args.overwrite, costly=costly)


def claim_outputs(
    args: argparse.Namespace, paths: Sequence[StrPath | None], inputs: Paths, costly: bool = False
) -> list[Output | None]:
    """Claim several files, which must differ. None stays None, and "-" is standard output."""
    inputs = list(inputs)
    check_outputs(paths, inputs)
    return [
        claim(path, args.command, inputs=inputs, overwrite=args.overwrite, costly=costly) if path else None
        for path in paths
    ]
