"""Read a Hugging Face checkpoint into the encoder's parameter tree."""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from zsp_jax.errors import InputError
from zsp_jax.models.config import DType, EncoderConfig, RotaryConfig
from zsp_jax.models.encoder import Encoder
from zsp_jax.models.huggingface.families import Family
from zsp_jax.models.huggingface.weight_files import open_checkpoint
from zsp_jax.models.sharding import needs_sharding, weight_sharding

Params = dict[str, Any]

_THREADS = 4
_TRANSPOSE_ROWS = 64
# Of tied weights a file holds only one, which may be the output layer's.
_OUTPUT_LAYERS = (
    "cls.predictions.decoder.weight",
    "decoder.weight",
    "generator_lm_head.weight",
    "lm_head.decoder.weight",
    "lm_head.weight",
    "lm_loss.weight",
    "pred_layer.proj.weight",
    "vocab_projector.weight",
)


class _Source(NamedTuple):
    """Where one of our parameters lies in the checkpoint, and the shape it must have there."""

    name: str
    shape: tuple[int, ...]


def read_weights(
    folder: Path, family: Family, config: EncoderConfig, is_tied: bool = False, dtype: DType = "float32"
) -> Params:
    """Read the encoder's weights onto the device: matrices as `dtype`, and norms and biases as float32.

    Tensors are read and cast on the host a few at a time, so no memory ever holds two copies of the model.
    A model too large for one device goes straight to its shards.
    """
    stored = {_standard_name(name, family): read for name, read in open_checkpoint(folder).items()}
    sources = (
        _rotary_sources(family, config) if isinstance(config, RotaryConfig) else _sources(family, config)
    )
    for name in _OUTPUT_LAYERS:
        if is_tied and name in stored:
            stored.setdefault(sources["embeddings/tokens"].name, stored[name])
    matrix_type = jnp.dtype(dtype)
    count = sum(math.prod(source.shape) for source in sources.values())
    sharded = needs_sharding(count * matrix_type.itemsize)

    def fetch(name: str) -> np.ndarray:
        if name not in stored:
            raise InputError(folder, None, f"the weight {name} is missing")
        return stored[name]()

    def load(path: str, source: _Source) -> jax.Array:
        tensor = family.tensor(fetch, source.name)
        if tensor.shape != source.shape:
            cause = (
                f"the weight {source.name} has shape {tensor.shape}, but config.json implies {source.shape}"
            )
            raise InputError(folder, None, cause)
        weight_type = matrix_type if tensor.ndim > 1 else np.dtype(np.float32)
        weight = _aligned_copy(tensor.T if path.endswith("/kernel") else tensor, weight_type)
        return jax.device_put(weight, weight_sharding(weight.shape) if sharded else None)

    with ThreadPoolExecutor(_THREADS) as pool:
        params = dict(zip(sources, pool.map(load, sources, sources.values()), strict=True))
    return traverse_util.unflatten_dict(params, sep="/")


def read_output_embeddings(folder: Path, like: jax.Array) -> jax.Array:
    """Read a decoder's untied output layer, in the type and placement of its token embeddings."""
    read = open_checkpoint(folder).get("lm_head.weight")
    if read is None:
        raise InputError(folder, None, "it was saved without lm_head.weight, the layer that predicts tokens")
    tensor = read()
    if tensor.shape != like.shape:
        cause = f"the weight lm_head.weight has shape {tensor.shape}, but config.json implies {like.shape}"
        raise InputError(folder, None, cause)
    return jax.device_put(_aligned_copy(tensor, like.dtype), like.sharding)


def _standard_name(name: str, family: Family) -> str:
    """Without the prefix that a task model adds, and with early BERT's gamma and beta renamed."""
    return name.removeprefix(f"{family.prefix}.").replace(".gamma", ".weight").replace(".beta", ".bias")


def _sources(family: Family, config: EncoderConfig) -> dict[str, _Source]:
    width, narrow = config.width, config.embedding_width or config.width
    tables = {"tokens": config.vocab_size, "types": config.token_types}
    tables["positions"] = config.max_tokens + config.position_offset
    products = {"expand": (config.feed_forward, width), "contract": (width, config.feed_forward)}
    products["projection"] = (width, narrow)
    unused = {"projection": narrow == width, "final_norm": not config.final_norm}

    sources = {}
    for ours, theirs in family.modules.items():
        kind = ours.rpartition("/")[2]
        if unused.get(kind):
            continue
        for layer in range(config.layers if "{}" in ours else 1):
            path, module = ours.format(layer), theirs.format(layer)
            if kind in tables:
                sources[path] = _Source(f"{module}.weight", (tables[kind], narrow))
            elif kind.endswith("_bias"):
                sources[path] = _Source(module, (config.heads, width // config.heads))
            elif kind.endswith("norm"):
                size = narrow if path.startswith("embeddings") else width
                sources[f"{path}/scale"] = _Source(f"{module}.weight", (size,))
                sources[f"{path}/bias"] = _Source(f"{module}.bias", (size,))
            else:
                shape = products.get(kind, (width, width))
                sources[f"{path}/kernel"] = _Source(f"{module}.weight", shape)
                if not (config.relative_positions and "/attention/" in path):
                    sources[f"{path}/bias"] = _Source(f"{module}.bias", shape[:1])
    return sources


def _rotary_sources(family: Family, config: RotaryConfig) -> dict[str, _Source]:
    """These families differ in which biases and norms they have, so the encoder is asked what it needs."""
    tokens = np.zeros((1, 1), np.int32)
    needed = jax.eval_shape(Encoder(config).init, jax.random.key(0), tokens, tokens, tokens)["params"]
    modules = {}
    for ours, theirs in family.modules.items():
        for layer in range(config.layers):
            modules[ours.format(layer)] = theirs.format(layer)

    sources = {}
    for path, weight in traverse_util.flatten_dict(needed, sep="/").items():
        parent, _, leaf = path.rpartition("/")
        name = f"{modules.get(path) or modules[parent]}.{'bias' if leaf == 'bias' else 'weight'}"
        sources[path] = _Source(name, weight.shape[::-1] if leaf == "kernel" else weight.shape)
    return sources


def _aligned_copy(tensor: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Copy to a 64-byte boundary, from which JAX on a CPU adopts an array without copying it again."""
    spare = np.empty(tensor.size + 64 // dtype.itemsize, dtype)
    start = -spare.ctypes.data % 64 // dtype.itemsize
    copy = spare[start : start + tensor.size].reshape(tensor.shape)
    if tensor.flags.c_contiguous:
        copy[...] = tensor
    else:  # a transpose is several times faster in strips that stay in the processor's cache
        for at in range(0, tensor.shape[-1], _TRANSPOSE_ROWS):
            copy[..., at : at + _TRANSPOSE_ROWS] = tensor[..., at : at + _TRANSPOSE_ROWS]
    return copy
