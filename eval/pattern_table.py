"""Print the manual's table of how well a preset finds each named pattern.

    python -m eval.pattern_table DATA --preset en-parser

DATA is the output of `python -m eval.training_data`. Subjects and objects are scored on MASC, whose gold
trees have function tags, and the other patterns on MCTB. `zsp evaluate --pattern` gives the same figures.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from zsp_jax import Parser, Preset, Tree, evaluate, read_gold, score_patterns
from zsp_jax.search.accuracy import PatternScore
from zsp_jax.trees.labels import category
from zsp_jax.trees.patterns.named import NAMED_PATTERNS

FUNCTIONS = ("subject", "object")


def main() -> None:
    """Parse both corpora once, and print a row for each pattern."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--preset", required=True)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    args = parser.parse_args()
    print("| Pattern | Corpus | In gold | Found | Precision | Recall | F1 | F1 by head |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for row in _rows(args.data, Preset.load(args.preset), args.split):
        print(row, flush=True)


def _rows(data: Path, preset: Preset, split: str) -> Iterator[str]:
    parser = Parser.load(preset, function_tags=preset.has_function_tags)

    gold, trees = _parse(parser, [data / "en" / split / "masc.trees"])
    for name, score in score_patterns(FUNCTIONS, gold, map(_plain, trees)).items():
        yield _row(f"`{name}`", "MASC", score)
    if preset.has_function_tags:
        for name, score in score_patterns(FUNCTIONS, gold, trees).items():
            yield _row(f"`{name}`, with `--function-tags`", "MASC", score)

    gold, trees = _parse(parser, sorted((data / "mctb" / split).glob("*.trees")))
    others = [name for name in NAMED_PATTERNS if name not in FUNCTIONS]
    for name, score in score_patterns(others, gold, map(_plain, trees)).items():
        yield _row(f"`{name}`", "MCTB", score)


def _parse(parser: Parser, files: list[Path]) -> tuple[list[Tree], list[Tree]]:
    result = evaluate(read_gold(files, "keep"), parser=parser, protocol="evalb")
    return [sentence.tree for sentence in result.gold.sentences], result.trees


def _plain(tree: Tree) -> Tree:
    return replace(tree, labels=tuple(map(category, tree.labels)))


def _row(pattern: str, corpus: str, score: PatternScore) -> str:
    percentages = (score.precision, score.recall, score.f1, score.head_f1)
    cells = ["-" if value is None else f"{value:.1f}" for value in percentages]
    return f"| {' | '.join([pattern, corpus, f'{score.gold:,}', f'{score.predicted:,}', *cells])} |"


if __name__ == "__main__":
    main()
