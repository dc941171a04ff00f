"""Every architecture against PyTorch, on two sentences packed into one row."""

import json

import jax
import numpy as np
import pytest
import torch
from family_models import MODELS, write_model

from zsp_jax.models.encoder import Encoder
from zsp_jax.models.huggingface.loading import load_model

SENTENCES = [["The", "old", "ferry", "leaves", "before", "dawn", "."], ["café", "(", "closed", ")"]]

REAL_MODELS = [
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "google-bert/bert-base-german-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/roberta-large",
    "FacebookAI/xlm-roberta-base",
    "distilbert/distilbert-base-uncased",
    "distilbert/distilbert-base-multilingual-cased",
    "openai-community/gpt2",
    "answerdotai/ModernBERT-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]


def packed_outputs(model):
    """For each sentence: its ids, hidden states and attention, cut from the row they shared."""
    sentences = [ids for ids, _ in model.splitter.split(SENTENCES)]
    row = [(id_, at, number) for number, ids in enumerate(sentences, 1) for at, id_ in enumerate(ids)]
    arrays = np.array([row + [(0, 0, 0)] * 3]).transpose(2, 0, 1)
    with jax.default_matmul_precision("highest"):
        output = jax.jit(Encoder(model.config).apply)({"params": model.params}, *arrays)
    hidden, attention = np.concatenate(output.hidden), np.concatenate(output.attention)
    start = 0
    for ids in sentences:
        own = slice(start, start := start + len(ids))
        yield ids, hidden[:, own], attention[:, :, own, own]


def pytorch_outputs(reference, ids):
    with torch.no_grad():
        output = reference.base_model(torch.tensor([ids]), output_attentions=True, output_hidden_states=True)
    return torch.cat(output.hidden_states).numpy(), torch.cat(output.attentions).numpy()


@pytest.mark.parametrize("name", [name for name in MODELS if name != "flaubert-large"])
def test_small_random_model_matches_pytorch(name, tmp_path):
    reference = write_model(name, tmp_path)
    for ids, hidden, attention in packed_outputs(load_model(tmp_path)):
        their_hidden, their_attention = pytorch_outputs(reference, ids)
        np.testing.assert_allclose(hidden, their_hidden, atol=1e-4)
        np.testing.assert_allclose(attention, their_attention, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("gpt2", {"is_causal": False}),
        ("qwen2", {"is_causal": False}),
        ("mistral", {"layer_types": ["full_attention", "sliding_attention"], "head_dim": 8}),
    ],
)
def test_settings_that_change_what_a_token_sees_are_followed(name, settings, tmp_path):
    from transformers import AutoModel

    write_model(name, tmp_path)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    reference = AutoModel.from_pretrained(tmp_path, attn_implementation="eager")
    ids, _, attention = next(packed_outputs(load_model(tmp_path)))
    np.testing.assert_allclose(attention, pytorch_outputs(reference, ids)[1], atol=1e-5)


def test_pre_norm_flaubert_matches_pytorch_modules(tmp_path):
    """transformers cannot return this variant's attention, so its modules are called one by one."""
    reference = write_model("flaubert-large", tmp_path).requires_grad_(False)
    for ids, hidden, attention in packed_outputs(load_model(tmp_path)):
        x = reference.embeddings(torch.tensor([ids])) + reference.position_embeddings.weight[: len(ids)]
        x = reference.layer_norm_emb(x)
        for layer in range(2):
            attend, mask = reference.attentions[layer], torch.ones(1, len(ids))
            update, weights = attend(reference.layer_norm1[layer](x), mask, output_attentions=True)
            x = x + update
            x = x + reference.ffns[layer](reference.layer_norm2[layer](x))
            np.testing.assert_allclose(attention[layer], weights[0], atol=1e-5)
            np.testing.assert_allclose(hidden[layer + 1], x[0], atol=1e-4)


def test_fewer_layers_change_no_state(tmp_path):
    reference = write_model("gpt2", tmp_path)
    model = load_model(tmp_path, layers=1)
    assert set(model.params) == {"embeddings", "block_0"}
    ids, hidden, _ = next(packed_outputs(model))
    np.testing.assert_allclose(hidden, pytorch_outputs(reference, ids)[0][:2], atol=1e-4)


@pytest.mark.hub
@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_weights_match_pytorch(name):
    from transformers import AutoModel

    model = load_model(name)
    reference = AutoModel.from_pretrained(model.folder, attn_implementation="eager", dtype=torch.float32)
    for ids, hidden, attention in packed_outputs(model):
        their_hidden, their_attention = pytorch_outputs(reference, ids)
        print(name, abs(hidden - their_hidden).max(), abs(attention - their_attention).max())
        # With norms before the sublayers, states reach thousands, where float32 values are 2e-4 apart.
        tolerance = 2e-6 * abs(their_hidden).max() if model.config.pre_norm else 1e-4
        np.testing.assert_allclose(hidden, their_hidden, atol=tolerance, rtol=0)
        np.testing.assert_allclose(attention, their_attention, atol=1e-4, rtol=0)
