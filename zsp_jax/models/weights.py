"""Read a Hugging Face checkpoint into the encoder's parameter tree."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from safetensors import SafetensorError, safe_open

from zsp_jax.errors import InputError
from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.families import Family

Params = dict[str, Any]

# Our leaf names, and what a module's tensor may be called there. Early BERT files say gamma and beta.
_LEAVES = {"weight": ("weight", "gamma"), "bias": ("bias", "beta")}


def read_weights(path: Path, family: Family, config: EncoderConfig) -> Params:
    """Tensors are read one at a time, so memory never holds two copies of the model."""
    params: Params = {}
    try:
        with safe_open(path, framework="numpy") as stored:
            names = {name.removeprefix(f"{family.prefix}."): name for name in stored.keys()}  # noqa: SIM118

            def read(module: str, leaf: str) -> jax.Array:
                for alias in _LEAVES[leaf]:
                    if f"{module}.{alias}" in names:
                        return jnp.asarray(stored.get_tensor(names[f"{module}.{alias}"]), jnp.float32)
                raise InputError(path, None, f"the weight {module}.{leaf} is missing")

            for ours, theirs in family.modules.items():
                for layer in range(config.layers if "{}" in ours else 1):
                    *parents, name = ours.format(layer).split("/")
                    module = theirs.format(layer)
                    node = params
                    for parent in parents:
                        node = node.setdefault(parent, {})
                    if name in ("tokens", "positions", "types"):
                        node[name] = read(module, "weight")
                    elif name.endswith("norm"):
                        node[name] = {"scale": read(module, "weight"), "bias": read(module, "bias")}
                    else:
                        node[name] = {"kernel": read(module, "weight").T, "bias": read(module, "bias")}
    except SafetensorError as error:
        raise InputError(path, None, f"not a whole safetensors file ({error})") from None
    return params
