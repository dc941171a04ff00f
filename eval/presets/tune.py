"""Tune and measure the vote and fit methods, and make the presets that ship.

    python eval/presets/tune.py CORPORA -o WORK [--parts ...]

CORPORA holds `panel/` and the `treebanks/` that it was sampled from. Attention, presets and scores are
kept in WORK, so a stopped run goes on where it was; delete a preset there to tune it again.
docs/results.md has the results.
"""

import argparse
import json
import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from attention_cache import CachedAttention
from shipping import save_shipped

from zsp_jax import Parser, Preset, evaluate, read_gold, select
from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache
from zsp_jax.files.writing import write_whole
from zsp_jax.models.huggingface.hub import commit_of
from zsp_jax.treebanks.gold import Gold, PunctuationMode
from zsp_jax.trees.scoring import scored_spans
from zsp_jax.tuning.heads import fit

PANEL = tomllib.loads((Path(__file__).parents[1] / "study" / "panel.toml").read_text())
LANGUAGES, OPEN = list(PANEL["languages"]), PANEL["pooled_languages"]
MBERT, XLMR = "google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"
ROBERTA, ROBERTA_LARGE = "FacebookAI/roberta-base", "FacebookAI/roberta-large"
DISTILLED = "distilbert/distilbert-base-multilingual-cased"
RANDOM = "random:"
MODES: tuple[PunctuationMode, ...] = ("remove", "context")

FAMILIES = {
    "flows": ("root-inflow", "root-outflow", "cohesion"),
    "links": ("first-last", "first-after", "before-last", "before-after"),
    "masses": ("first-mass", "last-mass"),
    "neighbours": ("lookahead", "lookback"),
    "contrast": ("contrast",),
}
MAIN_PRESETS: dict[str, dict[str, Any]] = {
    "multi-vote": {"languages": OPEN, "models": [XLMR], "method": "vote", "layers": 8},
    "multi-fit": {"languages": OPEN, "models": [XLMR], "method": "fit"},
    "multi-fast": {"languages": OPEN, "models": [DISTILLED], "method": "fit", "layers": 3},
    "en-vote": {"languages": ["en"], "models": [ROBERTA], "method": "vote"},
    "en-fit": {"languages": ["en"], "models": [ROBERTA], "method": "fit"},
    "en-best": {"languages": ["en"], "models": [ROBERTA_LARGE, XLMR], "method": "fit"},
}


class Work:
    """Tunes and scores on demand, and remembers both by name."""

    def __init__(self, corpora: Path, folder: Path) -> None:
        self.corpora, self.folder = corpora, folder
        self.source = cache(self._source)
        self.gold = cache(self._gold)
        self._parser: Parser | None = None

    def _source(self, name: str) -> CachedAttention:
        return CachedAttention(name.removeprefix(RANDOM), self.folder / "attention", name.startswith(RANDOM))

    def _gold(self, language: str, split: str, punctuation: PunctuationMode = "remove") -> Gold:
        if language == "craft":
            return sample(
                read_gold(self.corpora / "treebanks/en_craft/test.trees", punctuation, max_words=50), 300
            )
        if split == "spare":  # dev sentences that are not in the panel
            (path,) = self.corpora.glob(f"treebanks/{language}_*/dev.*")
            whole = read_gold(path, punctuation, max_words=50)
            seen = {sentence.tree.words for sentence in self.gold(language, "dev").sentences}
            return sample(
                replace(whole, sentences=[s for s in whole.sentences if s.tree.words not in seen]), 130
            )
        return read_gold(self.corpora / "panel" / PANEL["languages"][language][split], punctuation)

    def tune(
        self,
        name: str,
        languages: list[str],
        models: list[str],
        punctuation: PunctuationMode = "remove",
        draw: int | None = None,
        **settings: Any,
    ) -> str:
        """With `draw`, on that random sample of 20 trees."""
        if not self.path(name).exists():
            gold = [self.gold(language, "dev", punctuation) for language in languages]
            if draw is not None:
                drawn = np.random.default_rng(draw).choice(len(gold[0].sentences), 20, replace=False)
                gold = [replace(gold[0], sentences=[gold[0].sentences[index] for index in drawn])]
            about = [PANEL["languages"][language] for language in languages]
            sources = {model: self.source(model) for model in models}
            licences = [entry["licence"] for entry in about]
            preset = select(gold, sources, licences=licences, controls=False, **settings)
            named = (
                replace(c, name=entry["corpus"]) for c, entry in zip(preset.tuned_on, about, strict=True)
            )
            replace(preset, tuned_on=tuple(named)).save(self.path(name))
        return name

    def path(self, name: str) -> Path:
        return self.folder / "presets" / f"{name}.json"

    def result(
        self, name: str, language: str, punctuation: PunctuationMode = "remove", split: str = "test"
    ) -> Any:
        """Sentence F1, and each inner span's confidence with whether gold holds it."""
        preset = Preset.load(self.path(name))
        path = self.folder / "scores" / f"{preset.sha256[:16]}.{language}.{split}.{punctuation}.json"
        if not path.exists():
            if self._parser is None or self._parser.preset != preset:
                self._parser = Parser.load(
                    preset, models={model: self.source(model) for model in preset.models}
                )
            found = evaluate(self.gold(language, split, punctuation), parser=self._parser)
            spans = [
                (confidence, span in scored_spans(gold.tree))
                for tree, gold in zip(found.trees, found.gold.sentences, strict=True)
                for span, confidence in zip(tree.spans[1:], tree.confidence[1:], strict=True)
            ]
            with write_whole(path) as stream:
                json.dump({"f1": found.sentence_f1, "spans": spans}, stream)
        return json.loads(path.read_text())

    def f1(
        self, name: str, language: str, punctuation: PunctuationMode = "remove", split: str = "test"
    ) -> float:
        return self.result(name, language, punctuation, split)["f1"]

    def own(self, language: str, model: str, method: str, punctuation: PunctuationMode = "remove") -> str:
        name = (
            f"{language}-{method}.{model.split('/')[-1]}{'.random' * model.startswith(RANDOM)}.{punctuation}"
        )
        return self.tune(name, [language], [model], punctuation, method=method)

    def main(self, name: str) -> str:
        return self.tune(name, punctuation="context", **MAIN_PRESETS[name])


def sample(gold: Gold, count: int) -> Gold:
    places = np.unique(np.linspace(0, len(gold.sentences) - 1, count).astype(int))
    return replace(gold, sentences=[gold.sentences[place] for place in places])


def print_row(label: str, values: list[float], mean: bool = True) -> None:
    cells = [f"{value:.1f}" for value in values + [float(np.mean(values))] * mean]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def own_language(work: Work) -> None:
    print("Tuned on each language's dev file:", *LANGUAGES, "mean")
    for method in ("vote", "fit"):
        print_row(method, [work.f1(work.own(language, MBERT, method), language) for language in LANGUAGES])


def twenty_trees(work: Work) -> None:
    print("English from 20 trees: five draws, mean")
    for method in ("vote", "fit"):
        names = [work.tune(f"en-{method}.draw{n}", ["en"], [MBERT], draw=n, method=method) for n in range(5)]
        print_row(method, [work.f1(name, "en") for name in names])


def multilingual(work: Work) -> None:
    print("Multilingual presets:", *LANGUAGES, "mean")
    for punctuation in MODES:
        for name in ("multi-vote", "multi-fit", "multi-fast"):
            scores = [work.f1(work.main(name), language, punctuation) for language in LANGUAGES]
            print_row(f"{name}, {punctuation}", scores)


def english(work: Work) -> None:
    print("English: MASC removed, MASC context, CRAFT removed, CRAFT context")
    cells = [(corpus, punctuation) for corpus in ("en", "craft") for punctuation in MODES]
    print_row(
        "right-branching",
        [evaluate(work.gold(c, "test", p), baseline="right").sentence_f1 for c, p in cells],
        False,
    )
    for name in MAIN_PRESETS:
        print_row(name, [work.f1(work.main(name), *cell) for cell in cells], mean=False)


def per_language(work: Work) -> None:
    """A language gets its own preset if that beats the multilingual one by a point on spare dev sentences."""
    print("Per language: own on spare dev, multi- on spare dev, own on test, multi- on test")
    for language in LANGUAGES[1:]:
        for method in ("vote", "fit"):
            multi = work.main(f"multi-{method}")
            names = [work.own(language, XLMR, method, "context"), multi]
            spare = [work.f1(name, language, split="spare") for name in names]
            test = []
            if spare[0] >= spare[1] + 1:
                test = [work.f1(name, language) for name in names]
                to_ship = work.folder / "ship" / f"{language}-{method}.json"
                Preset.load(work.path(names[0])).save(to_ship, overwrite=True)
            print_row(f"{language}-{method}", spare + test, mean=False)


def controls(work: Work) -> None:
    languages = ["en", "sv"]
    print("Random weights:", *languages)
    for method in ("vote", "fit"):
        names = [work.own(language, RANDOM + MBERT, method) for language in languages]
        print_row(method, list(map(work.f1, names, languages)), mean=False)


def ablation(work: Work) -> None:
    print("English, cross-validated on dev: vote with a family alone, fit with it alone, fit without it")
    rows = {"default": [work.own("en", MBERT, method) for method in ("vote", "fit")]}
    rows["thorough"] = [
        work.tune(f"en-{m}.thorough", ["en"], [MBERT], method=m, thorough=True) for m in ("vote", "fit")
    ]
    families = {"pair": ("pair-hellinger",), "edges": ("left-edge", "right-edge"), **FAMILIES}
    for family, scores in families.items():
        runs = [("vote", "only", scores), ("fit", "only", scores)]
        if family in FAMILIES:
            runs.append(("fit", "without", tuple(score for score in fit.SCORES if score not in scores)))
        rows[family] = [
            work.tune(f"en-{method}.{how}-{family}", ["en"], [MBERT], method=method, scores=chosen)
            for method, how, chosen in runs
        ]
    for label, names in rows.items():
        print_row(label, [Preset.load(work.path(name)).held_out_f1 or 0 for name in names], mean=False)


def confidence(work: Work) -> None:
    print("English: precision and share of spans by confidence, in fifths from 0 to 1")
    for name in ("multi-vote", "multi-fit", "en-best"):
        values, right = np.array(work.result(work.main(name), "en")["spans"]).T
        fifths = np.minimum(values * 5 + 1e-6, 4).astype(int)
        cells = [f"{right[fifths == n].mean():.0%} ({(fifths == n).mean():.0%})" for n in range(5)]
        print(f"| {name} | {' | '.join(cells)} |")


def pinned(preset: Preset) -> Preset:
    """The cache of attention is an adapter, so `select` could not record its models' commits."""
    return replace(preset, revisions={name: commit_of(name) for name in preset.models})


def ship(work: Work) -> None:
    """Copy the presets into the package. `cards.py` then measures them."""
    for name in MAIN_PRESETS:
        if work.path(name).exists():
            save_shipped(pinned(Preset.load(work.path(name))), name)
    for path in work.folder.glob("ship/*.json"):
        save_shipped(pinned(Preset.load(path)), path.stem)


def main() -> None:
    steps = (
        own_language,
        twenty_trees,
        multilingual,
        english,
        per_language,
        controls,
        ablation,
        confidence,
    )
    parts = {part.__name__: part for part in (*steps, ship)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts)[:-1])
    args = parser.parse_args()
    keep_freed_memory()
    use_compilation_cache()
    work = Work(args.corpora, args.output)
    for name in args.parts:
        parts[name](work)


if __name__ == "__main__":
    main()
