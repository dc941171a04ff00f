"""PyTorch's forward pass of mBERT, and the best rate of a matrix product, for benchmark_parsing.py."""

import copy
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

MBERT = "google-bert/bert-base-multilingual-cased"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

_PRODUCTS = [(512, 768, 3072), (1024, 768, 768), (1024, 3072, 768), (4096, 768, 3072), (2048, 2048, 2048)]


def forward_passes(
    sentences: Sequence[Sequence[str]], dtypes: Sequence[str]
) -> dict[tuple[str, int], Callable[[], float]]:
    """By type and batch size. Batches are sorted by length and tokenised beforehand; attention is fused."""
    tokenizer = AutoTokenizer.from_pretrained(MBERT)
    exact = AutoModel.from_pretrained(MBERT, add_pooling_layer=False, attn_implementation="sdpa").to(DEVICE)
    ids = sorted(
        tokenizer([list(words) for words in sentences], is_split_into_words=True)["input_ids"], key=len
    )
    passes: dict[tuple[str, int], Callable[[], float]] = {}
    for dtype in dtypes:
        if dtype == "int8":
            model = torch.ao.quantization.quantize_dynamic(exact, {torch.nn.Linear}, torch.qint8)
        else:
            model = exact if dtype == "float32" else copy.deepcopy(exact).to(getattr(torch, dtype))
        for size in (16, 32) if DEVICE == "cpu" else (256, 1024):
            chunks = [ids[first : first + size] for first in range(0, len(ids), size)]
            batches = [
                tokenizer.pad({"input_ids": chunk}, return_tensors="pt").to(DEVICE) for chunk in chunks
            ]
            passes[dtype, size] = partial(_seconds, partial(_forward, model, batches))
    return passes


def best_product_rate() -> float:
    """The most float32 FLOPs a second that PyTorch reaches on any of several products."""
    rates = []
    for rows, inner, columns in _PRODUCTS:
        product = partial(
            torch.mm, torch.rand(rows, inner, device=DEVICE), torch.rand(inner, columns, device=DEVICE)
        )
        rates.append(2 * rows * inner * columns / min(_seconds(product) for _ in range(4)))
    return max(rates)


def _forward(model: Any, batches: list[Any]) -> None:
    with torch.inference_mode():
        for batch in batches:
            model(**batch)


def _seconds(job: Callable[[], Any]) -> float:
    start = time.perf_counter()
    job()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start
