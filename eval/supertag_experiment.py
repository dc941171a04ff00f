"""Does the supertag loss help? Pretrain `small` with it, without it and not at all, then compare.

    python eval/supertag_experiment.py --aethel corpora/aethel --lassy-ud corpora/ud_lassysmall \
        --conll corpora/conll2002 -o experiment

Prints the table and draws experiment/curves.png. Stop it at any time: the same command resumes.
With --arms or --tests it does only that part, so that processes can share the work once the corpus exists.
"""

import argparse
import io
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from tagging_table import cell, markdown, score, split_files

from zsp_jax.cli.main import main as zsp
from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache
from zsp_jax.errors import ZspError
from zsp_jax.files.writing import write_whole
from zsp_jax.tagging.splits import TaggingTask

# One step at a vanishing rate leaves the weights as drawn.
UNTRAINED = ["--tag-weight", 0, "--steps", 1, "--learning-rate", 1e-30, "--set", "warmup_steps=0"]
# folder: (title, options for `zsp pretrain`)
ARMS = {
    "tags": ("Words and supertags", []),
    "words": ("Words only", ["--tag-weight", 0]),
    "none": ("No pretraining", UNTRAINED),
}
# task: (title, corpus option, epochs). Every arm gets the same, untuned, settings.
TASKS: dict[TaggingTask, tuple[str, str, float]] = {
    "pos": ("UD POS accuracy", "lassy_ud", 3),
    "ner": ("CoNLL NER F1", "conll", 1.5),
}
PARSING_METHODS = ("paper", "vote")
TESTS = (*TASKS, *PARSING_METHODS)


def run(*arguments: object) -> str:
    with redirect_stdout(io.StringIO()) as printed:
        if status := zsp([str(argument) for argument in arguments]):
            sys.exit(status)
    return printed.getvalue()


def pretrain_arms(args: argparse.Namespace) -> None:
    corpus = args.output / "corpus"
    if not corpus.exists():
        train, dev, test = split_files(args.aethel)
        held_out = [test, *split_files(args.lassy_ud)[1:], *split_files(args.conll)[1:]]
        options = ["--exclude", *held_out, "--partial-overlap", "--vocab-size", 8000, "--tag-count", 1000]
        print(run("prepare", "--train", train, "--dev", dev, *options, "-o", corpus), file=sys.stderr)
    for arm in args.arms:
        settings = ["--config", args.config, "--dtype", args.dtype, *ARMS[arm][1]]
        pretrain_and_export(args.output / arm, "--data", corpus, *settings)


def pretrain_and_export(folder: Path, *options: object) -> None:
    if not (folder / "model" / "pretraining.json").exists():
        run("pretrain", *options, "-o", folder / "run", "--export", folder / "model")


def tagging_score(args: argparse.Namespace, arm: str, task: TaggingTask) -> str:
    from zsp_jax.tagging.finetuning import FinetuneConfig

    folder, (_, corpus, epochs), seeds = args.output / arm, TASKS[task], tuple(range(args.seeds))
    config = FinetuneConfig(task, epochs, learning_rate=1e-3, decay=True, seeds=seeds, dtype=args.dtype)
    return cell(score(str(folder / "model"), vars(args)[corpus], None, config, folder / task))


def parsing_score(args: argparse.Namespace, arm: str, method: str) -> str:
    _, dev, test = split_files(args.lassy_ud)
    return tree_score(args.output / arm, method, dev, test)


def tree_score(folder: Path, method: str, dev: Path, test: Path, *options: object) -> str:
    """Heads of the folder's model are selected on the dev trees, and the test trees are scored."""
    preset, result = folder / f"{method}.json", folder / f"{method}-test.json"
    if not result.exists():
        run("select", dev, *options, "--model", folder / "model", "--method", method, "-o", preset)
        with write_whole(result) as stream:
            stream.write(run("evaluate", test, *options, "--preset", preset, "--json"))
    return f"{json.loads(result.read_bytes())['sentence_f1']:.1f}"


def row(args: argparse.Namespace, arm: str) -> list[str]:
    scores = [(tagging_score if test in TASKS else parsing_score)(args, arm, test) for test in args.tests]
    return [ARMS[arm][0], *scores]


def draw_curves(output: Path) -> None:
    from matplotlib.figure import Figure

    def curve(run: Path, metric: str) -> tuple[list[Any], ...]:
        records = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
        return tuple([record[key] for record in records if metric in record] for key in ("step", metric))

    figure = Figure(figsize=(9, 6), layout="constrained")
    panels = {
        "Pretraining: dev masked-word loss": ("run", "dev_word_loss"),
        "Pretraining: dev supertag accuracy": ("run", "dev_tag_accuracy"),
        "Fine-tuning: dev UD POS accuracy": ("pos/runs/*", "dev_accuracy"),
        "Fine-tuning: dev CoNLL NER F1": ("ner/runs/*", "dev_f1"),
    }
    for axes, (title, (runs, metric)) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
        for colour, (arm, (name, _)) in enumerate(ARMS.items()):
            curves = [curve(run, metric) for run in sorted((output / arm).glob(runs))]
            for number, (steps, values) in enumerate(curves):
                if len(steps) > 1:
                    axes.plot(steps, values, "o-", color=f"C{colour}", lw=1, ms=3, label="_" * number + name)
        axes.set(title=title, xlabel="step")
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
    figure.savefig(output / "curves.png", dpi=100)


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", default="small")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("-o", "--output", type=Path, required=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for option in ("--aethel", "--lassy-ud", "--conll"):
        parser.add_argument(option, type=Path, required=True, metavar="DIR")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=TESTS)
    add_training_options(parser)
    args = parser.parse_args(argv)
    keep_freed_memory()
    use_compilation_cache()
    try:
        pretrain_arms(args)
        rows = [row(args, arm) for arm in args.arms]
    except (ZspError, OSError) as error:
        sys.exit(str(error))
    titles = [TASKS[test][0] if test in TASKS else f"Trees F1, {test}" for test in args.tests]
    print(markdown(["Pretraining", *titles], rows))
    if len(args.arms) < len(ARMS) or len(args.tests) < len(TESTS):
        return
    draw_curves(args.output)
    for baseline in ("right", "left", "random"):
        report = json.loads(run("evaluate", split_files(args.lassy_ud)[2], "--baseline", baseline, "--json"))
        print(f"{baseline} trees: {report['sentence_f1']:.1f} F1 on {report['sentences']} sentences")


if __name__ == "__main__":
    main()
