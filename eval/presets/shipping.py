"""Put a preset into the package: python eval/presets/shipping.py RUN/preset.json NAME"""

import argparse
from pathlib import Path

from zsp_jax.files.writing import whole_folder
from zsp_jax.parsing.preset import SHIPPED, Preset


def save_shipped(preset: Preset, name: str, folder: Path = SHIPPED) -> None:
    """Replace the shipped preset `name` and its weights. Version control keeps the earlier ones.

    `Preset.save` would refuse a file that came with the checkout, and would leave its old weights behind.
    """
    with whole_folder(folder, last=f"{name}.json", stale=[f"{name}.*safetensors"]) as draft:
        preset.save(draft / f"{name}.json")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset")
    parser.add_argument("name")
    args = parser.parse_args()
    save_shipped(Preset.load(args.preset), args.name)
