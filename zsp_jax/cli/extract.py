"""zsp extract: Alpino or Lassy XML to words, types and axiom links."""

import argparse
import os
import sys
from contextlib import ExitStack, closing

from zsp_jax.cli.options.outputs import add_overwrite_option, guarded_outputs
from zsp_jax.errors import ZspError
from zsp_jax.files.finding import plain_suffix
from zsp_jax.files.limits import MAX_WORKERS
from zsp_jax.files.terminal import write_safely
from zsp_jax.files.writing import write_whole
from zsp_jax.progress import track
from zsp_jax.typelogic.lassy.extraction import Tally, extract
from zsp_jax.typelogic.lassy.sources import LostSentences, check_paths, would_read
from zsp_jax.typelogic.samples import Sample


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="XML files, compact corpora, folders, tar or zip archives"
    )
    parser.add_argument(
        "--format",
        choices=["tsv", "jsonl"],
        help="tsv feeds `zsp prepare`; jsonl adds the links that `zsp proofnet` needs "
        "(default: tsv, or jsonl if OUT ends in .jsonl)",
    )
    parser.add_argument("-o", "--output", metavar="OUT", help="default: standard output")
    parser.add_argument(
        "--failures", metavar="FILE", help="list each untyped part here: id, reason, file and line"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="processes (default: one a core)")
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    if args.workers is not None and not 1 <= args.workers <= MAX_WORKERS:
        raise ZspError(f"--workers must be at least 1 and at most {MAX_WORKERS:,}")
    check_paths(args.paths)
    outputs = [args.output or "-", args.failures]
    read_later = [path for path in (args.output, args.failures) if path and would_read(args.paths, path)]
    with guarded_outputs(args, outputs, [*args.paths, *read_later]):
        is_complete = _extract(args)
    if not is_complete:
        raise ZspError("an archive or compact corpus could not be read whole, so the output is incomplete")


def _extract(args: argparse.Namespace) -> bool:
    """Write the samples, and return whether every file that holds many sentences was read to its end."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    format = args.format or ("jsonl" if plain_suffix(args.output or "") == ".jsonl" else "tsv")
    render = Sample.to_jsonl if format == "jsonl" else Sample.to_tsv
    tally, is_complete = Tally(), True
    with ExitStack() as stack:
        output = stack.enter_context(write_whole(args.output))
        failures = stack.enter_context(write_whole(args.failures)) if args.failures else None
        results = stack.enter_context(closing(extract(args.paths, args.workers or cores, render)))
        for result in track(results, "Extracting"):
            tally.add(result)
            write_safely(output, "".join(result.samples))
            if result.error:
                write_safely(sys.stderr, f"zsp: warning: skipped {result.error}\n")
                is_complete = is_complete and not isinstance(result.error, LostSentences)
            if failures:
                for reason in result.failures:
                    write_safely(failures, f"{result.id}\t{reason}\t{result.place}\n")
        if not tally.sentences:
            raise ZspError(f"found no readable Alpino XML in {', '.join(args.paths)}")
    print(tally, file=sys.stderr)
    return is_complete
