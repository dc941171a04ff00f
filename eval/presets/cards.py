"""Measure what `zsp presets` shows, and write it into the shipped presets.

    python eval/presets/cards.py CORPORA -o WORK [--presets NAME ...]

Run it on an idle machine. F1 uses the attention that tune.py keeps in WORK.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from tune import LANGUAGES, Work

from zsp_jax import Parser, Preset, shipped_presets
from zsp_jax.cli.options.runtime import use_compilation_cache
from zsp_jax.models.huggingface.loading import model_folder
from zsp_jax.parsing.preset import SHIPPED


def test_f1(work: Work, name: str) -> float:
    language = name.split("-")[0]
    Preset.load(name).save(work.path(name))
    return round(
        float(np.mean([work.f1(name, one) for one in (LANGUAGES if language == "multi" else [language])])), 1
    )


def sentences_per_second(work: Work, name: str) -> int:
    """Warm, on every third English test sentence. Presets that do the same work share one timing."""
    preset = Preset.load(name)
    depth = max(member.layer for member in preset.members)
    kind = (preset.method, preset.models, depth)
    if kind not in work.speeds:
        sentences = [sentence.words for sentence in work.gold("en", "test").sentences[::3]]
        parser = Parser.load(preset)
        list(parser.parse_all(sentences))
        start = time.perf_counter()
        list(parser.parse_all(sentences))
        work.speeds[kind] = round(len(sentences) / (time.perf_counter() - start))
    return work.speeds[kind]


def download_mb(_: Work, name: str) -> int:
    folders = map(model_folder, Preset.load(name).models)
    return round(sum(file.stat().st_size for folder in folders for file in folder.iterdir()) / 1e6)


def main() -> None:
    measures = {"f1": test_f1, "sentences_per_second": sentences_per_second, "download_mb": download_mb}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--presets", nargs="+", default=shipped_presets())
    parser.add_argument("--measures", nargs="+", choices=measures, default=list(measures))
    args = parser.parse_args()
    use_compilation_cache()
    work = Work(args.corpora, args.output)
    for name in args.presets:
        preset = Preset.load(name)
        card = preset.card | {measure: measures[measure](work, name) for measure in args.measures}
        replace(preset, card=card).save(SHIPPED / f"{name}.json")
        print(name, card, flush=True)


if __name__ == "__main__":
    main()
