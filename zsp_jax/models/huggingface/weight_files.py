"""The file formats that pretrained weights come in, each read as tensors under PyTorch's names."""

import json
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors import SafetensorError, safe_open

from zsp_jax.errors import InputError

# Each tensor is read when its function is called, so unused layers cost nothing.
Checkpoint = dict[str, Callable[[], np.ndarray]]

# In order of preference. A sharded checkpoint has NAME.index.json instead.
WEIGHT_FILES = ("model.safetensors", "flax_model.msgpack", "pytorch_model.bin")

_FLOAT_TYPES = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}


def weight_files(folder: Path) -> list[Path]:
    """Give the checkpoint's file or shards; none if the folder has no weights."""
    for name in WEIGHT_FILES:
        if (folder / name).is_file():
            return [folder / name]
        if shards := listed_shards(folder, name):
            return shards
    return []


def listed_shards(folder: Path, name: str) -> list[Path]:
    """List the shards that the index of this weight file names; none if it has no index."""
    index = folder / f"{name}.index.json"
    if not index.is_file():
        return []
    try:
        shards = json.loads(index.read_bytes())["weight_map"].values()
        return sorted({folder / Path(shard).name for shard in shards})
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(index, None, "this is not a JSON index with a weight_map") from None


def open_checkpoint(folder: Path) -> Checkpoint:
    """Open all the weight files of a model folder, as one mapping by tensor name."""
    files = weight_files(folder)
    if not files:
        raise InputError(folder, None, f"found no weights; expected one of {', '.join(WEIGHT_FILES)}")
    checkpoint: Checkpoint = {}
    for file in files:
        if not file.is_file():
            raise InputError(file, None, "the index lists this shard, but it is missing")
        reader = {".msgpack": _open_msgpack, ".bin": _open_pytorch}.get(file.suffix, _open_safetensors)
        checkpoint |= reader(file)
    return checkpoint


def _open_safetensors(path: Path) -> Checkpoint:
    """The library checks the file. Mapping each tensor ourselves saves its copy, half the loading time."""
    try:
        safe_open(path, framework="numpy")
    except SafetensorError as error:
        raise _damaged(path, error) from None
    with open(path, "rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        data_start = stream.tell()

    def mapped(name: str) -> np.ndarray:
        entry = header[name]
        if entry["dtype"] not in _FLOAT_TYPES:
            raise InputError(path, None, f"{name} is {entry['dtype']}; quantised weights are not supported")
        offset = data_start + entry["data_offsets"][0]
        return np.asarray(np.memmap(path, _FLOAT_TYPES[entry["dtype"]], "r", offset, tuple(entry["shape"])))

    return {name: partial(mapped, name) for name in header if name != "__metadata__"}


def _open_msgpack(path: Path) -> Checkpoint:
    from flax import serialization, traverse_util

    try:
        tensors = traverse_util.flatten_dict(serialization.msgpack_restore(path.read_bytes()))
    except (ValueError, TypeError, AssertionError) as error:
        raise _damaged(path, error) from None
    checkpoint: Checkpoint = {}
    for (*module, leaf), tensor in tensors.items():
        name = ".".join([*module, "weight" if leaf in ("kernel", "embedding", "scale") else leaf])
        checkpoint[name] = partial(np.asarray, tensor.T if leaf == "kernel" else tensor)
    return checkpoint


def _open_pytorch(path: Path) -> Checkpoint:
    try:
        import torch
    except ImportError:
        raise InputError(
            path, None, "this format needs PyTorch: pip install torch, or the pytorch extra"
        ) from None
    try:
        # weights_only refuses a pickle that would run code. Only files from PyTorch 1.6 on can be mapped.
        tensors = torch.load(
            path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path)
        ).items()
    except Exception as error:  # a damaged pickle raises almost anything
        raise _damaged(path, f"{type(error).__name__}; only plain tensors are loaded") from None

    def to_numpy(tensor: "torch.Tensor") -> np.ndarray:
        return tensor.detach().float().numpy()

    return {name: partial(to_numpy, tensor) for name, tensor in tensors}


def _damaged(path: Path, reason: object) -> InputError:
    with open(path, "rb") as stream:
        if stream.read(23) == b"version https://git-lfs":
            return InputError(path, None, "this is a Git LFS pointer; fetch the weights with `git lfs pull`")
    return InputError(path, None, f"the weights are damaged or cut short ({reason})")
