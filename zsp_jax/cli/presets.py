"""zsp presets: list the shipped presets."""

import argparse
import json
from dataclasses import asdict
from typing import Any

from zsp_jax.files.terminal import spell_out_controls
from zsp_jax.parsing.preset import DEFAULT_PRESET, Preset, shipped_presets
from zsp_jax.text.languages import language_code

# What most people need, and the preset that gives it.
_RECOMMENDED = {
    "English, labelled": "en-parser",
    "the same, but faster": "en-parser-fast",
    "English, zero-shot": "en-vote",
    "any language, labelled": "multi-parser",
    "any language, zero-shot": DEFAULT_PRESET,
    "the same, as in the paper": "multi-paper",
}
_LEGEND = """
* is the default. Labelled (supervised) presets name phrases and tag words; the others do not.
F1 is unlabelled sentence F1 on test treebanks, without punctuation. It is the mean of ten languages
for a multi- preset, so compare only presets of one language. Speed is English sentences a second on two
CPU cores. The last two columns count the trees that a preset was tuned on, but not its teachers' trees.

zsp presets NAME             shows its models, data, licences, and the processor that was timed
zsp presets --language CODE  says which to choose for a language
zsp presets --all            lists every preset"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp presets`."""
    parser.add_argument("names", nargs="*", metavar="NAME|FILE", help="show these presets in detail")
    parser.add_argument("--all", action="store_true", help="list every preset, not only the recommended")
    parser.add_argument("--json", action="store_true", help="show details as JSON")
    parser.add_argument("--language", metavar="CODE", help="say which presets suit this language")


def run(args: argparse.Namespace) -> None:
    """Run `zsp presets` with the parsed arguments."""
    presets = [Preset.load(name) for name in args.names or shipped_presets()]
    language = args.language and language_code(args.language)
    if language:
        presets = [preset for preset in presets if preset.name.startswith((f"{language}-", "multi-"))]
    if args.json:
        print(json.dumps(list(map(_details, presets)), indent=1))
    elif language:
        _print_advice(presets, language)
    elif args.names:
        print("\n\n".join(map(_describe, presets)))
    elif args.all:
        multilingual_first = sorted(presets, key=lambda preset: not preset.name.startswith("multi-"))
        _print_table("supervision", [(preset.supervision, preset) for preset in multilingual_first])
    else:
        by_name = {preset.name: preset for preset in presets}
        _print_table("for", [(need, by_name[name]) for need, name in _RECOMMENDED.items()])


def _print_advice(presets: list[Preset], language: str) -> None:
    """A language's own presets ship only where they beat the multilingual ones, so they come first."""

    def fastest(among: list[Preset]) -> Preset:
        return max(among, key=lambda preset: preset.card.get("sentences_per_second", 0))

    def most_accurate(among: list[Preset]) -> Preset:
        """Less than a point of F1 is not worth a slower model."""
        among = [preset for preset in among if preset.name.startswith(f"{language}-")] or among
        best = max(preset.card.get("f1", 0) for preset in among)
        return fastest([preset for preset in among if preset.card.get("f1", 0) > best - 1])

    labelled = [preset for preset in presets if preset.labels]
    # The cards' F1 is unlabelled, and so cannot tell which preset has the better labels.
    recommended = [preset for name in _RECOMMENDED.values() for preset in labelled if preset.name == name]
    unlabelled = [preset for preset in presets if not preset.labels]
    training_free = [preset for preset in unlabelled if preset.supervision == "training-free"]
    training_free = [preset for preset in training_free if preset.method != "paper"]
    for purpose, among, choose in (
        ("labelled trees", recommended[:1] or labelled, most_accurate),
        ("the fastest", presets, fastest),
        ("unlabelled binary trees", unlabelled, most_accurate),
        ("training-free trees", training_free, most_accurate),
    ):
        if among:
            best = choose(among)
            terms = " (tuned on non-commercial data)" * any(
                "-NC" in corpus.licence for corpus in best.tuned_on
            )
            print(f"{purpose:<25} --preset {best.name}{terms}")


def _details(preset: Preset) -> dict[str, Any]:
    return {
        "name": preset.name,
        "method": preset.method,
        "supervision": preset.supervision,
        "gold_trees": preset.gold_trees,
        "model_labelled_trees": preset.model_labelled_trees,
        "models": preset.models,
        **({"revisions": preset.commits} if preset.revisions else {}),
        **({"trees": preset.describe_trees()} if preset.teachers else {}),
        "members": len(preset.members),
        **asdict(preset.options),
        "held_out_f1": preset.held_out_f1,
        **(
            {"labels": " ".join(preset.labels), "tags": " ".join(preset.settings["tags"])}
            if preset.labels
            else {}
        ),
        **preset.card,
        "tuned_on": [corpus.to_dict() for corpus in preset.tuned_on],
    }


def _describe(preset: Preset) -> str:
    details = _details(preset) | {"models": ", ".join(map(preset.pinned, range(len(preset.models))))}
    details.pop("revisions", None)
    lines = [f"{key}: {value}" for key, value in details.items() if key != "tuned_on" and value is not None]
    for corpus in preset.tuned_on:
        kind = "model-labelled trees" if corpus.teacher else "trees"
        lines.append(f"tuned on: {corpus.name}, {corpus.trees} {kind}; licence: {corpus.licence}")
    distinct = dict.fromkeys(lines)  # a text has a record for each of its teachers
    return "\n".join(map(spell_out_controls, distinct))


def _print_table(heading: str, rows: list[tuple[str, Preset]]) -> None:
    """Print a line for each preset, with the words that go under `heading`, and then its figures."""
    line = "{:<18}{:<25}{:>5}{:>7}{:>10}{:>7}{:>16}".format
    print(line("preset", heading, "F1", "speed", "download", "gold", "model-labelled"))
    for words, preset in rows:
        name, card = preset.name + "*" * (preset.name == DEFAULT_PRESET), preset.card
        download = f"{card['download_mb']} MB" if "download_mb" in card else "-"
        measured = (card.get("f1", "-"), card.get("sentences_per_second", "-"), download)
        print(line(name, words, *measured, preset.gold_trees, preset.model_labelled_trees))
    print(_LEGEND)
