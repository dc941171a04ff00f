"""zsp extract: Alpino or Lassy XML to words, types and axiom links."""

import argparse
import os
import sys
from contextlib import ExitStack

from zsp_jax.errors import ZspError
from zsp_jax.files.outputs import check_outputs
from zsp_jax.files.writing import write_whole
from zsp_jax.progress import track
from zsp_jax.typelogic.lassy.extraction import Tally, extract
from zsp_jax.typelogic.lassy.sources import LostSentences, would_read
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


def run(args: argparse.Namespace) -> None:
    if args.workers is not None and args.workers < 1:
        raise ZspError("--workers must be at least 1")
    outputs = [path for path in (args.output, args.failures) if path]
    check_outputs(outputs, [path for path in outputs if would_read(args.paths, path)])
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    format_ = args.format or ("jsonl" if (args.output or "").endswith((".jsonl", ".jsonl.gz")) else "tsv")
    render = Sample.to_jsonl if format_ == "jsonl" else Sample.to_tsv
    tally, lost = Tally(), False
    with ExitStack() as stack:
        output = stack.enter_context(write_whole(args.output))
        failures = stack.enter_context(write_whole(args.failures)) if args.failures else None
        for result in track(extract(args.paths, args.workers or cores, render), "Extracting"):
            tally.add(result)
            output.writelines(result.samples)
            if result.error:
                print(f"zsp: warning: skipped {result.error}", file=sys.stderr)
                lost |= isinstance(result.error, LostSentences)
            if failures:
                failures.writelines(f"{result.id}\t{reason}\t{result.place}\n" for reason in result.failures)
        if not tally.sentences:
            raise ZspError(f"found no readable Alpino XML in {', '.join(args.paths)}")
    print(tally, file=sys.stderr)
    if lost:
        raise ZspError("an archive or compact corpus could not be read whole, so the output is incomplete")
