"""PyTorch's forward pass of a preset's models, for benchmark_parsing.py."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

from zsp_jax.models.huggingface.loading import model_folder

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH_SIZES = (16, 32) if DEVICE == "cpu" else (256, 1024)


def forward_passes(
    blocks: Mapping[str, int], sentences: Sequence[Sequence[str]], dtype: str
) -> dict[int, Callable[[], float]]:
    """Give, for each batch size, a job that times the lowest `blocks` of each named model.

    Batches are tokenised and sorted by length beforehand, and attention is fused.
    """
    work: dict[int, list[tuple[Any, Any]]] = {size: [] for size in BATCH_SIZES}
    for name, layers in blocks.items():
        folder = model_folder(name)
        tokenizer = AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
        model = AutoModel.from_pretrained(folder, num_hidden_layers=layers, attn_implementation="sdpa")
        model.pooler = None
        model.to(DEVICE, getattr(torch, dtype))
        encoded = tokenizer([list(words) for words in sentences], is_split_into_words=True)
        ids = sorted(encoded["input_ids"], key=len)
        for size, batches in work.items():
            for first in range(0, len(ids), size):
                batch = tokenizer.pad({"input_ids": ids[first : first + size]}, return_tensors="pt")
                batches.append((model, batch.to(DEVICE)))
    return {size: partial(_seconds, batches) for size, batches in work.items()}


def _seconds(batches: Sequence[tuple[Any, Any]]) -> float:
    started = time.perf_counter()
    with torch.inference_mode():
        for model, batch in batches:
            model(**batch)
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started
