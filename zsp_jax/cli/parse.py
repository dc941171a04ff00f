"""`zsp parse`: turn text into trees."""

import argparse
import sys
from collections import Counter
from itertools import chain, islice
from pathlib import Path

from zsp_jax import __version__
from zsp_jax.cli.options.runtime import use_compilation_cache
from zsp_jax.cli.options.sentences import add_input_options, input_files, read_sentences_from
from zsp_jax.errors import ZspError
from zsp_jax.files.outputs import check_outputs
from zsp_jax.parsing.output import FORMATS, choose_format, write_parses
from zsp_jax.parsing.preset import DEFAULT_PRESET
from zsp_jax.treebanks.gold import PUNCTUATION_MODES
from zsp_jax.trees.drawing.report import STATUS_NOTES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument(
        "--preset",
        default=DEFAULT_PRESET,
        metavar="NAME|FILE",
        help="see `zsp presets` (default: %(default)s)",
    )
    parser.add_argument(
        "--punctuation",
        choices=PUNCTUATION_MODES,
        help="remove: hide it from the model; keep: parse it as words; context: the model reads it, but it "
        "stays out of the chart. Trees always have every token (default: what suits the preset)",
    )
    parser.add_argument(
        "--min-confidence",
        type=_fraction,
        default=0.0,
        metavar="0..1",
        help="flatten phrases of lower confidence (default: keep all, so that trees are binary)",
    )
    parser.add_argument("--format", choices=FORMATS, help="(default: brackets, or what OUT's extension says)")
    parser.add_argument(
        "--explain", action="store_true", help="in HTML, show the attention and chart behind each tree"
    )
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="write to this file; the same command resumes a stopped run"
    )
    parser.add_argument("--restart", action="store_true", help="discard a stopped run instead of resuming it")


def run(args: argparse.Namespace) -> None:
    output = None if args.output in ("-", "/dev/stdout") else args.output
    if args.explain and choose_format(args.format, output) != "html":
        raise ZspError("--explain needs --format html")
    total = None if output is None else _check_input(args, Path(output))
    sentences = read_sentences_from(args)
    first = list(islice(sentences, 1))  # a wrong file should not wait for the model to load

    use_compilation_cache()
    from zsp_jax.parsing.parser import Parser

    parser = Parser.load(args.preset, punctuation=args.punctuation, min_confidence=args.min_confidence)
    statuses = write_parses(
        chain(first, sentences),
        parser.parse_all,
        output,
        args.format,
        settings={
            "zsp version": __version__,
            "preset or --punctuation": parser.preset.sha256,
            "--min-confidence": args.min_confidence,
        },
        restart=args.restart,
        explain=parser.explain if args.explain else None,
        total=total,
    )
    if output is not None or args.text is None or statuses["ok"] < statuses.total():
        _print_count(statuses)


def _check_input(args: argparse.Namespace, output: Path) -> int | None:
    """Read the input once before a long run, to find a bad line now rather than at night, and to count."""
    files = [Path(file) for file in input_files(args)]
    check_outputs([output], files)
    if not all(file.is_file() for file in files):
        return None  # a pipe can be read only once
    return sum(1 for _ in read_sentences_from(args))


def _print_count(statuses: Counter[str]) -> None:
    if total := statuses.total():
        problems = [
            f"{count:,} {STATUS_NOTES[status]}" for status, count in statuses.items() if status != "ok"
        ]
        print(
            f"{total:,} sentence{'s' * (total != 1)}: {', '.join(problems) or 'no problems'}", file=sys.stderr
        )


def _fraction(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")
