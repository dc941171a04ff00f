"""Load a model by its Hugging Face name or from a folder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from zsp_jax.errors import ZspError
from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.families import FAMILIES
from zsp_jax.models.weights import Params, read_weights


@dataclass(frozen=True)
class LoadedModel:
    config: EncoderConfig
    params: Params
    tokenizer: Any


def load_model(name: str | Path, layers: int | None = None) -> LoadedModel:
    """The encoder of a pretrained model; with `layers`, no more than that many blocks are read."""
    from transformers import AutoConfig, AutoTokenizer

    folder = model_folder(name)
    source = AutoConfig.from_pretrained(folder)
    if source.model_type not in FAMILIES:
        raise ZspError(f"{name}: {source.model_type!r} models are not supported, only {', '.join(FAMILIES)}")
    family = FAMILIES[source.model_type]
    config = family.read_config(source)
    config = replace(config, layers=min(layers or config.layers, config.layers))
    params = read_weights(folder / "model.safetensors", family, config)
    return LoadedModel(config, params, AutoTokenizer.from_pretrained(folder, add_prefix_space=True))


def model_folder(name: str | Path) -> Path:
    """The local folder of a model, downloaded if it is not in the cache."""
    from huggingface_hub import snapshot_download

    if Path(name).is_dir():
        return Path(name)
    patterns = ["*.json", "*.txt", "*.model", "model.safetensors"]
    for cached in (True, False):
        try:
            folder = snapshot_download(
                str(name), allow_patterns=patterns, ignore_patterns="*/*", local_files_only=cached
            )
            if (Path(folder) / "model.safetensors").exists():
                return Path(folder)
        except Exception as error:
            if not cached:
                raise ZspError(f"{name} is not a folder and could not be downloaded: {error}") from None
    raise ZspError(f"{name} has no model.safetensors")
