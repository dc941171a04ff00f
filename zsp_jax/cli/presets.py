"""zsp presets: list the shipped presets."""

import argparse
import json
from dataclasses import asdict
from typing import Any

from zsp_jax.parsing.preset import DEFAULT_PRESET, Preset, shipped_presets

_LEGEND = """
* the default. F1: unlabelled sentence F1 on the test panel with punctuation removed; for multi-
presets the mean of ten languages. Speed: English sentences a second on two CPU cores.
`zsp presets NAME` shows a preset's models, tuning data and licences."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME|FILE", help="show these in detail")
    parser.add_argument("--json", action="store_true", help="show details as JSON")


def run(args: argparse.Namespace) -> None:
    presets = [Preset.load(name) for name in args.names or shipped_presets()]
    if args.json:
        print(json.dumps(list(map(_details, presets)), indent=1))
    elif args.names:
        print("\n\n".join(map(_describe, presets)))
    else:
        _print_table(presets)


def _details(preset: Preset) -> dict[str, Any]:
    return {
        "name": preset.name,
        "method": preset.method,
        "supervision": preset.supervision,
        "gold_trees": preset.gold_trees,
        "models": preset.models,
        "members": len(preset.members),
        **asdict(preset.options),
        "held_out_f1": preset.held_out_f1,
        **preset.card,
        "tuned_on": [asdict(corpus) for corpus in preset.tuned_on],
    }


def _describe(preset: Preset) -> str:
    details = _details(preset) | {"models": ", ".join(preset.models)}
    lines = [f"{key}: {value}" for key, value in details.items() if key != "tuned_on" and value is not None]
    lines += [
        f"tuned on: {corpus.name}, {corpus.trees} trees; licence: {corpus.licence}"
        for corpus in preset.tuned_on
    ]
    return "\n".join(lines)


def _print_table(presets: list[Preset]) -> None:
    row = "{:<13}{:>5}{:>7}{:>10}  {:<21}{:>10}".format
    print(row("preset", "F1", "speed", "download", "supervision", "gold trees"))
    for preset in sorted(presets, key=lambda preset: not preset.name.startswith("multi-")):
        name, card = preset.name + "*" * (preset.name == DEFAULT_PRESET), preset.card
        measured = (
            (card["f1"], card["sentences_per_second"], f"{card['download_mb']} MB") if card else ("-",) * 3
        )
        print(row(name, *measured, preset.supervision, preset.gold_trees))
    print(_LEGEND)
