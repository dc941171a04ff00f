"""The options that say where sentences come from, shared by the commands that read text."""

import argparse
import os
import sys
import warnings
from collections.abc import Iterator
from itertools import chain, islice

from zsp_jax.cli.options.treebanks import add_dialect_options
from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.files.outputs import has_content
from zsp_jax.files.reading import read_lines
from zsp_jax.text.kinds import LINE_KINDS, TABLE_KINDS, Kind
from zsp_jax.text.languages import language_code
from zsp_jax.text.opening import TextOptions, file_kind
from zsp_jax.text.running import check_length
from zsp_jax.text.sentences import KINDS, Sentence, find_files, read_sentences, split_sentences
from zsp_jax.text.splitter import CELL_KINDS


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """Add the files to read, and the options that say how."""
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
        help="what the input is. text: running text; paragraphs: the same, but a line break ends a "
        "sentence; lines: a sentence a line; tokens: lines already split by spaces; or csv, tsv, "
        "parquet, json, jsonl, html, markdown, wiki, subtitles, conllu, conll, trees (default: what "
        "the file's extension or first lines show)",
    )
    parser.add_argument(
        "--language",
        type=_language_code,
        metavar="CODE",
        help="the text's language, such as en, fr or ja, for splitting sentences and words (default: that "
        "of the markup or the preset, or else it is identified)",
    )
    parser.add_argument(
        "--encoding", help="the files' encoding (default: UTF-8, or what a byte order mark says)"
    )
    tables = parser.add_argument_group("for tables and JSON")
    tables.add_argument(
        "--column",
        "--text-column",
        metavar="NAME",
        help="the column that holds the text, by name or by number from 1 (default: text or sentence)",
    )
    tables.add_argument(
        "--id-column",
        metavar="NAME",
        help="the column that names each row (default: id, or else the row's number)",
    )
    tables.add_argument(
        "--cells",
        choices=CELL_KINDS,
        help="a cell is running text, one sentence, or its tokens (default: text)",
    )
    add_dialect_options(parser.add_argument_group("for --input trees"))


def input_files(args: argparse.Namespace) -> list[str]:
    """List the files that the command reads: none with --text, and "-" for standard input."""
    if args.text is not None:
        if args.files:
            raise ZspError("give files or --text, not both")
        return []
    if not args.files and sys.stdin.isatty():
        raise ZspError("there is nothing to read: name a file, give --text, or pipe text in")
    return find_files(args.files or ["-"])


def read_sentences_from(args: argparse.Namespace, default_language: str | None = None) -> Iterator[Sentence]:
    """Check at once that the files exist, and read them lazily. `default_language` is the preset's."""
    files = input_files(args)
    keep = getattr(args, "keep", None) or ()
    if not files:
        if args.column or args.id_column or args.cells or keep:
            raise ZspError("--column, --id-column, --cells and --keep are for files, not for --text")
        return split_sentences(
            args.text, args.input or "text", args.language, default_language=default_language
        )
    return read_sentences(
        files,
        args.input,
        encoding=args.encoding,
        language=args.language,
        column=args.column,
        id_column=args.id_column,
        cells=args.cells,
        keep=keep,
        default_language=default_language,
        leaves=args.leaves,
        drop_labels=tuple(args.drop_label),
        keep_labels=tuple(args.keep_label),
    )


def check_input(args: argparse.Namespace, default_language: str | None = None) -> int | None:
    """Read the input once before a long run, to find a bad line now rather than at night.

    Return the number of sentences, unless only splitting the text would tell it.
    """
    files = input_files(args)
    if not all(map(os.path.isfile, files)):
        return None  # a pipe can be read only once
    if not files or not _kinds(args) <= set(LINE_KINDS):
        with warnings.catch_warnings(action="ignore", category=ZspWarning):  # the run itself gives them
            return sum(1 for _ in read_sentences_from(args, default_language))
    filled_lines = 0
    for file in files:
        for number, line in read_lines(file, args.encoding):
            if args.input in ("lines", "tokens"):
                check_length(file, number, line)
            filled_lines += bool(line.strip())
    return filled_lines if args.input in ("lines", "tokens") else None


def reads_a_table(args: argparse.Namespace) -> bool:
    """Tell whether sentences come from rows, whose ids the user will want back."""
    return bool(args.column or args.id_column or _kinds(args).intersection(TABLE_KINDS))


def _kinds(args: argparse.Namespace) -> set[Kind | None]:
    options = TextOptions(args.input, args.encoding, column=args.column)
    return {file_kind(file, options) for file in input_files(args)}


def start_reading(args: argparse.Namespace, default_language: str | None = None) -> Iterator[Sentence]:
    """Give the sentences, with the first one read already, so that a wrong file waits for no model.

    A pipe that broke upstream looks like empty input, which therefore does not empty `args.output`.
    """
    sentences = read_sentences_from(args, default_language)
    first = list(islice(sentences, 1))
    if not first and has_content(args.output) and not args.overwrite:
        raise ZspError(
            f"the input has no sentences, so {args.output} is left as it is; --overwrite empties it"
        )
    return chain(first, sentences)


def _language_code(text: str) -> str:
    try:
        return language_code(text) or text
    except ZspError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
