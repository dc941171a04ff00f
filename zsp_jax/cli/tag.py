"""`zsp tag`: label text with a tagger."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from zsp_jax.cli.options.outputs import add_overwrite_option, claim_output
from zsp_jax.cli.options.runtime import add_dtype_option, use_compilation_cache
from zsp_jax.cli.options.sentences import add_input_options, input_files, reads_a_table, start_reading
from zsp_jax.errors import ZspError
from zsp_jax.files.finding import name_shortener
from zsp_jax.files.formats import format_for
from zsp_jax.files.spreadsheets import table_header, table_text
from zsp_jax.files.terminal import write_safely
from zsp_jax.files.writing import is_standard_output
from zsp_jax.progress import track
from zsp_jax.streams import with_results
from zsp_jax.text.sentences import Sentence

_FORMATS = ("tsv", "jsonl", "spreadsheet")


class _Tagged(NamedTuple):
    tags: list[str]
    top: list[list[tuple[str, float]]] | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp tag`."""
    add_input_options(parser)
    parser.add_argument(
        "--model", required=True, metavar="DIR|NAME", help="the tagger, from `zsp finetune` or `zsp export`"
    )
    add_dtype_option(parser)
    parser.add_argument(
        "--format",
        choices=_FORMATS,
        help="how to write the tags; spreadsheet is CSV in which no cell is a formula (default: tsv, or "
        "what OUT's name says)",
    )
    parser.add_argument(
        "--top",
        type=int,
        metavar="K",
        help="in jsonl, add each word's K likeliest tags with their probabilities",
    )
    parser.add_argument("-o", "--output", metavar="OUT", help="write to this file (default: standard output)")
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    """Run `zsp tag` with the parsed arguments."""
    if args.top is not None and (args.top < 1 or args.format not in (None, "jsonl")):
        raise ZspError("--top takes a number from 1 up, and needs --format jsonl")
    format = format_for(args.output, _FORMATS, "jsonl" if args.top else args.format)
    files = input_files(args)
    output = claim_output(args, [*files, args.model])
    tagged = _tag(args, start_reading(args))
    if not is_standard_output(output):
        tagged = track(tagged, "tagging")
    with_ids, shorten = reads_a_table(args), name_shortener(files)
    with output.open() as stream:
        if format == "spreadsheet":
            stream.write(table_header(("id", "word", "tag"), "csv"))
        for sentence, result in tagged:
            if format == "jsonl":
                text = _as_json(replace(sentence, source=shorten(sentence.source)), result)
            elif format == "spreadsheet":
                pairs = zip(sentence.words, result.tags, strict=True)
                text = table_text(((sentence.id, *pair) for pair in pairs), "csv") + "\n"
            else:
                heading = [[f"# id = {sentence.id}"]] if with_ids else []
                text = table_text([*heading, *zip(sentence.words, result.tags, strict=True)], "tsv") + "\n"
            write_safely(stream, text)


def _tag(args: argparse.Namespace, sentences: Iterator[Sentence]) -> Iterator[tuple[Sentence, _Tagged]]:
    use_compilation_cache()
    from zsp_jax.tagging.tagger import Tagger

    tagger = Tagger.load(args.model, dtype=args.dtype)

    def tag_all(ahead: Iterator[Sentence]) -> Iterator[_Tagged]:
        words = (sentence.words for sentence in ahead)
        if not args.top:
            return map(_Tagged, tagger.tag_all(words))
        return (_Tagged([pairs[0][0] for pairs in top], top) for top in tagger.top_tags(words, args.top))

    return with_results(sentences, tag_all)


def _as_json(sentence: Sentence, result: _Tagged) -> str:
    record: dict[str, object] = {"id": sentence.id, "words": sentence.words, "tags": result.tags}
    if result.top is not None:
        record["top"] = [[(tag, float(f"{share:.6g}")) for tag, share in pairs] for pairs in result.top]
    if sentence.offsets:
        record["offsets"] = sentence.offsets
    if sentence.source:
        record["source"] = sentence.source
    return json.dumps(record, ensure_ascii=False) + "\n"
