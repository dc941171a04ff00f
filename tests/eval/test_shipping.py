"""The scripts that make the shipped presets replace files that zsp has no record of."""

import runpy
import shutil
from dataclasses import replace
from pathlib import Path

from zsp_jax.parsing.preset import SHIPPED, Preset

save_shipped = runpy.run_path(str(Path(__file__).parents[2] / "eval/presets/shipping.py"))["save_shipped"]


def test_a_preset_replaces_its_own_two_files_and_no_other(tmp_path):
    names = [
        "multi-probe-fast.json",
        "multi-probe-fast.safetensors",
        "multi-probe.json",
        "multi-probe.safetensors",
    ]
    for name in names:
        shutil.copy(SHIPPED / name, tmp_path)
    old = Preset.load(tmp_path / "multi-probe.json")
    retrained = replace(old, tensors={name: tensor + 1 for name, tensor in old.tensors.items()})

    save_shipped(retrained, "multi-probe", tmp_path)

    assert sorted(path.name for path in tmp_path.iterdir()) == names
    assert Preset.load(tmp_path / "multi-probe.json") == retrained != old
    assert Preset.load(tmp_path / "multi-probe-fast.json") == Preset.load("multi-probe-fast")
