"""`zsp search`: find or count a pattern in trees."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from itertools import islice

from zsp_jax.cli.options.corpus import add_corpus_options
from zsp_jax.cli.options.outputs import add_overwrite_option, claim_output
from zsp_jax.cli.options.treebanks import reading_options
from zsp_jax.errors import ZspError
from zsp_jax.files.formats import format_for
from zsp_jax.files.outputs import check_not_read_later
from zsp_jax.files.terminal import write_safely
from zsp_jax.search.concordance import concordance_lines, concordance_records, concordance_table
from zsp_jax.search.corpus import corpus_files, has_corpus_name
from zsp_jax.search.finding import count_matches, search_trees
from zsp_jax.search.page import concordance_page
from zsp_jax.search.tables import count_table
from zsp_jax.trees.patterns.named import NAMED_PATTERNS
from zsp_jax.trees.patterns.pattern import Match, Pattern

_COUNT_FORMATS = ("text", "csv", "tsv", "jsonl")
_FORMATS = (*_COUNT_FORMATS, "html", "brackets")
_CONTEXT_ON_SCREEN, _CONTEXT_IN_FILES = 5, 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp search`."""
    parser.add_argument(
        "pattern",
        metavar="PATTERN",
        help="a pattern in Tregex's language, such as 'NP < (PP < (IN < of))', or one of these names: "
        f"{', '.join(NAMED_PATTERNS)}",
    )
    add_corpus_options(parser, "count the matches for each value. A node's name counts by that node's text")
    parser.add_argument(
        "--count", action="store_true", help="print how many distinct nodes match the pattern's first node"
    )
    parser.add_argument(
        "--format",
        choices=_FORMATS,
        help="how to write the matches (default: text, or what OUT's extension says)",
    )
    parser.add_argument(
        "--context",
        type=_whole_number,
        metavar="WORDS",
        help=f"how many words to show on each side of a match (default: {_CONTEXT_ON_SCREEN} in text, "
        f"otherwise {_CONTEXT_IN_FILES})",
    )
    parser.add_argument("--limit", type=_whole_number, metavar="N", help="stop after this many matches")
    parser.add_argument("-o", "--output", metavar="OUT", help="write to this file (default: standard output)")
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    """Write the counts or the concordance."""
    pattern = Pattern(args.pattern)
    is_counting = args.count or bool(args.by)
    if is_counting and args.limit is not None:
        raise ZspError("--limit cuts a concordance short, and cannot go with --count or --by")
    format = format_for(args.output, _COUNT_FORMATS if is_counting else _FORMATS, args.format)
    files = corpus_files(args.trees, args.split)
    output = claim_output(args, [*args.trees, *files])
    check_not_read_later([args.output], args.trees, has_corpus_name)
    if pattern.name and not args.pattern.startswith("%"):
        print(f"{pattern.name}: {NAMED_PATTERNS[pattern.name].meaning}", file=sys.stderr)
    if is_counting:
        texts: Iterable[str] = [
            count_table(count_matches(args.pattern, files, args.by, **reading_options(args)), format)
        ]
    else:
        matches = islice(search_trees(args.pattern, files, **reading_options(args)), args.limit)
        texts = _concordance(_counted(matches, args.limit), pattern, format, args.context)
    with output.open() as stream:
        for text in texts:
            write_safely(stream, text)


def _concordance(
    matches: Iterator[Match], pattern: Pattern, format: str, context: int | None
) -> Iterator[str]:
    if context is None:
        context = _CONTEXT_ON_SCREEN if format == "text" else _CONTEXT_IN_FILES
    match format:
        case "text":
            return concordance_lines(matches, context)
        case "jsonl":
            return concordance_records(matches, context)
        case "html":
            return concordance_page(matches, pattern.text)
        case "brackets":
            return (f"{match.node.brackets}\n" for match in matches)
    return concordance_table(matches, pattern.names, context, format)


def _counted(matches: Iterable[Match], limit: int | None) -> Iterator[Match]:
    """Pass the matches on, and then say how many there were."""
    total = 0
    for match in matches:
        total += 1
        yield match
    sys.stdout.flush()
    print(f"{'the first ' * (total == limit)}{total:,} match{'es' * (total != 1)}", file=sys.stderr)


def _whole_number(text: str) -> int:
    if not text.isdecimal() or len(text) > 15:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)
