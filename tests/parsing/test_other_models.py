"""Architectures that run through transformers, and a user's own code named in a flag."""

import pickle
import sys

import numpy as np
import pytest
from family_models import BERT_SHAPE, VOCAB_SIZE, split_byte_pairs
from parsing_samples import make_preset, random_sentences, write_gold
from safetensors.torch import load_file, save_file

from zsp_jax import InputError, Parser, ZspWarning
from zsp_jax.arrays import word_attention
from zsp_jax.cli.main import main
from zsp_jax.models.huggingface.through_pytorch import PyTorchModel
from zsp_jax.parsing.inputs import loading

OWN_CODE = """
import numpy as np
from zsp_jax.arrays import inside_sums

class ByLength:
    layers, heads = 1, 1

    def fits(self, sentences):
        return [True] * len(sentences)

    def attention(self, sentences, heads):
        lengths = [np.array([len(word) for word in words]) for words in sentences]
        return [np.stack([found[:, None] == found] * len(heads)).astype(np.float32) for found in lengths]

def agreement(attention, length):
    return inside_sums(2 * attention - 1)

def no_chart(attention, length):
    return attention
"""


@pytest.fixture
def neox(tmp_path):
    """Pythia's architecture, which our encoder lacks."""
    from transformers import GPTNeoXConfig, GPTNeoXForCausalLM

    GPTNeoXForCausalLM(GPTNeoXConfig(vocab_size=VOCAB_SIZE, **BERT_SHAPE)).save_pretrained(tmp_path / "neox")
    split_byte_pairs(tmp_path / "neox")
    return tmp_path / "neox"


def test_transformers_gives_the_trees_that_our_encoder_gives(tiny_bert):
    sentences, preset = random_sentences(8, 8), make_preset(tiny_bert)
    adapter = loading.PyTorchAttention(PyTorchModel(tiny_bert), "mean")
    through_pytorch = Parser.load(preset, models={str(tiny_bert): pickle.loads(pickle.dumps(adapter))})
    assert list(through_pytorch.parse_all(sentences)) == list(Parser.load(preset).parse_all(sentences))
    assert adapter.fits([["old"] * 126, ["old"] * 127]) == [True, False] and not adapter.causal

    ((ids, word_index),) = adapter.model.splitter.split([["cats", "old", "up"]])
    for pooling in ("first", "last"):
        adapter.pooling = pooling
        expected = word_attention(adapter.model.attention(ids)[0, :1], np.array(word_index), 3, pooling)
        np.testing.assert_allclose(
            adapter.attention([["cats", "old", "up"]], [(1, 1)])[0], expected, atol=1e-6
        )


def test_another_architecture_runs_with_a_note(neox):
    with pytest.warns(ZspWarning, match="slower: the model type 'gpt_neox' is not supported$"):
        source = loading.open_model(str(neox), None, "float32", "mean")
    assert (source.layers, source.heads, source.causal) == (2, 4, True)
    own, untrained = (
        model.attention([["a", "b"]], [(1, 1)]) for model in (source, loading.with_random_weights(source))
    )
    assert not np.array_equal(own, untrained)


def test_without_pytorch_the_extra_is_named(neox, monkeypatch):
    monkeypatch.setattr(loading, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="'gpt_neox' is not supported.*the pytorch extra"):
        Parser.load(make_preset(neox))


def test_a_missing_weight_is_not_made_up(neox):
    tensors = load_file(neox / "model.safetensors")
    save_file({name: tensors[name] for name in tensors if ".1.mlp" not in name}, neox / "model.safetensors")
    with pytest.raises(InputError, match=r"layers\.1\.mlp.* is missing"):
        PyTorchModel(neox)


def test_a_models_own_code_is_never_run(neox):
    (neox / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    (neox / "own.py").write_text(f"open({str(neox / 'ran')!r}, 'w')")
    with pytest.raises(InputError):
        Parser.load(make_preset(neox))
    assert not (neox / "ran").exists()


def test_only_a_flag_imports_code(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own_code.py").write_text(OWN_CODE)
    write_gold(tmp_path / "gold", [["a", "b", "cc", "dd"], ["cc", "dd", "a", "b"]])
    model, score = ["--model", "own_code:ByLength"], ["--score", "own_code:agreement"]
    assert main(["select", "gold", *model, *score, "-o", "own.json"]) == 0
    del sys.modules["own_code"]

    parse = ["parse", "--preset", "own.json", "--text", "a b c dd ee"]
    assert main(parse) == 1 and "own_code" not in sys.modules
    assert "which a preset alone never runs" in capsys.readouterr().err
    assert main([*parse, *model]) == 1
    assert "pass it in --score" in capsys.readouterr().err
    assert main([*parse, *score]) == 1
    assert "pass it in --model" in capsys.readouterr().err
    assert main([*parse, *model, *score]) == 0
    assert "(X (X dd) (X ee))" in capsys.readouterr().out

    for flags, message in [
        (["--model", "own_code:np"], "is not a model adapter"),
        (["--model", "own_code:Missing"], "importing own_code:Missing failed"),
        ([*model, "--score", "own_code:no_chart"], "a chart has one more each way"),
    ]:
        assert main(["heads", "gold", *flags]) == 1
        assert message in capsys.readouterr().err
    del sys.modules["own_code"]
