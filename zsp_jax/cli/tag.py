"""`zsp tag`: label text with a tagger."""

import argparse
import json
import sys
from contextlib import nullcontext
from itertools import chain, islice, tee
from pathlib import Path

from zsp_jax.cli.input_options import add_input_options, input_files, read_sentences_from
from zsp_jax.cli.runtime import use_compilation_cache
from zsp_jax.data.files import write_whole
from zsp_jax.errors import ZspError
from zsp_jax.progress import track


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument(
        "--model", required=True, metavar="DIR|NAME", help="from `zsp finetune` or `zsp export`"
    )
    parser.add_argument("--format", choices=("tsv", "jsonl"), help="(default: tsv, or jsonl for OUT.jsonl)")
    parser.add_argument("-o", "--output", metavar="OUT", help="(default: standard output)")


def run(args: argparse.Namespace) -> None:
    to_file = args.output not in (None, "-")
    if to_file:
        _check_output(Path(args.output), input_files(args))
    sentences = read_sentences_from(args)
    first = list(islice(sentences, 1))  # a wrong file should not wait for the model to load
    use_compilation_cache()
    from zsp_jax.training.tagger import Tagger

    tagger = Tagger.load(args.model)
    as_json = args.format == "jsonl" if args.format else to_file and args.output.endswith(".jsonl")
    read, ahead = tee(chain(first, sentences))
    tagged = zip(read, tagger.tag_all(sentence.words for sentence in ahead), strict=True)
    with write_whole(args.output) if to_file else nullcontext(sys.stdout) as stream:
        for sentence, tags in track(tagged, "tagging") if to_file else tagged:
            if as_json:
                record: dict[str, object] = {"id": sentence.id, "words": sentence.words, "tags": tags}
                record |= {"offsets": sentence.offsets} if sentence.offsets else {}
                print(json.dumps(record, ensure_ascii=False), file=stream)
            else:
                words = (word.replace("\t", " ").replace("\n", " ") for word in sentence.words)
                print(*map("\t".join, zip(words, tags, strict=True)), "", sep="\n", file=stream)


def _check_output(output: Path, inputs: list[str]) -> None:
    if output.is_dir() or output.suffix == ".gz":
        raise ZspError(f"-o takes the name of an uncompressed file, not {output}")
    if output.is_file() and any(Path(file).is_file() and output.samefile(file) for file in inputs):
        raise ZspError(f"{output} is also an input; write to another file")
