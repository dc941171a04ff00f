"""Score probes that learn from twenty trees, and from a whole treebank, for docs/results.md.

python eval/presets/measure_probes.py CORPORA [--parts few icon]
"""

import argparse
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from zsp_jax import Parser, Tree, evaluate, read_gold, read_trees, select
from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache

ROBERTA, XLMR = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"
FEW = 20


def write_trees(path: Path, trees: Iterable[Tree]) -> Path:
    path.write_text("".join(f"{tree}\n" for tree in trees), encoding="utf-8")
    return path


def labelled_f1(name: str, gold: Path, parser: Parser) -> float:
    report = evaluate(gold, parser=parser, protocol="evalb").to_dict()
    figures = f"labelled F1 {report['labelled_f1']:.2f}, tags {report['tag_accuracy']:.2f}"
    print(f"{name}: {figures}, {report['sentences']} trees", flush=True)
    return report["labelled_f1"]


def few_trees(source: Path, folder: Path) -> Path:
    trees = [tree for tree in read_trees(source) if 5 <= len(tree.words) <= 48]
    return write_trees(folder / "few.trees", trees[:: len(trees) // FEW][:FEW])


def few(args: argparse.Namespace, folder: Path) -> None:
    """From nothing on MASC; and adapting multi-probe, which has not seen CRAFT, to CRAFT and its labels."""
    preset = select(few_trees(args.corpora / "panel/en.dev.trees", folder), ROBERTA, "probe", layers=10)
    result = evaluate(read_gold(args.corpora / "panel/en.test.trees", "context"), parser=Parser.load(preset))
    print(f"{FEW} MASC trees from nothing: unlabelled {result.sentence_f1:.1f}", flush=True)

    craft = args.corpora / "treebanks/en_craft"
    short = [tree for tree in read_trees(craft / "test.trees") if len(tree.words) <= 48]
    test = write_trees(folder / "craft.trees", short[::2])
    adapted = select(few_trees(craft / "dev.trees", folder), method="probe", start_from="multi-probe")
    for name, parser in (("multi-probe", Parser.load("multi-probe")), ("adapted", Parser.load(adapted))):
        labelled_f1(f"CRAFT, {name}", test, parser)
        print(
            f"CRAFT, {name}: unlabelled {evaluate(read_gold(test, 'context'), parser=parser).sentence_f1:.1f}"
        )


def icon(args: argparse.Namespace, folder: Path) -> None:
    treebank, start = args.corpora / "treebanks/id_icon", time.perf_counter()
    preset = select(treebank / "train.trees", XLMR, "probe", layers=8, dev=treebank / "dev.trees")
    print(f"ICON: tuned on {preset.gold_trees} trees in {(time.perf_counter() - start) / 60:.1f} minutes")
    labelled_f1("ICON test", treebank / "test.trees", Parser.load(preset))


def main() -> None:
    parts = {part.__name__: part for part in (few, icon)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    keep_freed_memory()
    use_compilation_cache()
    for name in args.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](args, Path(folder))


if __name__ == "__main__":
    main()
