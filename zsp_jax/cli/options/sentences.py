"""The options that say where sentences come from, shared by the commands that read text."""

import argparse
import re
import sys
from collections.abc import Iterator
from itertools import chain, islice

from zsp_jax.cli.options.treebanks import add_dialect_options
from zsp_jax.errors import ZspError
from zsp_jax.files.outputs import has_content
from zsp_jax.text.sentences import KINDS, Sentence, find_files, read_sentences, split_sentences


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
        help="text: running text; lines: a sentence a line; tokens: lines already split by spaces "
        "(default: text, or what the file's extension says)",
    )
    parser.add_argument(
        "--language",
        type=_language_code,
        metavar="CODE",
        help="such as en, fr or ja; sharpens sentence and word splitting",
    )
    parser.add_argument("--encoding", help="of the files (default: UTF-8, or what a byte order mark says)")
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
        return split_sentences(args.text, args.input or "text", args.language)
    return read_sentences(
        files,
        args.input,
        encoding=args.encoding,
        language=args.language,
        leaves=args.leaves,
        drop_labels=tuple(args.drop_label),
        keep_labels=tuple(args.keep_label),
    )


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
    if not (code := re.fullmatch(r"([a-z]{2,3})([-_]\w+)*", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a language code such as en, fr or ja")
    return code[1]
