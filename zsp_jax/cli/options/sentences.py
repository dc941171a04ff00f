"""The options that say where sentences come from, shared by the commands that read text."""

import argparse
import os
import sys
from collections.abc import Iterator
from itertools import chain, islice

from zsp_jax.cli.options.treebanks import add_dialect_options
from zsp_jax.errors import ZspError
from zsp_jax.files.outputs import has_content
from zsp_jax.files.reading import read_lines
from zsp_jax.text.kinds import TABLE_KINDS, kind_by_name
from zsp_jax.text.languages import known_code
from zsp_jax.text.running import check_length
from zsp_jax.text.sentences import KINDS, Sentence, find_files, read_sentences, split_sentences
from zsp_jax.text.splitter import CELL_KINDS


def add_input_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="files, folders or patterns, gzipped or not (default: standard input)",
    )
    parser.add_argument("--text", help="read this text instead of files")
    parser.add_argument(
        "--input",
        choices=KINDS,
        metavar="KIND",
        help="text: running text; paragraphs: the same, but a line break ends a sentence; lines: a sentence "
        "a line; tokens: lines already split by spaces; or csv, tsv, parquet, json, jsonl, html, subtitles, "
        "conllu, conll, trees (default: text, or what the file's extension says)",
    )
    parser.add_argument(
        "--language",
        type=_language_code,
        metavar="CODE",
        help="such as en, fr or ja; sharpens sentence and word splitting",
    )
    parser.add_argument("--dehyphenate", action="store_true", help="join words that a line break divides")
    parser.add_argument("--encoding", help="of the files (default: UTF-8, or what a byte order mark says)")
    tables = parser.add_argument_group("for tables and JSON")
    tables.add_argument(
        "--column",
        "--text-column",
        metavar="NAME",
        help="that holds the text; a number from 1 if there is no header (default: text or sentence)",
    )
    tables.add_argument("--id-column", metavar="NAME", help="(default: id, or else the row's number)")
    tables.add_argument(
        "--cells",
        choices=CELL_KINDS,
        help="a cell is running text, one sentence, or its tokens (default: text; in jsonl, sentence)",
    )
    add_dialect_options(parser.add_argument_group("for --input trees"))


def input_files(args: argparse.Namespace) -> list[str]:
    if args.text is not None:
        if args.files:
            raise ZspError("give files or --text, not both")
        return []
    if not args.files and sys.stdin.isatty():
        raise ZspError("there is nothing to read: name a file, give --text, or pipe text in")
    return find_files(args.files or ["-"])


def read_sentences_from(args: argparse.Namespace) -> Iterator[Sentence]:
    """Call this before loading a model: it checks at once that the files exist, and reads them lazily."""
    files = input_files(args)
    if not files:
        if args.column or args.id_column or args.cells:
            raise ZspError("--column, --id-column and --cells are for files, not for --text")
        return split_sentences(args.text, args.input or "text", args.language, dehyphenate=args.dehyphenate)
    return read_sentences(
        files,
        args.input,
        encoding=args.encoding,
        language=args.language,
        column=args.column,
        id_column=args.id_column,
        cells=args.cells,
        dehyphenate=args.dehyphenate,
        leaves=args.leaves,
        drop_labels=tuple(args.drop_label),
        keep_labels=tuple(args.keep_label),
    )


def check_input(args: argparse.Namespace) -> int | None:
    """Read the input once before a long run, to find a bad line now rather than at night.

    Return the number of sentences, unless only splitting the text would tell it.
    """
    files = input_files(args)
    if not all(map(os.path.isfile, files)):
        return None  # a pipe can be read only once
    kinds = {args.input or kind_by_name(file) for file in files}
    if not files or args.column or not kinds <= {None, "text", "paragraphs", "lines", "tokens"}:
        return sum(1 for _ in read_sentences_from(args))
    filled_lines = 0
    for file in files:
        for number, line in read_lines(file, args.encoding):
            if args.input in ("lines", "tokens"):
                check_length(file, number, line)
            filled_lines += bool(line.strip())
    return filled_lines if args.input in ("lines", "tokens") else None


def reads_a_table(args: argparse.Namespace) -> bool:
    """Whether sentences come from rows, whose ids the user will want back."""
    if args.column or args.id_column:
        return True
    return any((args.input or kind_by_name(file)) in TABLE_KINDS for file in input_files(args))


def start_reading(args: argparse.Namespace) -> Iterator[Sentence]:
    """The sentences, with the first one read already: a wrong file should not wait for a model to load.

    A pipe that broke upstream looks like empty input, which therefore does not empty `args.output`.
    """
    sentences = read_sentences_from(args)
    first = list(islice(sentences, 1))
    if not first and has_content(args.output) and not args.overwrite:
        raise ZspError(
            f"the input has no sentences, so {args.output} is left as it is; --overwrite empties it"
        )
    return chain(first, sentences)


def _language_code(text: str) -> str:
    """A code that is well formed but unknown is kept, for the reader to warn of."""
    try:
        return known_code(text) or text
    except ZspError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
