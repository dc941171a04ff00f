import json
import os
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
import torch
from family_models import write_model
from flax import serialization, traverse_util
from huggingface_hub.errors import LocalEntryNotFoundError
from huggingface_hub.utils import filter_repo_objects
from safetensors.torch import save_file

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.models import local_devices
from zsp_jax.models.huggingface.export import check_exportable
from zsp_jax.models.huggingface.loading import UnsupportedModel, load_model
from zsp_jax.tokens.subwords import WordSplitter


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    return folder, write_model("bert", folder)


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / "model")


def assert_same(params, expected, atol=0.0):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=atol), params, expected)


def edit_config(folder, drop=(), **changes):
    settings = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(
        json.dumps({key: settings[key] for key in settings if key not in drop})
    )


def write_sharded(model, folder):
    model.save_pretrained(folder, max_shard_size="20KB")
    assert len(list(folder.glob("model-*.safetensors"))) > 2


def write_msgpack(model, folder):
    """As the Flax models of transformers 4 did: kernels transposed, and leaves named by their module."""
    tensors = {}
    for name, module in model.named_modules():
        for leaf, tensor in module.named_parameters(recurse=False):
            if leaf == "weight":
                leaf = {"Embedding": "embedding", "LayerNorm": "scale"}.get(type(module).__name__, "kernel")
            array = tensor.detach().numpy()
            tensors[(*name.split("."), leaf)] = array.T if leaf == "kernel" else array
    (folder / "flax_model.msgpack").write_bytes(serialization.to_bytes(traverse_util.unflatten_dict(tensors)))


def write_pytorch(model, folder):
    torch.save(model.state_dict(), folder / "pytorch_model.bin")


def write_early_pytorch(model, folder):
    tensors = {
        name.replace("LayerNorm.weight", "LayerNorm.gamma").replace(
            "LayerNorm.bias", "LayerNorm.beta"
        ): tensor
        for name, tensor in model.state_dict().items()
    }
    torch.save(tensors, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)


@pytest.mark.parametrize("write", [write_sharded, write_msgpack, write_pytorch, write_early_pytorch])
def test_every_format_gives_the_same_weights(write, saved, folder):
    (folder / "model.safetensors").unlink()
    write(saved[1], folder)
    assert_same(load_model(folder).params, load_model(saved[0]).params)


def test_gpt2_from_msgpack(tmp_path):
    model = write_model("gpt2", tmp_path)
    expected = load_model(tmp_path).params
    (tmp_path / "model.safetensors").unlink()
    write_msgpack(model, tmp_path)
    assert_same(load_model(tmp_path).params, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_become_float32(dtype, saved, folder):
    save_file(
        {name: tensor.to(dtype) for name, tensor in saved[1].state_dict().items()},
        folder / "model.safetensors",
    )
    params = load_model(folder).params
    assert {leaf.dtype for leaf in jax.tree.leaves(params)} == {np.dtype("float32")}
    assert_same(params, load_model(saved[0]).params, atol=0.01)


@pytest.mark.parametrize("write", [None, write_msgpack, write_pytorch])
def test_a_cut_file_is_named(write, saved, folder):
    if write:
        (folder / "model.safetensors").unlink()
        write(saved[1], folder)
    (file,) = folder.glob("*model.*")
    file.write_bytes(file.read_bytes()[:9000])
    with pytest.raises(ZspError, match=f"{file.name}: the weights are damaged"):
        load_model(folder)


def test_a_pickle_of_anything_but_tensors_is_refused(folder):
    (folder / "model.safetensors").unlink()
    torch.save({"weights": ZspError("not a tensor")}, folder / "pytorch_model.bin")
    with pytest.raises(ZspError, match="only plain tensors"):
        load_model(folder)


def test_the_pytorch_format_names_its_extra(saved, folder, monkeypatch):
    (folder / "model.safetensors").unlink()
    write_pytorch(saved[1], folder)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ZspError, match="the pytorch extra"):
        load_model(folder)


def test_a_missing_shard_is_named(saved, folder):
    (folder / "model.safetensors").unlink()
    write_sharded(saved[1], folder)
    next(folder.glob("model-00002*")).unlink()
    with pytest.raises(ZspError, match="model-00002.*missing"):
        load_model(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "t5"}, "'t5' is not supported, only bert"),
        ({"position_embedding_type": "relative_key"}, "only 'absolute'"),
        ({"hidden_act": "mish"}, "activation 'mish'"),
        ({"num_hidden_layers": 3}, r"encoder\.layer\.2\..* is missing"),
        ({"intermediate_size": 64}, r"has shape \(48, 32\), but config.json implies \(64, 32\)"),
        ({"num_attention_heads": 5}, "5 heads"),
        ({"model_type": "roberta", "pad_token_id": None}, "a setting is not valid"),
        ({"hidden_size": "wide"}, "width"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(changes, message, folder):
    edit_config(folder, **changes)
    with pytest.raises(ZspError, match=message):
        load_model(folder)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", "{", "not valid JSON"),
        ("model.safetensors", None, "found no weights"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("vocab.txt", None, "found no tokenizer"),
    ],
)
def test_an_incomplete_folder_is_refused(file, content, message, folder):
    (folder / file).unlink()
    if content:
        (folder / file).write_text(content)
    with pytest.raises(ZspError, match=message):
        load_model(folder).splitter.pieces(["old"])


def test_an_old_config_gets_transformers_defaults(saved, folder):
    edit_config(folder, drop=["layer_norm_eps", "hidden_act"])
    assert load_model(folder).config == load_model(saved[0]).config


def test_tokenizer_settings_override_the_saved_pipeline(folder):
    lowercasing = load_model(folder)
    lowercasing.tokenizer.save_pretrained(folder)
    assert load_model(folder).splitter.pieces(["OLD"]) == lowercasing.splitter.pieces(["old"])
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    assert len(load_model(folder).splitter.pieces(["OLD"])[0]) == 3


@pytest.mark.parametrize(
    ("file", "changes"),
    [
        ("tokenizer_config.json", {"do_lower_case": None}),
        ("tokenizer.json", {"post_processor": None}),
        ("tokenizer_config.json", {"added_tokens_decoder": {"170": {"content": "dawn", "special": False}}}),
    ],
    ids=["default casing", "no post-processor", "token added in the config"],
)
def test_the_saved_pipeline_yields_to_transformers(file, changes, folder):
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    load_model(folder).tokenizer.save_pretrained(folder)
    words = [["OLD", "dawn"]]
    as_saved = load_model(folder).splitter.split(words)
    settings = json.loads((folder / file).read_text()) | changes
    settings = {name: value for name, value in settings.items() if value is not None}
    (folder / file).write_text(json.dumps(settings))
    model = load_model(folder)
    assert model.splitter.split(words) == WordSplitter(model.tokenizer).split(words)
    assert (model.splitter.split(words) == as_saved) == (file == "tokenizer.json")


def test_a_word_gets_one_leading_space_however_it_is_cut(tmp_path):
    write_model("llama", tmp_path)
    model = load_model(tmp_path)
    ((ids, _),) = model.splitter.split([["old", "500", "x12"]])
    assert "".join(model.tokenizer.convert_ids_to_tokens(ids)) == "ĠoldĠ500Ġx12"


def test_tied_embeddings_may_be_stored_as_the_output_layer(saved, folder):
    tensors = {name: tensor.clone() for name, tensor in saved[1].state_dict().items()}
    del tensors["bert.embeddings.word_embeddings.weight"]
    save_file(tensors, folder / "model.safetensors")
    assert_same(load_model(folder).params, load_model(saved[0]).params)
    edit_config(folder, tie_word_embeddings=False)
    with pytest.raises(ZspError, match="word_embeddings.weight is missing"):
        load_model(folder)


def test_rotary_settings_under_their_older_names(tmp_path):
    write_model("llama", tmp_path)
    expected = load_model(tmp_path).config
    rope = json.loads((tmp_path / "config.json").read_text())["rope_parameters"]
    edit_config(
        tmp_path, drop=["rope_parameters", "head_dim"], rope_theta=rope.pop("rope_theta"), rope_scaling=rope
    )
    assert load_model(tmp_path).config == expected
    with pytest.raises(ZspError, match="cannot be fine-tuned"):
        check_exportable(expected, tmp_path)
    edit_config(tmp_path, rope_scaling={"rope_type": "yarn", "factor": 2.0})
    with pytest.raises(UnsupportedModel, match="'yarn' is not supported"):
        load_model(tmp_path)


def test_a_failed_download_is_one_line(monkeypatch):
    def refuse(*_, local_files_only=False, **__):
        if local_files_only:
            raise LocalEntryNotFoundError("not in the cache")
        raise ConnectionError("no route\nand a long explanation")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(
        ZspError, match="nobody/nothing is not a folder, and downloading it failed: no route$"
    ):
        load_model("nobody/nothing")


@pytest.fixture
def downloaded(folder, tmp_path, monkeypatch):
    """Where the files of `folder` arrive when they are asked of the hub. The cache is empty."""
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()

    def copy_matching(_, allow_patterns, local_files_only=False, **__):
        if local_files_only:
            raise LocalEntryNotFoundError("not in the cache")
        for name in filter_repo_objects(os.listdir(folder), allow_patterns=allow_patterns):
            shutil.copy(folder / name, snapshot)
        return snapshot

    monkeypatch.setattr("huggingface_hub.snapshot_download", copy_matching)
    return snapshot


def test_a_download_takes_one_weight_format(saved, folder, downloaded):
    (folder / "model.safetensors").unlink()
    write_msgpack(saved[1], folder)
    write_pytorch(saved[1], folder)
    assert_same(load_model("nobody/flax-only").params, load_model(saved[0]).params)
    assert not (downloaded / "pytorch_model.bin").exists()


def test_a_download_takes_the_listed_shards_and_every_tokenizer_file(saved, folder, downloaded):
    (folder / "model.safetensors").rename(folder / "part[1].safetensors")
    index = {"weight_map": dict.fromkeys(saved[1].state_dict(), "part[1].safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    for name in ("bpe.codes", "source.spm", "model-of-another-checkpoint.safetensors"):
        (folder / name).touch()
    assert_same(load_model("nobody/sharded").params, load_model(saved[0]).params)
    assert set(os.listdir(folder)) - set(os.listdir(downloaded)) == {
        "model-of-another-checkpoint.safetensors"
    }


def test_bfloat16_matrices_are_cast_before_they_reach_the_device(saved, monkeypatch):
    full = load_model(saved[0]).params
    sent, device_put = [], jax.device_put
    monkeypatch.setattr(
        jax, "device_put", lambda array, place: sent.append(array) or device_put(array, place)
    )
    halved = load_model(saved[0], dtype="bfloat16").params
    assert {(array.ndim, array.dtype.name) for array in sent} == {(2, "bfloat16"), (1, "float32")}
    for ours, theirs in zip(jax.tree.leaves(halved), jax.tree.leaves(full), strict=True):
        assert np.array_equal(ours, np.asarray(theirs).astype(ours.dtype))
    with pytest.raises(ZspError, match="dtype"):
        load_model(saved[0], dtype="int8")


def test_an_accelerator_that_is_installed_but_unused_is_warned_of_once(saved, monkeypatch):
    monkeypatch.setattr(local_devices, "find_spec", lambda name: name == "libtpu")
    monkeypatch.setattr(type(jax.config), "values", jax.config.values | {"jax_platforms": None})
    local_devices.warn_of_unused_accelerator.cache_clear()
    with pytest.warns(ZspWarning, match="on the CPU, although libtpu is installed") as warned:
        load_model(saved[0])
        load_model(saved[0])
    assert len(warned) == 1


@pytest.mark.slow
def test_a_current_folder_loads_without_importing_transformers(folder):
    load_model(folder).tokenizer.save_pretrained(folder)
    script = (
        "import sys; from zsp_jax.models.huggingface.loading import load_model;"
        "load_model(sys.argv[1]).splitter.pieces(['old']);"
        "print({'torch', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, folder], text=True).strip() == "set()"
