"""Say what was scored on which data, without giving away where the files lie."""

import os
import platform
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zsp_jax import __version__
from zsp_jax.files.finding import readable_name
from zsp_jax.files.reading import StrPath
from zsp_jax.treebanks.gold import Gold

if TYPE_CHECKING:
    from zsp_jax.parsing.preset import Preset


def versions() -> dict[str, str]:
    """List the versions of the software that a score depends on."""
    libraries = ("jax", "flax", "numpy", "tokenizers", "transformers")
    return {"zsp-jax": __version__, "python": platform.python_version()} | {
        name: metadata.version(name) for name in libraries
    }


def describe_preset(preset: "Preset") -> dict[str, Any]:
    """Give the facts about a preset that a report records."""
    return {
        "kind": "preset",
        "name": shared_name(preset.name or "unsaved"),
        "sha256": preset.sha256,
        "method": preset.method,
        "supervision": preset.supervision,
        "gold_trees": preset.gold_trees,
        "models": [shared_name(model) for model in preset.models],
        **({"revisions": preset.commits} if preset.revisions else {}),
        **({"trees": preset.describe_trees()} if preset.teachers else {}),
        "coo": preset.options.coo,
        "right_bias": preset.options.right_bias,
    }


def shared_name(path: StrPath) -> str:
    """Name a file for a report: as it was given if that is below the working folder, or else by base name."""
    return readable_name(Path(path).name if _leads_outside(path) else path)


def with_shared_names(gold: Gold) -> Gold:
    """Copy gold with its files' names fit for a report. They keep the folders that tell them apart."""
    outside = [file for file in gold.files if _leads_outside(file)]
    if not outside:
        return gold
    common = os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in outside])
    names = {readable_name(file): readable_name(os.path.relpath(file, common)) for file in outside}

    def shared_place(place: str) -> str:
        file, colon, line = place.rpartition(":")
        return names.get(file, file) + colon + line

    return replace(
        gold,
        files=[names.get(readable_name(file), file) for file in gold.files],
        sentences=[replace(sentence, place=shared_place(sentence.place)) for sentence in gold.sentences],
    )


def _leads_outside(path: StrPath) -> bool:
    return Path(path).is_absolute() or ".." in Path(path).parts
