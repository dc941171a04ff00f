"""`zsp extract`: treebanks to words with supertags, and Alpino or Æthel XML to axiom links too."""

import argparse
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

from zsp_jax.cli.options.outputs import add_overwrite_option, claim_output, claim_outputs
from zsp_jax.cli.options.treebanks import add_dialect_options, reading_options
from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.finding import name_shortener, plain_suffix, readable_name
from zsp_jax.files.formats import format_for, promises_binary
from zsp_jax.files.limits import MAX_WORKERS
from zsp_jax.files.outputs import Output, check_not_read_later
from zsp_jax.files.reading import Line, open_bytes
from zsp_jax.files.spreadsheets import table_text
from zsp_jax.files.terminal import write_safely
from zsp_jax.progress import track
from zsp_jax.treebanks.layouts import SPLITS, UD_STATISTICS, folder_splits, top_level_splits, treebank_files
from zsp_jax.treebanks.reading import find_format, treebank_lines
from zsp_jax.treebanks.supertags.reading import read_placed_supertags
from zsp_jax.treebanks.tagged.context import Placed
from zsp_jax.treebanks.tagged.layout import UNKNOWN_TAG_NAME
from zsp_jax.typelogic.lassy.extraction import Tally, extract
from zsp_jax.typelogic.lassy.sources import (
    LostSentences,
    check_paths,
    has_readable_name,
    readable_files,
)
from zsp_jax.typelogic.samples import Sample

_OPENING_BYTES = 4096
_OPENING_CHARACTERS = 1 << 20
_LASSY_OR_AETHEL = re.compile(r"\s*+<.*?\b(alpino_ds|node|proof|lexicon)[\s>]")
_XML_OPENING = re.compile(rb"\W*<")

_READABLE = "bracketed trees, CoNLL-U, NEGRA export, TIGER XML, zsp's JSON lines, and Alpino or Æthel XML"

_Content = Literal["trees", "alpino"]  # the first is what `read_supertags` reads


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp extract`."""
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="treebanks or their folders; Alpino's may be in archives"
    )
    parser.add_argument(
        "--scheme",
        choices=["typelogic", "dependency", "spine"],
        help="the kind of supertag: typelogic for Alpino, Lassy or Æthel XML, dependency for CoNLL-U, "
        "spine for labelled constituency trees (default: the one that suits the input)",
    )
    parser.add_argument(
        "--split",
        choices=SPLITS,
        default="train",
        help="which files of a folder to read (default: %(default)s)",
    )
    parser.add_argument(
        "--punctuation", action="store_true", help="keep punctuation marks, as words with a tag"
    )
    parser.add_argument(
        "--format",
        choices=["tsv", "jsonl"],
        help="both feed `zsp prepare`; typelogic's jsonl adds the links that `zsp proofnet` needs "
        "(default: tsv, or jsonl if OUT ends in .jsonl)",
    )
    parser.add_argument(
        "--skip-malformed", action="store_true", help="skip broken trees and XML files instead of stopping"
    )
    parser.add_argument("-o", "--output", metavar="OUT", help="write to this file (default: standard output)")
    add_overwrite_option(parser)
    group = parser.add_argument_group("for typelogic")
    group.add_argument(
        "--failures", metavar="FILE", help="list each untyped part here: id, reason, file and line"
    )
    group.add_argument(
        "--workers", type=int, metavar="N", help="how many processes to use (default: one a core)"
    )
    group = parser.add_argument_group("for dependency and spine")
    group.add_argument("--encoding", help="the files' encoding (default: UTF-8, or what a file declares)")
    add_dialect_options(group)


def run(args: argparse.Namespace) -> None:
    """Run `zsp extract` with the parsed arguments."""
    if args.workers is not None and not 1 <= args.workers <= MAX_WORKERS:
        raise ZspError(f"--workers must be at least 1 and at most {MAX_WORKERS:,}")
    check_paths(args.paths)
    for path in args.paths:
        if promises_binary(path) and os.path.isfile(path) and not has_readable_name(path):
            raise InputError(path, None, f"zsp extract reads {_READABLE}, but not {plain_suffix(path)}")
    as_json = format_for(args.output, ("tsv", "jsonl"), args.format) == "jsonl"
    format_for(args.failures, ("tsv",))
    if _is_typelogic(args):
        _extract_types(args, as_json)
    else:
        _extract_supertags(args, as_json)


def _is_typelogic(args: argparse.Namespace) -> bool:
    if args.scheme:
        return args.scheme == "typelogic"
    examples: dict[_Content | None, str] = {}
    for path in args.paths:
        examples.setdefault(_content(path, args.encoding), path)
    if "trees" in examples and "alpino" in examples:
        cause = f"not the kind of treebank that {examples['trees']} is; extract them apart"
        raise InputError(examples["alpino"], None, cause)
    return "alpino" in examples


def _content(path: str, encoding: str | None) -> _Content | None:
    """None if nothing shows it. The reader of the other paths, or else that of trees, then says why."""
    if os.path.isdir(path):
        files = (file for file in readable_files(path) if os.path.basename(file) != UD_STATISTICS)
        if any(_content(file, encoding) == "alpino" for file in files):
            return "alpino"
        with suppress(InputError):
            treebank_files(path)
            return "trees"
        return None
    if path == "-" or os.path.isfile(path):
        with suppress(InputError):
            if find_format(path, _opening_lines(path, encoding))[0]:
                return "trees"
    # A pipe cannot be looked into, and a file's name may say what its damaged text does not.
    if plain_suffix(path) in (".conllu", ".trees", ".mrg", ".jsonl"):
        return "trees"
    return "alpino" if has_readable_name(path) or not os.path.isfile(path) or _is_xml(path) else None


def _is_xml(path: str) -> bool:
    with suppress(InputError), open_bytes(path) as stream:
        # In UTF-16, NUL bytes lie between the characters.
        return bool(_XML_OPENING.match(stream.read(_OPENING_BYTES).replace(b"\0", b"")))
    return False


def _opening_lines(path: str, encoding: str | None) -> Iterator[Line]:
    """Up to the first sign of Alpino's or Æthel's XML. Standard input is not used up."""
    if path == "-":
        opening = sys.stdin.buffer.peek(_OPENING_BYTES)  # type: ignore[union-attr]
        lines: Iterator[Line] = enumerate(opening.decode("utf-8-sig", "replace").splitlines(), 1)
    else:
        lines = treebank_lines(path, encoding)
    characters = 0
    for number, line in lines:
        if _LASSY_OR_AETHEL.match(line) or characters > _OPENING_CHARACTERS:
            return
        characters += len(line) + 1
        yield number, line


def _extract_supertags(args: argparse.Namespace, as_json: bool) -> None:
    if args.failures:
        raise ZspError("--failures is for the typelogic scheme; the others tag every sentence")
    every_file: list[str] = []
    files: list[str] = []
    for path in args.paths:
        every_file += map(str, treebank_files(path))
        files += _of_split(path, folder_splits(path), args.split) or map(str, treebank_files(path))
    with claim_output(args, every_file).open() as output:
        summary = _write_supertags(args, files, output, as_json)
    print(summary, file=sys.stderr)


def _of_split(folder: str, splits: Mapping[str, list[Path]], split: str) -> list[str]:
    """The output is for training, so a folder gives one split. Empty if all of it is to be read."""
    if not splits or split == "all":
        return []
    if split not in splits:
        raise InputError(
            folder, None, f"has no {split} split; choose {', '.join(splits)} or all with --split"
        )
    write_safely(sys.stderr, f"{folder}: reading the {split} split; --split chooses another\n")
    return list(map(str, splits[split]))


def _write_supertags(args: argparse.Namespace, files: list[str], output: IO[str], as_json: bool) -> str:
    dialect = reading_options(args)
    shorten = name_shortener(files)
    sentences = words = empty = untagged = 0
    tags: set[str] = set()
    for file in files:
        name, document = shorten(readable_name(file)), None
        read = read_placed_supertags(file, args.scheme, punctuation=args.punctuation, **dialect)
        for line, sentence in track(read, "Extracting"):
            if not sentence.words:
                empty += 1
                continue
            if len(files) > 1:  # no document goes on in another file
                own_name = name if sentence.document is None else f"{name}:{sentence.document}"
                sentence = sentence._replace(document=own_name)
            begins_document, document = sentence.document != document, sentence.document
            render = _as_record if as_json else partial(_as_rows, begins_document=begins_document)
            write_safely(output, render(f"{name}:{line}", sentence))
            sentences, words = sentences + 1, words + len(sentence.words)
            tags.update(sentence.tags)
            untagged += set(sentence.tags) == {UNKNOWN_TAG_NAME}
    if not sentences:
        raise InputError(", ".join(args.paths), None, "found no sentence with words")
    counts = f"{sentences:,} sentences, {words:,} words, {len(tags - {UNKNOWN_TAG_NAME}):,} supertags"
    too_long = f"; {untagged:,} untagged, as the parser found them too long" if untagged else ""
    return f"{counts}; {empty:,} trees had no words{too_long}"


def _as_record(name: str, sentence: Placed) -> str:
    record: dict[str, Any] = {"id": name, "words": sentence.words, "tags": sentence.tags}
    if any(sentence.attached):
        record["text"] = sentence.text
    if sentence.document is not None:
        record["document"] = sentence.document
    return json.dumps(record, ensure_ascii=False) + "\n"


def _as_rows(name: str, sentence: Placed, begins_document: bool) -> str:
    comments = {"newdoc id": sentence.document or name} if begins_document else {}
    comments["id"] = name
    if any(sentence.attached):
        comments["text"] = sentence.text
    rows = [[f"# {key} = {value}"] for key, value in comments.items()]
    return table_text([*rows, *zip(sentence.words, sentence.tags, strict=True)], "tsv") + "\n"


def _extract_types(args: argparse.Namespace, as_json: bool) -> None:
    check_not_read_later([args.output, args.failures], args.paths, has_readable_name)
    samples, failures = claim_outputs(args, [args.output or "-", args.failures], args.paths)
    assert samples is not None
    paths: list[str] = []
    for path in args.paths:
        paths += _of_split(path, top_level_splits(path) if os.path.isdir(path) else {}, args.split) or [path]
    print(_write_samples(args, paths, samples, failures, as_json), file=sys.stderr)


def _write_samples(
    args: argparse.Namespace, paths: list[str], samples: Output, failed: Output | None, as_json: bool
) -> Tally:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    render = Sample.to_jsonl if as_json else Sample.to_tsv
    tally, shorten = Tally(), name_shortener(paths)
    with ExitStack() as stack:
        output = stack.enter_context(samples.open())
        failures = stack.enter_context(failed.open()) if failed else None
        results = extract(paths, args.workers or cores, render, punctuation=args.punctuation)
        for result in track(stack.enter_context(closing(results)), "Extracting"):
            if result.error:
                _skip_or_stop(result.error, args.skip_malformed)
            tally.add(result)
            write_safely(output, "".join(result.samples))
            if failures:
                rows = [(result.id, reason, shorten(result.place)) for reason in result.failures]
                write_safely(failures, table_text(rows, "tsv"))
        if not tally.sentences:
            advice = "other treebanks must be unpacked, and in a pipe may need --scheme"
            raise ZspError(f"found no readable Alpino XML in {', '.join(args.paths)}; {advice}")
    return tally


def _skip_or_stop(error: InputError, skip_malformed: bool) -> None:
    if isinstance(error, LostSentences):  # nobody can count how many
        raise error
    if not skip_malformed:
        raise InputError(error.path, error.line, f"{error.cause}; mend it, or give --skip-malformed")
    warnings.warn(f"skipped {error}", ZspWarning, stacklevel=2)
