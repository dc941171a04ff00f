"""Do our own parser's supertags help? Pretrain `small` on English with them, without, and with gold ones.

    zsp parse books.txt --preset multi-probe-fast --language en -o books.jsonl
    python eval/joined_experiment.py --parsed books.jsonl --masc en_masc --gum en_gum --pmb pmb/en \
        --blimp blimp/data -o joined

MASC's folder holds dev.trees and test.trees, a tree a line. Stop it at any time: the same command resumes.
With --arms or --tests it does only that part, so that processes can share the work once the corpora exist.
"""

import argparse
import json
import math
import sys
from pathlib import Path

from supertag_experiment import (
    PARSING_METHODS,
    UNTRAINED,
    add_training_options,
    pretrain_and_export,
    run,
    tree_score,
)
from tagging_table import cell, markdown, score, split_files

from zsp_jax import PretrainConfig, read_trees
from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache
from zsp_jax.errors import ZspError
from zsp_jax.files.writing import write_whole
from zsp_jax.tagging.splits import TaggingTask

ARMS = {
    "parser": "Words and our parser's supertags",
    "gold": "Words, with a gold treebank mixed in",
    "words": "Words only",
    "none": "No pretraining",
}
TASKS: dict[TaggingTask, str] = {"pos": "GUM POS accuracy", "supertag": "PMB CCG accuracy"}
TREE_TITLES = {method: f"Trees F1, {method}" for method in PARSING_METHODS}
TITLES: dict[str, str] = dict([*TASKS.items(), *TREE_TITLES.items(), ("pairs", "BLiMP accuracy")])
TESTS = tuple(TITLES)
GOLD_SHARE = 0.1
FINETUNING_EPOCHS = 3
PMB_CATEGORY_COLUMN = 5
TREE_OPTIONS = ("--max-words", 40)
HELD_OUT_EVERY = 5  # of MASC's dev trees, to select heads on; the others are the gold treebank


def divide_masc(masc: Path, data: Path) -> None:
    trees = (masc / "dev.trees").read_text("utf-8").splitlines(keepends=True)
    with write_whole(data / "gold.trees") as gold, write_whole(data / "heads.trees") as held_out:
        for number, tree in enumerate(trees):
            (gold if number % HELD_OUT_EVERY else held_out).write(tree)


def write_parts_of_speech(gum: Path, folder: Path) -> None:
    for split, path in zip(("train", "dev", "test"), split_files(gum), strict=True):
        with write_whole(folder / f"{split}.tsv") as stream:
            for tree in read_trees(path):
                print(*map("{}\t{}".format, tree.words, tree.tags), "", sep="\n", file=stream)


def prepare_corpora(args: argparse.Namespace, data: Path) -> None:
    """The text with the parser's tags, the same text without them, and the gold treebank."""
    divide_masc(args.masc, data)
    write_parts_of_speech(args.gum, data / "pos")
    run("extract", args.parsed, "--punctuation", "-o", data / "parsed.conll")
    run("extract", data / "gold.trees", "--punctuation", "-o", data / "gold.tsv")
    run("extract", data / "heads.trees", args.masc / "test.trees", "-o", data / "trees.tsv")
    held_out = [data / "trees.tsv", *split_files(data / "pos")[1:], *split_files(args.pmb)[1:]]
    tokenizer = ["--tokenizer", data / "parsed" / "tokenizer"]
    rest = ["--untagged", args.rest, "--language", "en"] if args.rest else []
    corpora: dict[str, list[object]] = {
        "parsed": ["--train", data / "parsed.conll", *rest, "--vocab-size", 8000, "--tag-count", 1000],
        "text": ["--untagged", data / "parsed.conll", *rest, *tokenizer],
        "gold": ["--train", data / "gold.tsv", "--tag-count", 1000, *tokenizer],
    }
    for name, options in corpora.items():
        print(run("prepare", *options, "--exclude", *held_out, "-o", data / name), file=sys.stderr)


def pretrain_arm(args: argparse.Namespace, arm: str) -> None:
    """Every trained arm takes the config's steps, or those of --epochs over the parsed corpus."""
    data, config = args.output / "data", PretrainConfig.load(args.config)
    sentences = json.loads((data / "parsed" / "corpus.json").read_bytes())["sentences"]["train"]
    steps = config.steps or math.ceil(args.epochs * math.ceil(sentences / config.batch_size))
    options: dict[str, list[object]] = {
        "parser": ["--data", data / "parsed"],
        "gold": ["--data", data / "text", data / "gold", "--weights", 1 - GOLD_SHARE, GOLD_SHARE],
        "words": ["--data", data / "parsed", "--tag-weight", 0],
        "none": ["--data", data / "parsed", *UNTRAINED],
    }
    settings = ["--config", args.config, "--dtype", args.dtype, "--steps", steps]
    pretrain_and_export(args.output / arm, *settings, *options[arm])


def tagging_score(args: argparse.Namespace, arm: str, task: TaggingTask) -> str:
    from zsp_jax.tagging.finetuning import FinetuneConfig

    folder, seeds = args.output / arm, tuple(range(args.seeds))
    corpus, column = (
        (args.output / "data" / "pos", None) if task == "pos" else (args.pmb, PMB_CATEGORY_COLUMN)
    )
    config = FinetuneConfig(
        task, FINETUNING_EPOCHS, learning_rate=1e-3, decay=True, seeds=seeds, dtype=args.dtype
    )
    return cell(score(str(folder / "model"), corpus, column, config, folder / task))


def pair_score(args: argparse.Namespace, arm: str) -> str:
    """The arm's accuracy on minimal pairs, with its 95% interval. pairs.json has each phenomenon's."""
    result = args.output / arm / "pairs.json"
    if not result.exists():
        run("pairs", args.blimp, "--model", args.output / arm / "model", "--dtype", args.dtype, "-o", result)
    report = json.loads(result.read_bytes())
    low, high = report["interval"]
    return f"{report['accuracy']:.1f} ({low:.1f} to {high:.1f})"


def row(args: argparse.Namespace, arm: str) -> list[str]:
    pretrain_arm(args, arm)
    heads, test = args.output / "data" / "heads.trees", args.masc / "test.trees"
    cells = [ARMS[arm]]
    for name in args.tests:
        if name in TASKS:
            cells.append(tagging_score(args, arm, name))
        elif name == "pairs":
            cells.append(pair_score(args, arm))
        else:
            cells.append(tree_score(args.output / arm, name, heads, test, *TREE_OPTIONS))
    return cells


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parsed", type=Path, required=True, metavar="TREES", help="from `zsp parse`")
    parser.add_argument(
        "--rest", type=Path, metavar="TEXT", help="more text, which stays untagged in every arm"
    )
    for option in ("--masc", "--gum", "--pmb"):
        parser.add_argument(option, type=Path, required=True, metavar="DIR")
    parser.add_argument("--blimp", type=Path, metavar="FILE|DIR", help="minimal pairs, for the test `pairs`")
    parser.add_argument("--arms", nargs="*", choices=ARMS, default=list(ARMS), help="empty: only prepare")
    parser.add_argument("--tests", nargs="*", choices=TESTS, default=TESTS, help="empty: only pretrain")
    parser.add_argument("--epochs", type=float, default=2, help="of pretraining (default: 2)")
    add_training_options(parser)
    args = parser.parse_args(argv)
    if "pairs" in args.tests and not args.blimp:
        parser.error("the test `pairs` needs --blimp")
    keep_freed_memory()
    use_compilation_cache()
    try:
        if not (args.output / "data" / "gold" / "corpus.json").exists():
            prepare_corpora(args, args.output / "data")
        rows = [row(args, arm) for arm in args.arms]
    except (ZspError, OSError) as error:
        sys.exit(str(error))
    print(markdown(["Pretraining", *(TITLES[name] for name in args.tests)], rows))
    if len(args.arms) == len(ARMS) and len(args.tests) == len(TESTS):
        for baseline in ("right", "left", "random"):
            printed = run(
                "evaluate", args.masc / "test.trees", *TREE_OPTIONS, "--baseline", baseline, "--json"
            )
            report = json.loads(printed)
            print(f"{baseline} trees: {report['sentence_f1']:.1f} F1 on {report['sentences']} sentences")


if __name__ == "__main__":
    main()
