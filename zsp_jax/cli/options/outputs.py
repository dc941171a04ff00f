"""The guard that every command puts around writing files, and the option that relaxes it."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from zsp_jax.files.outputs import check_outputs, check_replaceable
from zsp_jax.files.provenance import remember_output
from zsp_jax.files.reading import StrPath
from zsp_jax.files.writing import is_stream


def add_overwrite_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace a file that is not this command's earlier output; an input is never replaced",
    )


@contextmanager
def guarded_outputs(
    args: argparse.Namespace,
    outputs: Sequence[StrPath | None],
    inputs: Iterable[StrPath | None],
    own_openings: Sequence[str] = (),
) -> Iterator[None]:
    """Refuse at once if writing `outputs` would destroy anything, and note them as ours afterwards.

    `inputs` are all that the command reads: files, "-", and the folders of models. Other names do no harm.
    A file that begins with one of the patterns `own_openings` counts as an earlier output.
    """
    inputs = list(inputs)
    check_outputs(outputs, inputs)
    files = [Path(output) for output in outputs if output and not is_stream(output)]
    for file in files:
        check_replaceable(file, args.command, inputs, args.overwrite, own_openings)
    yield
    for file in files:
        remember_output(args.command, file)
