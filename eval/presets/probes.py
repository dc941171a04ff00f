"""Rebuild the shipped labelled presets.

    python eval/presets/probes.py CORPORA -o WORK [--presets NAME ...] [--ship]

CORPORA holds `treebanks/`. No test file is read, and none of MCTB. The encoder's features are kept in WORK,
so a second run only trains. `--ship` copies the presets into the package; cards.py then measures them.
"""

import argparse
import hashlib
import pickle
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import treebank_styles as styles

from zsp_jax import Options, Preset, Tree, load_model, read_trees
from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache
from zsp_jax.files.writing import whole_file
from zsp_jax.models.huggingface.hub import commit_of
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.methods import probe
from zsp_jax.parsing.methods.probe import training, tuning
from zsp_jax.parsing.methods.probe.examples import Example, with_some_bare
from zsp_jax.parsing.methods.probe.network import Probe, ProbeConfig
from zsp_jax.parsing.pipeline.reader import FeatureReader
from zsp_jax.parsing.pipeline.sources import EncoderSource
from zsp_jax.parsing.preset import SHIPPED, TuningCorpus, sentence_hash
from zsp_jax.parsing.schemes import Scheme
from zsp_jax.parsing.selection import candidates
from zsp_jax.treebanks.gold import GoldSentence

OPTIONS = Options(punctuation="keep")
MAX_WORDS = 100
HELD_OUT_EVERY = 20  # of each corpus, for choosing the epoch


class Part(NamedTuple):
    name: str
    licence: str
    file: str
    style: Callable[[Tree], Tree]
    trees: int = 10**6  # at most, evenly sampled
    repeats: int = 1  # in an epoch

    @property
    def scheme(self) -> Scheme:
        return "dependency" if self.file.endswith(".conllu") else "constituency"


class Plan(NamedTuple):
    model: str
    layers: int
    heads: int  # whose attention is read
    parts: list[Part]
    epochs: float
    width: int = 192  # of the probe
    dropout: float = ProbeConfig.dropout
    learning_rate: float = tuning.FROM_NOTHING.learning_rate


SHARE_ALIKE = "CC BY-SA: share-alike"
MASC = Part("MASC", "open, commercial use allowed", "en_masc/dev.trees", styles.older_penn, repeats=2)
GUM = Part(
    "GUM (parser output)",
    "CC BY 4.0, text partly CC BY-SA 3.0: share-alike",
    "en_gum/train.trees",
    styles.older_penn,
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
    "en-probe": Plan("FacebookAI/roberta-base", 10, 24, ENGLISH, 8),
    "en-probe-best": Plan(
        "FacebookAI/roberta-large", 17, 24, ENGLISH, 18, width=256, dropout=0.33, learning_rate=2e-3
    ),
    "multi-probe": Plan("FacebookAI/xlm-roberta-base", 8, 32, MULTILINGUAL, 7),
    "multi-probe-fast": Plan(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 6, 8, MULTILINGUAL, 8
    ),
}


def read_part(part: Part, corpora: Path) -> list[Tree]:
    trees = [tree for tree in read_trees(corpora / "treebanks" / part.file) if len(tree.words) <= MAX_WORDS]
    count = min(part.trees, len(trees))
    return [part.style(trees[index * len(trees) // count]) for index in range(count)]


def cached(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        result = compute()
        with whole_file(path) as draft:
            draft.write_bytes(pickle.dumps(result))
    return pickle.loads(path.read_bytes())


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def encode(
    plan: Plan, corpora: Path, folder: Path
) -> tuple[tuning.Inputs, FeatureReader, list[list[Example]]]:
    """Each part's examples. The features depend on the words alone, so a change of labels keeps them."""
    source = EncoderSource(load_model(plan.model, plan.layers))
    everything = FeatureReader([source], Ensemble(candidates([source], probe.SCORES)), OPTIONS)
    by_part = [with_some_bare(read_part(part, corpora)) for part in plan.parts]

    sample = []
    for trees in by_part:
        short = [
            tree for index, tree in enumerate(trees) if index % HELD_OUT_EVERY and 2 < len(tree.words) <= 32
        ]
        sample += [GoldSentence(tree.words, (True,) * len(tree.words), tree) for tree in short]
    top_k = plan.heads * (len(probe.SCORES) - 1)
    inputs = cached(folder / "inputs.pickle", lambda: tuning.choose_inputs(everything, sample, top_k))
    reader = inputs.reader(everything)

    examples = []
    for part, trees in zip(plan.parts, by_part, strict=True):
        path = folder / f"{digest([inputs, [tree.words for tree in trees]])[:16]}.pickle"
        found = cached(path, lambda: inputs.examples(reader, trees, [part.scheme] * len(trees)))  # noqa: B023
        examples.append([example._replace(tree=tree) for example, tree in zip(found, trees, strict=True)])
    return inputs, reader, examples


def build(plan: Plan, corpora: Path, folder: Path) -> Preset:
    inputs, reader, by_part = encode(plan, corpora, folder)
    examples, dev, corpus_records = [], [], []
    for part, found in zip(plan.parts, by_part, strict=True):
        own = [example for index, example in enumerate(found) if index % HELD_OUT_EVERY]
        examples += own * part.repeats
        dev += found[::HELD_OUT_EVERY]
        corpus_records.append(
            TuningCorpus(part.name, len(own), digest([example.tree for example in own]), part.licence)
        )

    stored = tuning.new_probe(reader, examples, plan.width)
    network = Probe(replace(stored.config, dropout=plan.dropout))
    recipe = replace(tuning.FROM_NOTHING, epochs=plan.epochs, learning_rate=plan.learning_rate)
    stored = stored._replace(
        params=training.train(network, stored.params, stored.vocabulary, examples, dev, recipe)
    )
    f1 = tuning.held_out_f1(stored, dev)
    return Preset(
        "probe",
        (plan.model,),
        tuple(inputs.members),
        OPTIONS,
        inputs.weights,
        inputs.bias,
        tuple(corpus_records),
        round(sum(f1) / len(f1), 1),
        sentence_hashes="".join(sorted({sentence_hash(example.tree.words) for example in examples})),
        settings=stored.settings(),
        tensors=stored.tensors(),
        revisions={plan.model: commit_of(plan.model)},
    )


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
            Preset.load(path).save(SHIPPED / path.name)


if __name__ == "__main__":
    main()
