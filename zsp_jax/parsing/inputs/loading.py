"""Open the models that a parser reads: with our encoder if it can run them, or else with transformers."""

import hashlib
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import ml_dtypes
import numpy as np

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.reading import StrPath
from zsp_jax.models.config import DType
from zsp_jax.models.huggingface.hub import find_model
from zsp_jax.models.huggingface.loading import LoadedModel, UnsupportedModel, load_model
from zsp_jax.models.huggingface.through_pytorch import PyTorchModel
from zsp_jax.models.random_weights import random_weights
from zsp_jax.parsing.inputs.adapters import AttentionSource, PyTorchAttention
from zsp_jax.parsing.preset import Pooling, Preset, names_code

Model = LoadedModel | AttentionSource
Models = StrPath | Sequence[StrPath] | Mapping[str, StrPath | Model]

_FINGERPRINT_ROWS = 8  # of each matrix. Training changes them all, and hashing all would take seconds.


def open_model(model: StrPath | Model, layers: int | None, dtype: DType, pooling: Pooling) -> Model:
    """Load at most `layers` blocks of a named model. One that is already open is returned as it is."""
    if not isinstance(model, str | PathLike):
        return model
    name = str(model)
    if names_code(name):
        raise ZspError(
            f"the model {name} is Python code, which a preset alone never runs. "
            "If you trust it, pass it in `models`"
        )
    try:
        return load_model(name, layers, dtype=dtype)
    except UnsupportedModel as error:
        if not find_spec("torch"):
            advice = "With the pytorch extra, transformers can run it: pip install '.[pytorch]'"
            raise InputError(error.path, None, f"{error.cause}. {advice}") from None
        reason = error.cause.partition(", only")[0]
    adapter = PyTorchAttention(PyTorchModel(find_model(name)), pooling)
    note = f"{name} runs through transformers and PyTorch, in float32 on the CPU, which is slower: {reason}"
    warnings.warn(note, ZspWarning, stacklevel=2)
    return adapter


def open_models_of(preset: Preset, given: Mapping[str, StrPath | Model], dtype: DType) -> list[Model]:
    """Open a preset's models, or those `given` in their place. Refuses one that has changed since tuning."""
    given = {name if name in preset.models else full_name(name): model for name, model in given.items()}
    if given and given.keys().isdisjoint(preset.models):
        raise ZspError(f"`models` names {min(given)}, but the preset reads {', '.join(preset.models)}")
    models = []
    for index, name in enumerate(preset.models):
        depth = preset.depth(index)
        model = open_model(given.get(name, preset.pinned(index)), depth, dtype, preset.options.pooling)
        recorded = None if name in given else preset.fingerprints.get(name)
        if recorded and recorded != fingerprint(model, depth):
            raise ZspError(
                f"the weights of {name} have changed since {preset.name or 'the preset'} was trained. "
                "Train it again, or pass the model in `models` to use it all the same"
            )
        models.append(model)
    return models


def by_name(models: Models) -> Mapping[str, StrPath | Model]:
    """Key models by the names that a preset is to keep."""
    if isinstance(models, Mapping):
        return models
    names = map(full_name, [models] if isinstance(models, str | PathLike) else models)
    return {name: name for name in names}


def full_name(model: StrPath) -> str:
    """Give a folder's full path, which holds from any working folder. A name on the hub stays as it is."""
    return str(Path(model).resolve()) if Path(model).is_dir() else str(model)


def size_of(model: Model) -> tuple[int, int]:
    """Count a model's layers, and the heads in each."""
    shape = model.config if isinstance(model, LoadedModel) else model
    return shape.layers, shape.heads


def is_causal(model: Model) -> bool:
    """Say whether a model's words attend only to earlier ones."""
    return model.config.causal if isinstance(model, LoadedModel) else getattr(model, "causal", False)


def fingerprint(model: Model, layers: int) -> str:
    """Hash a sample of the matrices of a model's lowest blocks, alike in either type. An adapter has ""."""
    if not isinstance(model, LoadedModel):
        return ""
    parts = ["embeddings", *(f"block_{layer}" for layer in range(layers))]
    return fingerprint_of_weights([model.params.get(part) for part in parts])


def fingerprint_of_weights(params: Any) -> str:
    """Hash a few rows of every matrix, rounded to bfloat16."""
    digest = hashlib.sha256()
    for weight in jax.tree.leaves(params):
        if weight.ndim > 1:
            rows = np.asarray(weight)[:: max(len(weight) // _FINGERPRINT_ROWS, 1)]
            digest.update(rows.astype(ml_dtypes.bfloat16).tobytes())
    return digest.hexdigest()[:16]


def with_random_weights(model: Model) -> Model | None:
    """Make the same architecture, untrained. A user's adapter has none that we know of."""
    if isinstance(model, LoadedModel):
        return model.with_params(random_weights(model.params))
    if isinstance(model, PyTorchAttention):
        return PyTorchAttention(model.model.with_random_weights(), model.pooling)
    return None
