"""Time the same work in transformers and PyTorch, on one device: fused attention, and little padding."""

from typing import Any

import numpy as np
import torch
from transformers import BertConfig, BertForMaskedLM, BertModel

from zsp_jax.checking.results import Timing, process_peak_bytes, time_runs
from zsp_jax.checking.workload import (
    TAGS,
    Workload,
    made_up_tokens,
    parsing_flops,
    training_flops,
    training_labels,
)
from zsp_jax.errors import ZspError
from zsp_jax.models.config import DType, EncoderConfig
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences

_PARSING_BATCH = {"cpu": 32, "cuda": 512}


def time_parsing(workload: Workload, dtype: DType, device: str) -> Timing:
    """Time only the encoder's forward pass, to the parser's depth, on batches that are sorted by length."""
    _check_available(device)
    config = _bert_config(workload.parsing_config, workload.parsed_blocks)
    model = BertModel(config, add_pooling_layer=False).to(device, getattr(torch, dtype)).eval()
    sentences = made_up_tokens(workload.parsed_sentences)
    order, size = np.argsort(sentences.lengths), _PARSING_BATCH[device]
    batches = [_inputs(sentences.take(order[at : at + size]), device) for at in range(0, len(order), size)]

    def run() -> None:
        with torch.inference_mode():
            for batch in batches:
                model(**batch)
        _wait_for(device)

    seconds = time_runs(run, workload.seconds)
    work = len(sentences), len(sentences.ids), parsing_flops(workload, sentences)
    return Timing(1, *work, *seconds, _peak_bytes(device))


def time_training(workload: Workload, dtype: DType, device: str) -> Timing:
    """Time tagBERT's step with logits only at the targets, and fused AdamW.

    The batch has our tokens in rows without padding, which is the most that grouping by length can achieve.
    """
    _check_available(device)
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")  # TF32, as JAX trains
    model = BertForMaskedLM(_bert_config(workload.training_config, workload.layers)).to(device).train()
    tagger = torch.nn.Linear(workload.width, TAGS).to(device)
    optimizer = torch.optim.AdamW([*model.parameters(), *tagger.parameters()], 1e-5, fused=True)

    sentences = made_up_tokens(workload.trained_sentences)
    rows, length = len(sentences), len(sentences.ids) // len(sentences)
    ids = torch.tensor(sentences.ids[: rows * length], dtype=torch.long, device=device).reshape(rows, length)
    words, tags = (_targets(labels[: rows * length], device) for labels in training_labels(sentences))

    def loss_of(classifier: Any, states: Any, targets: tuple[Any, Any]) -> Any:
        places, labels = targets
        return torch.nn.functional.cross_entropy(classifier(states.flatten(0, 1)[places]), labels)

    def run() -> None:
        for _ in range(workload.steps_at_once):
            with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
                hidden = model.bert(ids, output_hidden_states=True).hidden_states
                loss = loss_of(model.cls, hidden[-1], words) + loss_of(
                    tagger, hidden[workload.tag_block], tags
                )
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        _wait_for(device)

    seconds = time_runs(run, workload.seconds)
    steps, share = workload.steps_at_once, rows * length / len(sentences.ids)
    work = steps * rows, steps * rows * length, steps * share * training_flops(workload, sentences)
    return Timing(1, *work, *seconds, _peak_bytes(device))


def _check_available(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise ZspError("this build of PyTorch does not see the GPU")


def _bert_config(config: EncoderConfig, layers: int) -> Any:
    return BertConfig(
        vocab_size=config.vocab_size,
        hidden_size=config.width,
        num_hidden_layers=layers,
        num_attention_heads=config.heads,
        intermediate_size=config.feed_forward,
        attn_implementation="sdpa",
    )


def _inputs(sentences: TokenizedSentences, device: str) -> dict[str, Any]:
    is_real = np.arange(sentences.lengths.max()) < sentences.lengths[:, None]
    ids = np.zeros(is_real.shape, int)
    ids[is_real] = sentences.ids
    return {
        "input_ids": torch.tensor(ids, device=device),
        "attention_mask": torch.tensor(is_real, device=device),
    }


def _targets(labels: np.ndarray, device: str) -> tuple[Any, Any]:
    places = np.flatnonzero(labels != NO_LABEL)
    return torch.tensor(places, device=device), torch.tensor(labels[places], dtype=torch.long, device=device)


def _wait_for(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def _peak_bytes(device: str) -> int:
    return torch.cuda.max_memory_allocated() if device == "cuda" else process_peak_bytes()
