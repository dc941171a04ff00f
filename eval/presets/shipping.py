"""Put a preset into the package."""

from pathlib import Path

from zsp_jax.files.writing import whole_folder
from zsp_jax.parsing.preset import SHIPPED, Preset


def save_shipped(preset: Preset, name: str, folder: Path = SHIPPED) -> None:
    """Replace the shipped preset `name` and its weights. Version control keeps the earlier ones.

    `Preset.save` would refuse a file that came with the checkout, and would leave its old weights behind.
    """
    with whole_folder(folder, last=f"{name}.json", stale=[f"{name}.*safetensors"]) as draft:
        preset.save(draft / f"{name}.json")
