"""The options that say how to read gold trees, shared by the commands that read them."""

import argparse
from collections.abc import Sequence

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
        help=f"remove it, keep it as words, or let the model see it as context (default: {default})",
    )
    group.add_argument(
        "--split",
        choices=SPLITS,
        default=None if split else "dev",
        help=f"which files of a folder to read (default: {split or 'dev'})",
    )
    group.add_argument("--max-words", type=int, metavar="N", help="leave out longer sentences")
    group.add_argument("--encoding", help="default: UTF-8, or what the file declares")
    group.add_argument("--skip-malformed", action="store_true", help="count broken trees instead of stopping")
    add_dialect_options(group)


def add_dialect_options(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--leaves",
        choices=LEAF_FORMS,
        help="several fields in a bracket are one word (join), a word and its annotation (first), "
        "words without tags (words), or words without tags or labels (unlabelled); "
        "word-lemma reads cats-cat as cats",
    )
    group.add_argument(
        "--drop-label",
        action="append",
        default=[],
        metavar="LABEL",
        help="nodes with this label are metadata",
    )
    group.add_argument(
        "--keep-label",
        action="append",
        default=[],
        metavar="LABEL",
        help="nodes with this label hold real words",
    )


def read_gold_from(args: argparse.Namespace, paths: Sequence[str]) -> Gold:
    return read_gold(
        paths,
        args.punctuation,
        split=args.split,
        max_words=args.max_words,
        encoding=args.encoding,
        skip_malformed=args.skip_malformed,
        leaves=args.leaves,
        drop_labels=tuple(args.drop_label),
        keep_labels=tuple(args.keep_label),
    )
