"""The options that say how to read gold trees, shared by the commands that read them."""

import argparse
from collections.abc import Sequence
from typing import Any

from zsp_jax.treebanks.brackets import LEAF_FORMS
from zsp_jax.treebanks.gold import PUNCTUATION_MODES, Gold, read_gold
from zsp_jax.treebanks.layouts import SPLITS


def add_treebank_options(
    parser: argparse.ArgumentParser, *, for_scoring: bool = False, split: str = ""
) -> None:
    """Add the options for gold trees. In scoring, the command chooses the default punctuation.

    A command that chooses its own default split says how in `split`.
    """
    split = "test, or else dev" if for_scoring else split
    group = parser.add_argument_group("reading gold trees")
    default = "remove, but context for a labelled preset" if for_scoring else "remove"
    group.add_argument(
        "--punctuation",
        choices=PUNCTUATION_MODES,
        default=None if for_scoring else "remove",
        help="remove punctuation, keep it as words, or only let the model read it as context (default: "
        f"{default})",
    )
    group.add_argument(
        "--split",
        choices=SPLITS,
        default=None if split else "dev",
        help=f"which files of a folder to read (default: {split or 'dev'})",
    )
    group.add_argument("--max-words", type=int, metavar="N", help="leave out longer sentences")
    group.add_argument("--encoding", help="the files' encoding (default: UTF-8, or what a file declares)")
    group.add_argument(
        "--skip-malformed", action="store_true", help="skip and count broken trees instead of stopping"
    )
    add_dialect_options(group)


def add_dialect_options(group: argparse._ActionsContainer) -> None:
    """Add the options that say how a treebank writes its leaves and metadata."""
    group.add_argument(
        "--leaves",
        choices=LEAF_FORMS,
        help="how to read a bracket with several fields: as one word (join), a word and its annotation "
        "(first), words without tags (words), or words without tags or labels (unlabelled); "
        "word-lemma reads cats-cat as cats",
    )
    group.add_argument(
        "--drop-label",
        action="append",
        default=[],
        metavar="LABEL",
        help="drop nodes with this label as metadata; may be repeated",
    )
    group.add_argument(
        "--keep-label",
        action="append",
        default=[],
        metavar="LABEL",
        help="keep the words under this label, even if it usually marks metadata; may be repeated",
    )


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """Collect the flags that say how to read a treebank, as the fields of `ReadOptions`."""
    return {
        "encoding": args.encoding,
        "skip_malformed": args.skip_malformed,
        "leaves": args.leaves,
        "drop_labels": tuple(args.drop_label),
        "keep_labels": tuple(args.keep_label),
    }


def read_gold_from(args: argparse.Namespace, paths: Sequence[str]) -> Gold:
    """Read treebanks as the options say."""
    options = reading_options(args)
    return read_gold(paths, args.punctuation, split=args.split, max_words=args.max_words, **options)
