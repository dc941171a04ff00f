"""`zsp prepare`: turn tagged sentences into a pretraining corpus."""

import argparse
import os
import sys
from typing import Any

from zsp_jax.cli.options.tagged import add_tagged_options, layout_from
from zsp_jax.files.finding import readable_name
from zsp_jax.files.terminal import write_safely
from zsp_jax.training.limits import MAX_WORD_CHARACTERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    files: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "FILE"}
    parser.add_argument("--train", required=True, **files)
    parser.add_argument("--dev", required=True, **files)
    parser.add_argument("-o", "--output", required=True, metavar="DATA", help="a folder or a bucket path")
    tokens = parser.add_mutually_exclusive_group(required=True)
    tokens.add_argument("--tokenizer", metavar="NAME|DIR", help="use this model's tokenizer")
    tokens.add_argument("--vocab-size", type=int, metavar="N", help="train a WordPiece tokenizer")
    parser.add_argument("--workers", type=int, default=min(os.cpu_count() or 1, 4), metavar="N")

    group = parser.add_argument_group("sanitation")
    group.add_argument("--exclude", default=[], help="evaluation sets to keep out", **files)
    group.add_argument("--exclude-word-column", type=int, metavar="N", help="(default: --word-column)")
    group.add_argument("--exclude-encoding", metavar="ENCODING", help="(default: --encoding)")
    group.add_argument("--partial-overlap", action="store_true", help="also drop parts of excluded sentences")
    group.add_argument("--min-tokens", type=int, default=3, metavar="N", help="(default: %(default)s)")
    group.add_argument("--max-tokens", type=int, default=100, metavar="N", help="(default: %(default)s)")
    tags = group.add_mutually_exclusive_group()
    tags.add_argument(
        "--tag-coverage",
        type=float,
        default=0.95,
        metavar="SHARE",
        help="keep the tags that cover this share of the words; the rest become UNK (default: %(default)s)",
    )
    tags.add_argument("--tag-count", type=int, metavar="N", help="keep the N most frequent tags")
    add_tagged_options(parser, default_tag="the last; in CoNLL-U, XPOS or else UPOS")


def run(args: argparse.Namespace) -> None:
    from zsp_jax.pretraining.corpus.preparation import PrepareOptions, prepare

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
    )
    info, counts, examples, excluded = prepare(args.train, args.dev, args.output, options, args.exclude)
    print("The first words and their tags:")
    for word, tag in examples:
        write_safely(sys.stdout, f"  {word:<20} {tag}\n")
    for path, (count, first) in excluded.items():
        beginning = " ".join(first[:8])[:200]
        write_safely(
            sys.stdout,
            f"Excluding the {count:,} sentences of {readable_name(path)}, which begin: {beginning}\n",
        )
    train_share = counts["train_known"] / counts["train_words"]
    dev_share = counts["dev_known"] / counts["dev_words"]
    rows = {
        "training sentences read": counts["read"],
        "dropped: also in the dev or excluded files": counts["overlap"],
        "dropped: duplicates": counts["duplicates"],
        f"dropped: under {args.min_tokens} tokens": counts["too_short"],
        f"dropped: over {args.max_tokens} tokens": counts["too_long"],
        f"kept, with {info.tokens['train']:,} tokens": info.sentences["train"],
        "dev sentences, all kept": counts["dev"],
        "tokens in the vocabulary": info.vocab_size,
        f"tags of {counts['distinct_tags']:,}, covering {train_share:.1%} of the training words and "
        f"{dev_share:.1%} of dev; the rest are UNK": len(info.tags) - 1,
    }
    if counts["long_words"]:
        rows[f"words of over {MAX_WORD_CHARACTERS:,} characters, cut and not learnt from"] = counts[
            "long_words"
        ]
    for name, count in rows.items():
        print(f"{count:>12,}  {name}")
