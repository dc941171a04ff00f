"""`zsp prepare`: turn text and tagged sentences into a pretraining corpus."""

import argparse
import os
import sys
from typing import TYPE_CHECKING, Any

from zsp_jax.cli.options.outputs import add_overwrite_option
from zsp_jax.cli.options.tagged import add_tagged_options, layout_from
from zsp_jax.files.finding import readable_name
from zsp_jax.files.terminal import write_safely
from zsp_jax.text.kinds import KINDS
from zsp_jax.text.splitter import CELL_KINDS
from zsp_jax.training.limits import MAX_WORD_CHARACTERS

if TYPE_CHECKING:
    from zsp_jax.pretraining.corpus.storage import CorpusInfo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp prepare`."""
    files: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "FILE"}
    parser.add_argument("--train", help="files of sentences with a tag for each word", **files)
    parser.add_argument("--untagged", help="text without tags: files, folders or tfds:NAME[@SPLIT]", **files)
    parser.add_argument(
        "--dev",
        help="development data: tagged, or text if there is no --train (default: set some aside)",
        **files,
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="DATA",
        help="where to write the corpus: a folder or a bucket path",
    )
    add_overwrite_option(parser)
    parser.add_argument(
        "--documents",
        action="store_true",
        help="keep the sentences of a document together (default: shuffle single sentences)",
    )
    tokens = parser.add_mutually_exclusive_group(required=True)
    tokens.add_argument("--tokenizer", metavar="NAME|DIR", help="use this model's tokenizer")
    tokens.add_argument(
        "--vocab-size", type=int, metavar="N", help="or train a WordPiece tokenizer with this many tokens"
    )
    parser.add_argument(
        "--workers",
        type=int,
        default=min(os.cpu_count() or 1, 4),
        metavar="N",
        help="how many processes to use (default: one a core, up to 4)",
    )

    group = parser.add_argument_group("cleaning the corpus")
    group.add_argument(
        "--exclude", default=[], help="test sets to keep out: tagged files or treebanks", **files
    )
    group.add_argument(
        "--exclude-text", default=[], help="test sets to keep out that are text of any kind", **files
    )
    group.add_argument(
        "--exclude-word-column",
        type=int,
        metavar="N",
        help="the test sets' column of words (default: --word-column)",
    )
    group.add_argument(
        "--exclude-encoding", metavar="ENCODING", help="the test sets' encoding (default: --encoding)"
    )
    group.add_argument(
        "--partial-overlap",
        action="store_true",
        help="also drop a sentence whose words occur in an excluded one, in order but with gaps",
    )
    group.add_argument(
        "--min-tokens", type=int, default=3, metavar="N", help="drop shorter sentences (default: %(default)s)"
    )
    group.add_argument(
        "--max-tokens", type=int, metavar="N", help="cut what is longer (default: 100; 1024 with --documents)"
    )
    group.add_argument(
        "--drop-longest",
        type=float,
        default=0.0,
        metavar="SHARE",
        help="drop this share of the sentences, the longest; the tagBERT paper drops 0.05 (default: none)",
    )
    tags = group.add_mutually_exclusive_group()
    tags.add_argument(
        "--tag-coverage",
        type=float,
        metavar="SHARE",
        help="keep the tags that cover this share of the words, and make the rest UNK; the tagBERT paper "
        "has 0.95 (default: all but a long tail of rare tags)",
    )
    tags.add_argument("--tag-count", type=int, metavar="N", help="keep the N most frequent tags")
    add_tagged_options(parser, default_tag="the last; in CoNLL-U, XPOS or else UPOS")

    group = parser.add_argument_group("reading untagged text, as in `zsp parse`")
    group.add_argument(
        "--input",
        choices=KINDS,
        metavar="KIND",
        help="the kind of text (default: what the file's name or content says)",
    )
    group.add_argument(
        "--column",
        "--text-column",
        metavar="NAME",
        help="the text's column, field or feature (default: text)",
    )
    group.add_argument(
        "--cells", choices=CELL_KINDS, default="text", help="what that column holds (default: running text)"
    )
    group.add_argument(
        "--language", metavar="CODE", help="the text's language, such as en, fr or ja (default: identified)"
    )


def run(args: argparse.Namespace) -> None:
    """Run `zsp prepare` with the parsed arguments."""
    from zsp_jax.pretraining.corpus.options import PrepareOptions
    from zsp_jax.pretraining.corpus.preparation import prepare

    options = PrepareOptions(
        tokenizer=args.tokenizer,
        vocab_size=args.vocab_size,
        tag_coverage=args.tag_coverage,
        tag_count=args.tag_count,
        min_tokens=args.min_tokens,
        max_tokens=args.max_tokens,
        partial_overlap=args.partial_overlap,
        layout=layout_from(args),
        exclude_word_column=args.exclude_word_column,
        exclude_encoding=args.exclude_encoding,
        workers=args.workers,
        kind=args.input,
        column=args.column,
        cells=args.cells,
        language=args.language,
        documents=args.documents,
        drop_longest=args.drop_longest,
    )
    info, counts, examples, excluded = prepare(
        args.train or [],
        args.dev or [],
        args.output,
        options,
        exclude=args.exclude,
        untagged=args.untagged or [],
        exclude_text=args.exclude_text,
        overwrite=args.overwrite,
    )
    if not examples:
        print(f"{readable_name(args.output)} already holds this corpus", file=sys.stderr)
    elif counts["resumed_shards"]:
        print(
            f"resumed: {counts['resumed_shards']:,} of {counts['shards']:,} shards were done", file=sys.stderr
        )
    if examples:
        print("The first words and their tags:" if args.train else "The first words:")
    for word, tag in examples:
        write_safely(sys.stdout, f"  {word:<20} {tag}".rstrip() + "\n")
    for path, (count, first) in excluded.items():
        beginning = " ".join(first[:8])[:200]
        write_safely(
            sys.stdout,
            f"Excluding the {count:,} sentences of {readable_name(path)}, which begin: {beginning}\n",
        )
    for name, count in _report(args, info, counts).items():
        print(f"{count:>12,}  {name}")


def _report(args: argparse.Namespace, info: "CorpusInfo", counts: dict[str, int]) -> dict[str, int]:
    rows = {"training sentences read": counts["read"]}
    if args.untagged:
        rows["of them untagged"] = counts["untagged"]
    if args.documents:
        rows["documents that they are in"] = counts["documents"]
    rows["dropped: also in the dev or excluded files"] = counts["overlap"]
    rows["dropped: in duplicate documents" if args.documents else "dropped: duplicates"] = counts[
        "duplicates"
    ]
    if counts["too_short"]:
        rows[f"dropped: under {args.min_tokens} tokens"] = counts["too_short"]
    if args.drop_longest:
        rows[f"dropped: the longest, with over {counts['longest_kept']} tokens"] = counts["too_long"]
    items = "documents" if args.documents else "sentences"
    rows[f"{items} of over {info.max_tokens:,} tokens, cut into pieces"] = counts["divided"]
    rows[f"{items} and pieces kept, with {info.tokens['train']:,} tokens"] = info.sentences["train"]
    rows["dev sentences, all kept" if args.dev else "set aside as dev sentences"] = counts["dev"]
    rows["tokens in the vocabulary"] = info.vocab_size
    if args.train:
        train_share = counts["train_known"] / counts["train_words"]
        dev_share = counts["dev_known"] / max(counts["dev_words"], 1)
        coverage = f"covering {train_share:.1%} of the training words and {dev_share:.1%} of dev"
        rows[f"tags of {counts['distinct_tags']:,}, {coverage}; the rest are UNK"] = len(info.tags) - 1
    if merged_words := counts["merged_words"]:
        rows["words that teach no tag, as they share a token with the word before"] = merged_words
    if long_words := counts["long_words"]:
        rows[f"words of over {MAX_WORD_CHARACTERS:,} characters, cut and not learnt from"] = long_words
    return rows
