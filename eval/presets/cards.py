"""Measure what `zsp presets` shows, and write it into the shipped presets.

    python eval/presets/cards.py PANEL [--presets NAME ...] [--measures f1 ...]

Measure speed on an idle machine, for all presets in one run.
"""

import argparse
import platform
import re
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

from shipping import save_shipped

from zsp_jax import Parser, Preset, evaluate, read_gold, shipped_presets
from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache
from zsp_jax.models.huggingface.loading import model_folder
from zsp_jax.parsing.schemes import scheme_of


def panel_f1(preset: Preset, panel: Path) -> dict[str, float]:
    """By language. A labelled preset reads the punctuation, and parses dependency yields in that scheme."""
    own = preset.name.split("-")[0]
    parser_for = cache(lambda scheme: Parser.load(preset.in_scheme(scheme)))
    scores = {}
    for path in sorted(panel.glob("*.test.*" if own == "multi" else f"{own}.test.*")):
        gold = read_gold(path, "context" if preset.labels else "remove")
        scheme = scheme_of(sentence.tree for sentence in gold.sentences) if preset.labels else None
        scores[path.name.split(".")[0]] = evaluate(gold, parser=parser_for(scheme)).sentence_f1
    print(preset.name, {language: round(f1, 1) for language, f1 in scores.items()}, flush=True)
    return scores


def f1(preset: Preset, panel: Path) -> dict[str, object]:
    return {"f1": round(fmean(panel_f1(preset, panel).values()), 1)}


_speeds: dict[object, int] = {}


def speed(preset: Preset, panel: Path) -> dict[str, object]:
    """Warm, on every third English test sentence. Presets that do the same work share one timing."""
    kind = (preset.method, preset.models, preset.depth(0))
    if kind not in _speeds:
        sentences = [sentence.tokens for sentence in read_gold(panel / "en.test.trees").sentences[::3]]
        parser = Parser.load(preset)
        list(parser.parse_all(sentences))
        start = time.perf_counter()
        list(parser.parse_all(sentences))
        _speeds[kind] = round(len(sentences) / (time.perf_counter() - start))
    return {"sentences_per_second": _speeds[kind], "processor": processor()}


def download(preset: Preset, panel: Path) -> dict[str, object]:
    size = 0
    for folder in map(model_folder, preset.models):
        size += sum(file.stat().st_size for file in folder.iterdir())
    return {"download_mb": round(size / 1e6)}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return name[1] if name else platform.processor()


def main() -> None:
    measures = {measure.__name__: measure for measure in (f1, speed, download)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panel", type=Path)
    parser.add_argument("--presets", nargs="+", default=shipped_presets())
    parser.add_argument("--measures", nargs="+", choices=measures, default=list(measures))
    args = parser.parse_args()
    keep_freed_memory()
    use_compilation_cache()
    for name in args.presets:
        preset = Preset.load(name)
        card = dict(preset.card)
        for measure in args.measures:
            card |= measures[measure](preset, args.panel)
        save_shipped(replace(preset, card=card), name)
        print(name, card, flush=True)


if __name__ == "__main__":
    main()
