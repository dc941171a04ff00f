"""`zsp tag`: label text with a tagger."""

import argparse
import csv
import io
import json
import re

from zsp_jax.cli.options.outputs import add_overwrite_option, claim_output
from zsp_jax.cli.options.runtime import add_dtype_option, use_compilation_cache
from zsp_jax.cli.options.sentences import add_input_options, input_files, reads_a_table, start_reading
from zsp_jax.files.formats import format_for
from zsp_jax.files.terminal import write_safely
from zsp_jax.files.writing import is_standard_output
from zsp_jax.progress import track
from zsp_jax.streams import with_results
from zsp_jax.text.sentences import Sentence

_FORMATS = ("tsv", "jsonl", "spreadsheet")
_CELL_BREAK = re.compile(r"[\t\r\n]")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_SPREADSHEET_HEADER = "\ufeffid,word,tag\n"  # without the mark, Excel does not read UTF-8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument(
        "--model", required=True, metavar="DIR|NAME", help="from `zsp finetune` or `zsp export`"
    )
    add_dtype_option(parser)
    parser.add_argument(
        "--format",
        choices=_FORMATS,
        help="spreadsheet is CSV in which no cell is a formula (default: tsv, or what OUT's name says)",
    )
    parser.add_argument("-o", "--output", metavar="OUT", help="(default: standard output)")
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    format = format_for(args.output, _FORMATS, args.format)
    output = claim_output(args, [*input_files(args), args.model])
    sentences = start_reading(args)
    use_compilation_cache()
    from zsp_jax.tagging.tagger import Tagger

    tagger = Tagger.load(args.model, dtype=args.dtype)
    tagged = with_results(sentences, lambda ahead: tagger.tag_all(sentence.words for sentence in ahead))
    if not is_standard_output(args.output):
        tagged = track(tagged, "tagging")
    with_ids = reads_a_table(args)
    with output.open() as stream:
        if format == "spreadsheet":
            stream.write(_SPREADSHEET_HEADER)
        for sentence, tags in tagged:
            if format == "jsonl":
                text = _as_json(sentence, tags)
            elif format == "spreadsheet":
                text = _as_spreadsheet(sentence, tags)
            else:
                text = _as_tsv(sentence, tags, with_ids)
            write_safely(stream, text)


def _as_json(sentence: Sentence, tags: list[str]) -> str:
    record: dict[str, object] = {"id": sentence.id, "words": sentence.words, "tags": tags}
    if sentence.offsets:
        record["offsets"] = sentence.offsets
    if sentence.source:
        record["source"] = sentence.source
    return json.dumps(record, ensure_ascii=False) + "\n"


def _as_tsv(sentence: Sentence, tags: list[str], with_id: bool) -> str:
    lines = [f"# id = {_CELL_BREAK.sub(' ', str(sentence.id))}\n"] if with_id else []
    for word, tag in zip(sentence.words, tags, strict=True):
        lines.append(f"{_CELL_BREAK.sub(' ', word)}\t{tag}\n")
    return "".join(lines) + "\n"


def _as_spreadsheet(sentence: Sentence, tags: list[str]) -> str:
    """An apostrophe before a cell tells a spreadsheet that it is text."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for word, tag in zip(sentence.words, tags, strict=True):
        cells = (str(sentence.id), word, tag)
        writer.writerow(f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells)
    return text.getvalue() + "\n"
