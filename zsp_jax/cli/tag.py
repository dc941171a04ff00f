"""`zsp tag`: label text with a tagger."""

import argparse
import json
from itertools import chain, islice, tee

from zsp_jax.cli.options.runtime import add_dtype_option, use_compilation_cache
from zsp_jax.cli.options.sentences import add_input_options, input_files, read_sentences_from
from zsp_jax.errors import ZspError
from zsp_jax.files.outputs import check_outputs
from zsp_jax.files.writing import write_whole
from zsp_jax.progress import track


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument(
        "--model", required=True, metavar="DIR|NAME", help="from `zsp finetune` or `zsp export`"
    )
    add_dtype_option(parser)
    parser.add_argument("--format", choices=("tsv", "jsonl"), help="(default: tsv, or jsonl for OUT.jsonl)")
    parser.add_argument("-o", "--output", metavar="OUT", help="(default: standard output)")


def run(args: argparse.Namespace) -> None:
    to_file = args.output not in (None, "-")
    check_outputs([args.output], input_files(args))
    if to_file and args.output.endswith(".gz"):
        raise ZspError(f"-o takes the name of an uncompressed file, not {args.output}")
    sentences = read_sentences_from(args)
    first = list(islice(sentences, 1))  # a wrong file should not wait for the model to load
    use_compilation_cache()
    from zsp_jax.tagging.tagger import Tagger

    tagger = Tagger.load(args.model, dtype=args.dtype)
    as_json = args.format == "jsonl" if args.format else to_file and args.output.endswith(".jsonl")
    read, ahead = tee(chain(first, sentences))
    tagged = zip(read, tagger.tag_all(sentence.words for sentence in ahead), strict=True)
    with write_whole(args.output) as stream:
        for sentence, tags in track(tagged, "tagging") if to_file else tagged:
            if as_json:
                record: dict[str, object] = {"id": sentence.id, "words": sentence.words, "tags": tags}
                record |= {"offsets": sentence.offsets} if sentence.offsets else {}
                print(json.dumps(record, ensure_ascii=False), file=stream)
            else:
                words = (word.replace("\t", " ").replace("\n", " ") for word in sentence.words)
                print(*map("\t".join, zip(words, tags, strict=True)), "", sep="\n", file=stream)
