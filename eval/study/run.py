"""Run the parsing paper's study, or go on with one that was stopped.

    python eval/study/run.py eval/study/paper.toml --data CORPORA -o study

Processes and hosts that share the output folder share the work. See docs/papers.md.
"""

import argparse
import math
import re
import sys
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

from head_cache import HeadCache, all_jobs
from measures import Measures
from plan import read_plan
from report import write_presets, write_report

from zsp_jax.cli.options.runtime import use_compilation_cache
from zsp_jax.errors import ZspError
from zsp_jax.files.locks import locked

UNFINISHED = 3


def main(argv: Sequence[str] | None = None) -> int:
    args = _parse_arguments(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
            return _run(args)
    except (ZspError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


def _run(args: argparse.Namespace) -> int:
    deadline = time.monotonic() + 60 * args.minutes
    plan = read_plan(args.plan, args.data)
    named = [(model, list(plan.models)) for model in args.model]
    named += [(language, list(plan.languages)) for language in args.language]
    named += zip(args.presets or (), (list(plan.models), list(plan.methods)), strict=False)
    for name, known in named:
        if name not in known:
            raise ZspError(f"{name!r} is not in {args.plan}, which has {', '.join(known)}")
    plan = plan.restricted_to(args.language) if args.language else plan
    cache = HeadCache(plan, args.output / "cache")
    jobs = [job for job in all_jobs(plan) if job.model in (args.model or plan.models)]
    share, shares = args.share
    failed = cache.fill(jobs[share - 1 :: shares], deadline)

    if not args.no_report:
        measures = Measures(cache)
        # Measuring inside the lock lets the last process to finish write the fullest report.
        with locked(cache.folder / "report.lock", wait=True):
            write_report(measures, measures.all_results(), args.output)
        print(args.output / "study.md")
        if args.presets:
            write_presets(measures, args.presets[0], args.presets[1], args.output / "presets")
    if left := sum(bool(cache.missing(job)) for job in jobs):
        advice = f"{', '.join(failed)} failed, see above" if failed else "the same command goes on with them"
        print(f"{left} of {len(jobs)} passes are not done; {advice}", file=sys.stderr)
    return UNFINISHED if left else 0


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("plan", type=Path, help="a TOML file of treebanks, models and methods")
    parser.add_argument(
        "--data", type=Path, default=Path(), help="the folder that holds the plan's treebanks"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="a folder for the cache and the report"
    )
    parser.add_argument("--model", action="append", default=[], help="run only this model of the plan")
    parser.add_argument("--language", action="append", default=[], help="use only this language's treebank")
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no pass after this long")
    parser.add_argument(
        "--share",
        type=_share,
        default=(1, 1),
        metavar="I/N",
        help="do every Nth pass, for hosts that cannot share locks",
    )
    parser.add_argument("--no-report", action="store_true", help="only fill the cache")
    parser.add_argument("--presets", nargs=2, metavar=("MODEL", "METHOD"), help="also write presets")
    return parser.parse_args(argv)


def _share(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError("expected I/N with I from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])


if __name__ == "__main__":
    use_compilation_cache()
    sys.exit(main())
