"""Train the labelled presets over frozen encoders again, with `select`.

    python eval/presets/probes.py CORPORA -o WORK [--presets NAME ...] [--ship]

CORPORA holds `treebanks/`. No test file is read, and none of MCTB. `--ship` copies the presets into the
package; cards.py then measures them.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import treebank_styles as styles
from shipping import save_shipped

from zsp_jax import Preset, Tree, read_trees, select
from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache
from zsp_jax.files.writing import write_whole
from zsp_jax.parsing.provenance import ANOTHER_PARSER, Teacher
from zsp_jax.tuning.heads import fit

MAX_WORDS = 100


class Part(NamedTuple):
    name: str
    licence: str
    file: str
    style: Callable[[Tree], Tree]
    trees: int = 10**6  # at most, evenly sampled
    teacher: Teacher | None = None  # what made the trees, if people did not


class Plan(NamedTuple):
    model: str
    layers: int
    heads: int  # whose attention is read
    parts: list[Part]


SHARE_ALIKE = "CC BY-SA: share-alike"
MASC = Part("MASC", "open, commercial use allowed", "en_masc/dev.trees", styles.older_penn)
GUM = Part(
    "GUM (parser output)",
    "CC BY 4.0, text partly CC BY-SA 3.0: share-alike",
    "en_gum/train.trees",
    styles.older_penn,
    teacher=Teacher(ANOTHER_PARSER, "supervised"),
)
CRAFT = Part("CRAFT", "CC BY 3.0", "en_craft/train.trees", styles.older_penn, 1800)
ENGLISH = [MASC, GUM, CRAFT]

# German, Basque, Hebrew, Hungarian and Polish are left out, to measure unseen languages.
UD_LANGUAGES = "ar cs es fa fi ga hi id it nl pt ru th tr uk vi zh"
MULTILINGUAL = [
    MASC._replace(style=styles.english),
    GUM._replace(style=styles.english, trees=1200),
    Part("Sequoia 6.0", "LGPL-LR", "fr_sequoia/dev.trees", styles.french, 1000),
    Part("Keyaki", "CC BY 4.0, text CC BY-SA: share-alike", "ja_keyaki/dev.trees", styles.japanese, 700),
    Part("ICON", SHARE_ALIKE, "id_icon/train.trees", styles.indonesian, 500),
    Part("UD Korean Kaist", SHARE_ALIKE, "ko_ud_kaist/dev.conllu", styles.dependency_yields, 600),
    Part("UD Swedish Talbanken", SHARE_ALIKE, "sv_ud_talbanken/dev.conllu", styles.dependency_yields),
    Part("UD English EWT", SHARE_ALIKE, "ud/en_ewt.dev.conllu", styles.dependency_yields, 500),
    *(
        Part(f"UD sample ({code})", SHARE_ALIKE, f"ud/{code}.train.conllu", styles.dependency_yields, 200)
        for code in UD_LANGUAGES.split()
    ),
]
PLANS = {
    "en-probe": Plan("FacebookAI/roberta-base", 10, 24, ENGLISH),
    "en-probe-best": Plan("FacebookAI/roberta-large", 17, 24, ENGLISH),
    "multi-probe": Plan("FacebookAI/xlm-roberta-base", 8, 32, MULTILINGUAL),
    "multi-probe-fast": Plan(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 6, 8, MULTILINGUAL
    ),
}


def read_part(part: Part, corpora: Path) -> list[Tree]:
    trees = [tree for tree in read_trees(corpora / "treebanks" / part.file) if len(tree.words) <= MAX_WORDS]
    count = min(part.trees, len(trees))
    return [part.style(trees[index * len(trees) // count]) for index in range(count)]


def build(plan: Plan, corpora: Path, folder: Path) -> Preset:
    files = [folder / f"{number}.trees" for number in range(len(plan.parts))]
    for part, file in zip(plan.parts, files, strict=True):
        with write_whole(file) as stream:
            stream.writelines(f"{tree}\n" for tree in read_part(part, corpora))
    preset = select(
        files,
        plan.model,
        "probe",
        layers=plan.layers,
        top_k=plan.heads * len(fit.SCORES),
        licences=[part.licence for part in plan.parts],
    )
    named = (
        replace(corpus, name=part.name, teacher=part.teacher)
        for corpus, part in zip(preset.tuned_on, plan.parts, strict=True)
    )
    return replace(preset, tuned_on=tuple(named))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--presets", nargs="+", choices=PLANS, default=list(PLANS))
    parser.add_argument("--ship", action="store_true")
    args = parser.parse_args()
    keep_freed_memory()
    use_compilation_cache()
    for name in args.presets:
        path = args.output / f"{name}.json"
        if not path.exists():
            build(PLANS[name], args.corpora, args.output / name).save(path)
        print(name, "held-out F1", Preset.load(path).held_out_f1, flush=True)
        if args.ship:
            save_shipped(Preset.load(path), name)


if __name__ == "__main__":
    main()
