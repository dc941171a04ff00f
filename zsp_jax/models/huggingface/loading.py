"""Load a model by its Hugging Face name or from a folder.

Importing transformers takes seconds, so it is asked only for what the folder's own files leave open.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from zsp_jax.errors import InputError
from zsp_jax.files.settings import check_choice
from zsp_jax.models.config import DTYPES, DType, EncoderConfig, RotaryConfig
from zsp_jax.models.huggingface.families import FAMILIES, Family
from zsp_jax.models.huggingface.hub import find_model, first_line
from zsp_jax.models.huggingface.tokenizer_files import load_tokenizer, read_settings, saved_pipeline
from zsp_jax.models.huggingface.weights import Params, read_weights
from zsp_jax.models.layers import ACTIVATIONS
from zsp_jax.models.local_devices import warn_of_unused_accelerator
from zsp_jax.tokens.subwords import WordSplitter


class UnsupportedModel(InputError):
    """A sound model that computes something which our encoder does not."""


@dataclass(frozen=True)
class LoadedModel:
    """A pretrained encoder: its shape, its weights, and the folder that its tokenizer is read from."""

    config: EncoderConfig
    params: Params
    folder: Path
    ties_embeddings: bool = True  # whether the token embeddings are the output layer's weights too

    @cached_property
    def tokenizer(self) -> Any:
        """The transformers tokenizer."""
        return load_tokenizer(self.folder)

    @cached_property
    def splitter(self) -> WordSplitter:
        """The splitter that turns words into this model's tokens."""
        return WordSplitter(saved_pipeline(self.folder) or self.tokenizer, self.config.vocab_size)

    def with_params(self, params: Params) -> "LoadedModel":
        """Copy the model with other weights. A tokenizer that is already loaded is shared."""
        other = copy(self)
        object.__setattr__(other, "params", params)
        return other


def load_model(name: str | Path, layers: int | None = None, dtype: DType = "float32") -> LoadedModel:
    """Load a pretrained Hugging Face model for `Encoder`, downloading it if necessary.

    Args:
        name: A folder, or a name on the hub as NAME or NAME@REVISION.
        layers: Read at most this many blocks.
        dtype: The type of the weight matrices. bfloat16 halves their memory; to train, use float32.

    Returns:
        The model's `config`, `params` and `tokenizer`.
    """
    check_choice("dtype", dtype, DTYPES)
    warn_of_unused_accelerator()
    folder = model_folder(name)
    family, config = read_config(folder)
    if layers is not None and layers < config.layers:
        config = replace(config, layers=layers, final_norm=False)
    is_tied = read_settings(folder / "config.json").get("tie_word_embeddings", family.ties_embeddings)
    return LoadedModel(config, read_weights(folder, family, config, is_tied, dtype), folder, is_tied)


def model_folder(name: str | Path) -> Path:
    """Give the local folder of a model that our encoder can run, downloaded if it is not in the cache."""
    return find_model(name, check=read_config)


def read_config(folder: Path) -> tuple[Family, EncoderConfig]:
    """Read a model folder's config.json into its family and our config. Refuses an unsupported model."""
    path = folder / "config.json"
    settings = read_settings(path)
    kind = settings.get("model_type")
    if not isinstance(kind, str) or kind not in FAMILIES:
        cause = f"the model type {kind!r} is not supported, only {', '.join(FAMILIES)}"
        raise (UnsupportedModel if isinstance(kind, str) else InputError)(path, None, cause)
    family = FAMILIES[kind]
    try:
        config = _family_config(family, settings, folder)
    except NotImplementedError as error:
        raise UnsupportedModel(path, None, str(error)) from None
    except Exception as error:  # transformers' validation has its own error types
        raise InputError(path, None, f"a setting is not valid ({first_line(error)})") from None
    for setting, value in family.fixed:
        if settings.get(setting, value) != value:
            cause = f"{setting} is {settings[setting]!r}; only {value!r} is supported"
            raise UnsupportedModel(path, None, cause)
    _check_sizes(config, path)
    if config.activation not in ACTIVATIONS:
        cause = f"the activation {config.activation!r} is not supported, only {', '.join(ACTIVATIONS)}"
        raise UnsupportedModel(path, None, cause)
    return family, config


def _family_config(family: Family, settings: dict[str, Any], folder: Path) -> EncoderConfig:
    try:
        return family.read_config(SimpleNamespace(**settings))
    except (AttributeError, KeyError, TypeError):  # an older file, which relies on transformers' defaults
        from transformers import AutoConfig

        return family.read_config(AutoConfig.from_pretrained(folder, trust_remote_code=False))


def _check_sizes(config: EncoderConfig, path: Path) -> None:
    sizes = {name: getattr(config, name) for name in ("vocab_size", "width", "layers", "heads", "max_tokens")}
    for name, size in sizes.items():
        if not isinstance(size, int) or size < 1:
            raise InputError(path, None, f"the model's {name} is {size!r}, not a positive whole number")
    if not isinstance(config, RotaryConfig):
        if config.width % config.heads:
            cause = f"a width of {config.width} does not divide into {config.heads} heads"
            raise InputError(path, None, cause)
    elif config.heads % config.key_value_heads:
        cause = f"{config.heads} heads do not divide into {config.key_value_heads} groups of queries"
        raise InputError(path, None, cause)
    elif len(config.reaches) != config.layers:
        raise InputError(
            path, None, f"there are {config.layers} layers but {len(config.reaches)} layer_types"
        )
