"""Fill the tagging columns of the tagBERT paper's Table 1 for any models, beside the published values.

    python eval/tagging_table.py --model GroNLP/bert-base-dutch-cased my-export \
        --lassy-ud corpora/ud_lassysmall --conll corpora/conll2002 -o table1

Each corpus is a folder with files whose names contain train, dev (or testa) and test (or testb). A column
whose corpus is not given stays empty. Stop it at any time: the same command resumes.
"""

import argparse
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache
from zsp_jax.errors import InputError, ZspError
from zsp_jax.tagging.splits import TaggingTask, read_splits
from zsp_jax.treebanks.tagged import Layout

if TYPE_CHECKING:
    from zsp_jax.tagging.finetuning import FinetuneConfig

Column = tuple[str, TaggingTask, int | None]  # corpus option, task, tag column

COLUMNS: dict[str, Column] = {
    "SoNaR-1 POS coarse": ("sonar_pos", "pos", 2),
    "SoNaR-1 POS fine": ("sonar_pos", "pos-fine", 3),
    "SoNaR-1 NER": ("sonar_ner", "ner", None),
    "Lassy UD POS": ("lassy_ud", "pos", None),
    "CoNLL NER": ("conll", "ner", None),
}
# Æthel's tag columns stand in for SoNaR-1's, but are another test set and so get columns of their own.
STAND_INS: dict[str, Column] = {
    "Æthel POS coarse": ("aethel", "pos", 2),
    "Æthel POS fine": ("aethel", "pos-fine", 3),
}
PUBLISHED = {
    "BERTje": (98.8, 97.5, 87.4, 96.4, 90.6),
    "RobBERT": (98.5, 97.2, 84.8, 96.2, 85.9),
    "tagBERT": (98.8, 97.4, 87.0, 96.7, 89.9),
}


def split_files(folder: Path) -> list[Path]:
    """The train, dev and test files."""
    files = []
    for names in ("train", "dev|testa", "test|testb"):
        found = [path for path in folder.iterdir() if re.search(rf"(^|[\W_])({names})\b", path.name)]
        found = [path for path in found if path.suffix == ".conllu"] or found  # UD also ships plain text
        found = [path for path in found if ".jsonl" not in path.suffixes]  # and Æthel its proof nets
        if len(found) != 1:
            raise InputError(folder, None, f"expected one file named for {names}, found {len(found)}")
        files += found
    return files


def score(
    model: str, corpus: Path, column: int | None, config: "FinetuneConfig", output: Path
) -> dict[str, Any]:
    """Fine-tune for one cell and return the results. A finished cell is only checked and scored again."""
    from zsp_jax.tagging.finetuning import finetune

    print(f"{model}: {config.task} on {corpus}", file=sys.stderr)
    train, dev, test = split_files(corpus)
    return finetune(
        model, read_splits(config.task, train, dev, test, Layout(tag_column=column)), config, output
    )


def cell(results: dict[str, Any]) -> str:
    spread = results["test_spread"]
    return f"{results['test_score']:.1f}" + ("" if spread is None else f" ± {spread:.1f}")


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def fill_table(args: argparse.Namespace) -> str:
    from zsp_jax.tagging.finetuning import FinetuneConfig

    names = ("epochs", "learning_rate", "decay", "freeze", "dtype", "max_tokens", "truncate")
    config = FinetuneConfig(
        "pos", seeds=tuple(range(args.seeds)), **{name: vars(args)[name] for name in names}
    )
    columns = COLUMNS | (STAND_INS if args.aethel else {})
    blanks = [""] * (len(columns) - len(COLUMNS))
    rows = [[f"{name} (published)", *map(str, values), *blanks] for name, values in PUBLISHED.items()]
    for model in args.model:
        row = [model]
        for option, task, column in columns.values():
            corpus = vars(args)[option]
            output = args.output / re.sub(r"[^\w.-]+", "--", model).strip("-.") / f"{option}-{task}"
            row.append(
                cell(score(model, corpus, column, replace(config, task=task), output)) if corpus else ""
            )
        rows.append(row)
    return markdown(["Model", *columns], rows)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", nargs="+", action="extend", required=True, metavar="NAME|DIR")
    for option in dict.fromkeys(option for option, _, _ in (COLUMNS | STAND_INS).values()):
        parser.add_argument(f"--{option.replace('_', '-')}", type=Path, metavar="DIR")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=float, default=10.0)
    parser.add_argument("--learning-rate", type=float, default=3e-5)
    parser.add_argument("--decay", action="store_true")
    parser.add_argument("--freeze", type=int)
    parser.add_argument("--max-tokens", type=int, default=100)
    parser.add_argument("--truncate", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args(argv)
    keep_freed_memory()
    use_compilation_cache()
    try:
        print(fill_table(args))
    except (ZspError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
