"""Compare models from 2018 on, tune without gold trees, and make `en-vote-best` and its control.

    python eval/presets/current_models.py CORPORA -o WORK [--parts ...] [--models ...]

CORPORA and WORK are as for `tune.py`, and a stopped run goes on where it was. docs/results.md
has the results.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from shipping import save_shipped
from tune import MBERT, PANEL, RANDOM, ROBERTA, ROBERTA_LARGE, XLMR, Work, pinned, print_row, sample

from zsp_jax import Parser, Preset, evaluate, read_gold, select
from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache
from zsp_jax.parsing.inputs.loading import open_model, with_random_weights
from zsp_jax.treebanks.gold import Gold
from zsp_jax.tuning.raw_text import read_raw_text

MODERNBERT, SMOLLM = "answerdotai/ModernBERT-base", "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT = "google-bert/bert-base-cased"
MODELS = [BERT, "openai-community/gpt2", ROBERTA, XLMR, SMOLLM, MODERNBERT]
VOTERS = [ROBERTA_LARGE, ROBERTA, MODERNBERT]
RAW_SENTENCES = 2000
# Each language's raw text, and the models that teach each other.
WITHOUT_GOLD = {
    "en": ("en.masc.txt.gz", [ROBERTA, BERT]),
    "fr": ("fr.txt.gz", [XLMR, MBERT]),
    "de": ("de.txt.gz", [XLMR, MBERT]),
    "ja": ("ja.txt.gz", [XLMR, MBERT]),
}


def tuned(work: Work, name: str, gold: Gold | list[Gold], models: list[str], **settings: Any) -> Preset:
    if not work.path(name).exists():
        sources: dict[str, Any] = {}
        for model in models:
            if model.startswith(RANDOM):  # read only once, so not worth caching
                sources[model] = with_random_weights(
                    open_model(model.removeprefix(RANDOM), None, "float32", "mean")
                )
            else:
                sources[model] = work.source(model)
        select(gold, sources, controls=False, **settings).save(work.path(name))
    return Preset.load(work.path(name))


def raw_text(work: Work) -> Gold:
    """The panel's English dev sentences, and more from the same file. A teacher replaces their trees."""
    panel = work.gold("en", "dev")
    seen = {sentence.words for sentence in panel.sentences + work.gold("en", "test").sentences}
    whole = read_gold(work.corpora / "treebanks/en_masc/dev.trees", max_words=50)
    others = replace(
        whole, sentences=[sentence for sentence in whole.sentences if sentence.words not in seen]
    )
    return replace(
        whole, sentences=panel.sentences + sample(others, RAW_SENTENCES - len(panel.sentences)).sentences
    )


def table(work: Work, models: list[str]) -> None:
    gold = sample(work.gold("en", "dev"), 300)
    print(f"Cross-validated; right-branching has {evaluate(gold, baseline='right').sentence_f1:.1f}")
    print("paper, vote, vote with random weights; for causal models, the last two with the causal scores")
    for model in models:
        short = model.split("/")[-1]
        presets = [
            tuned(work, f"table.{short}.paper", gold, [model], method="paper"),
            tuned(work, f"table.{short}.vote", gold, [model]),
            tuned(work, f"table.{short}.random", gold, [RANDOM + model]),
        ]
        if "gpt2" in model:
            presets.append(tuned(work, f"table.{short}.causal", gold, [model], scores=["causal"]))
            presets.append(
                tuned(work, f"table.{short}.causal-random", gold, [RANDOM + model], scores=["causal"])
            )
        print_row(short, [preset.held_out_f1 or 0 for preset in presets], mean=False)


def teacher(work: Work, _: list[str]) -> None:
    tuned(work, "modernbert.gold", work.gold("en", "dev"), [MODERNBERT])
    print_row("ModernBERT from 600 gold trees", [work.f1("modernbert.gold", "en")], mean=False)
    tuned(work, "modernbert.taught", raw_text(work), [MODERNBERT], teacher="multi-vote")
    print_row("ModernBERT from multi-vote's trees", [work.f1("modernbert.taught", "en")], mean=False)


def consensus(work: Work, _: list[str]) -> None:
    """Tune on raw text alone. Gold trees only score the result."""
    print("left-branching, right-branching, fit")
    for language, (file, models) in WITHOUT_GOLD.items():
        text = read_raw_text(work.corpora / "text" / file, "remove", max_words=40, language=language)
        text = replace(text, sentences=text.sentences[:1000])
        test = work.gold(language, "test")
        scores = [evaluate(test, baseline=side).sentence_f1 for side in ("left", "right")]
        name = f"consensus.{language}.fit"
        tuned(work, name, text, models, method="fit", teacher="consensus")
        print_row(language, [*scores, work.f1(name, language)], mean=False)


def best_vote(work: Work, name: str = "en-vote-best", voters: list[str] = VOTERS) -> Preset:
    """Choose 400 members and their signs on 900 gold trees."""
    craft = sample(read_gold(work.corpora / "treebanks/en_craft/dev.trees", max_words=50), 300)
    licences = [PANEL["languages"]["en"]["licence"], "CC BY 3.0"]
    settings = {"top_k": 400, "graded": True, "objectors": True, "licences": licences}
    return tuned(work, name, [work.gold("en", "dev"), craft], voters, **settings)


def record(work: Work, _: list[str]) -> None:
    print("held out:", best_vote(work).held_out_f1, flush=True)
    print_row(
        "en-vote-best: MASC, CRAFT", [work.f1("en-vote-best", name) for name in ("en", "craft")], mean=False
    )


def control(work: Work, _: list[str]) -> None:
    """Tune `en-vote-best` again over random weights, to see what the gold trees give alone."""
    name = "en-vote-best.random"
    print("held out:", best_vote(work, name, [RANDOM + model for model in VOTERS]).held_out_f1, flush=True)
    print_row(
        "random weights: MASC, CRAFT", [work.f1(name, corpus) for corpus in ("en", "craft")], mean=False
    )


def self_training(work: Work, _: list[str]) -> None:
    """The student reads the teacher's own tuning sentences, so no more attention has to be computed."""
    preset = best_vote(work)
    parser = Parser.load(preset, models={model: work.source(model) for model in preset.models})
    tuned(work, "self-trained", work.gold("en", "dev"), [ROBERTA], method="fit", teacher=parser)
    print_row(
        "fit on its trees: MASC, CRAFT",
        [work.f1("self-trained", name) for name in ("en", "craft")],
        mean=False,
    )


def ship(work: Work, _: list[str]) -> None:
    """Copy the preset into the package. `cards.py` then measures it."""
    preset = best_vote(work)
    named = [
        replace(corpus, name=name) for corpus, name in zip(preset.tuned_on, ("MASC", "CRAFT"), strict=True)
    ]
    save_shipped(pinned(replace(preset, tuned_on=tuple(named))), "en-vote-best")


def main() -> None:
    parts = {
        part.__name__: part for part in (table, teacher, consensus, record, control, self_training, ship)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts)[:-1])
    parser.add_argument("--models", nargs="+", default=MODELS, help="for the table")
    args = parser.parse_args()
    keep_freed_memory()
    use_compilation_cache()
    work = Work(args.corpora, args.output)
    for name in args.parts:
        parts[name](work, args.models)


if __name__ == "__main__":
    main()
