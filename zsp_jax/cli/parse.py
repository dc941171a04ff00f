"""`zsp parse`: turn text into trees."""

import argparse
import sys
from collections import Counter
from contextlib import suppress

from zsp_jax.cli.options.outputs import add_overwrite_option, claim_output
from zsp_jax.cli.options.parsing import add_parser_options, load_parser, run_on_hosts
from zsp_jax.cli.options.sentences import (
    add_input_options,
    check_input,
    input_files,
    start_reading,
)
from zsp_jax.errors import ZspError
from zsp_jax.files.cache import cache_folder
from zsp_jax.files.writing import is_standard_output, is_stream
from zsp_jax.parsing.formats import FORMATS, TABLES, choose_format
from zsp_jax.parsing.output import write_parses
from zsp_jax.parsing.preset import DEFAULT_PRESET, Preset
from zsp_jax.treebanks.gold import PUNCTUATION_MODES
from zsp_jax.trees.drawing.report import STATUS_NOTES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp parse`."""
    add_input_options(parser)
    parser.add_argument(
        "--preset",
        default=DEFAULT_PRESET,
        metavar="NAME|FILE",
        help="the parser to use; `zsp presets` helps to choose (default: %(default)s)",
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
        help="flatten phrases of lower confidence (default: none, or what a labelled preset flattens)",
    )
    parser.add_argument(
        "--n-best",
        type=int,
        metavar="K",
        help="give the K likeliest distinct trees of each sentence, with their probabilities",
    )
    parser.add_argument(
        "--format",
        choices=FORMATS,
        help="how to write the trees (default: brackets, or what OUT's extension says)",
    )
    parser.add_argument(
        "--explain", action="store_true", help="in HTML, show the attention and chart behind each tree"
    )
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="write to this file; the same command resumes a stopped run"
    )
    parser.add_argument("--restart", action="store_true", help="discard a stopped run instead of resuming it")
    add_overwrite_option(parser)
    parser.add_argument(
        "--phrases",
        type=lambda text: text.replace(",", " ").split(),
        default=[],
        metavar="NP,PP",
        help="list the phrases with these labels: as a table (tsv, or csv for a spreadsheet) or in jsonl",
    )
    parser.add_argument(
        "--keep",
        type=lambda text: [field.strip() for field in text.split(",") if field.strip()],
        default=[],
        metavar="FIELD,...",
        help="carry these columns or fields of the input into jsonl, csv or tsv",
    )
    add_parser_options(parser)


def run(args: argparse.Namespace) -> None:
    """Run `zsp parse` with the parsed arguments."""
    run_on_hosts(args, _parse)


def _parse(args: argparse.Namespace) -> None:
    format = choose_format(args.format, args.output, args.phrases)
    if args.explain and format != "html":
        raise ZspError("--explain needs --format html")
    if args.n_best is not None and args.n_best < 1:
        raise ZspError(f"--n-best needs a number of 1 or more, not {args.n_best}")
    if args.n_best and format in TABLES:
        raise ZspError("--n-best needs a format of trees, not a table of phrases")
    if args.keep and format not in ("jsonl", *TABLES):
        raise ZspError(f"--keep needs --format jsonl, csv or tsv; {format} has no place for fields")
    preset = Preset.load(args.preset).in_scheme(args.scheme)
    phrases = _known_labels(args.phrases, preset)
    output = claim_output(args, [*input_files(args), *preset.files])
    total = None if is_stream(output) else check_input(args, preset.language)
    sentences = start_reading(args, preset.language)
    decoding = {"min_confidence": args.min_confidence, "n_best": args.n_best or 0}
    parser = load_parser(args, preset, punctuation=args.punctuation, **decoding)
    # A stopped run's log holds these, under these names.
    settings = {"preset or --punctuation": parser.preset.sha256, "--min-confidence": args.min_confidence}
    flags = {"--binary": args.binary, "--function-tags": args.function_tags, "--n-best": args.n_best}
    settings |= {flag: value for flag, value in flags.items() if value}
    settings |= {"--dtype": args.dtype} if args.dtype != "float32" else {}
    statuses = write_parses(
        sentences,
        parser.parse_all,
        output,
        args.format,
        settings=settings,
        restart=args.restart,
        explain=parser.explain if args.explain else None,
        total=total,
        phrases=phrases,
        keep=args.keep,
        inputs=input_files(args),
    )
    if not is_standard_output(output) or args.text is None or statuses["ok"] < statuses.total():
        _print_count(statuses)
    if not preset.labels:
        _mention_labels_once()


def _known_labels(asked: list[str], preset: Preset) -> list[str]:
    """The labels as the preset spells them. A mistyped one would silently find nothing."""
    if asked and not preset.labels:
        raise ZspError(
            f"--phrases needs a labelled preset, such as multi-parser; {preset.name} has no labels"
        )
    spellings = {label.casefold(): label for label in preset.labels} | {
        label: label for label in preset.labels
    }
    for label in asked:
        if label not in spellings and label.casefold() not in spellings:
            raise ZspError(f"{preset.name} has no label {label}, only {', '.join(preset.labels)}")
    return [spellings.get(label) or spellings[label.casefold()] for label in asked]


def _mention_labels_once() -> None:
    note = cache_folder() / "told-of-labels"
    if not sys.stderr.isatty() or note.exists():
        return
    print(
        "These trees have no labels. For NP, VP and tags, add --preset multi-parser or en-parser.",
        file=sys.stderr,
    )
    with suppress(OSError):  # without a cache, it is said again
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()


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
