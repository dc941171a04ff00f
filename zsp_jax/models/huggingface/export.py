"""Write model folders that transformers loads, and read back the output layers that they hold."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError
from safetensors.numpy import save_file

from zsp_jax.errors import InputError
from zsp_jax.models.config import EncoderConfig, RotaryConfig
from zsp_jax.models.huggingface.families import FAMILIES
from zsp_jax.models.huggingface.tokenizer_files import write_tokenizer
from zsp_jax.models.huggingface.weight_files import open_checkpoint
from zsp_jax.models.huggingface.weights import Params

Tensors = dict[str, np.ndarray]

# What a model folder holds, beside transformers' files, if it can tag.
TAGGER_FILE = "tagger.json"
TAGGER_VERSION = 1
SUPERTAG_FOLDER = "supertag_classifier"

# What transformers calls the parts of a masked-word layer, by the prefix of the model's family.
_WORD_CLASSIFIERS = {
    "bert": {
        "transform": "cls.predictions.transform.dense",
        "norm": "cls.predictions.transform.LayerNorm",
        "": "cls.predictions",
    },
    "roberta": {"transform": "lm_head.dense", "norm": "lm_head.layer_norm", "": "lm_head"},
    "distilbert": {"transform": "vocab_transform", "norm": "vocab_layer_norm", "": "vocab_projector"},
    "modernbert": {"transform": "head.dense", "norm": "head.norm", "": "decoder"},
}
_WORD_LEAVES = ("transform/kernel", "transform/bias", "norm/scale", "norm/bias", "bias")
# The settings that say whether ModernBERT has a bias.
_MODERNBERT_BIASES = {"transform/bias": "classifier_bias", "norm/bias": "norm_bias"}


def bert_settings(config: EncoderConfig, pad_id: int) -> dict[str, Any]:
    """Give the config.json of a model that was pretrained here from scratch."""
    return {
        "model_type": "bert",
        "vocab_size": config.vocab_size,
        "hidden_size": config.width,
        "num_hidden_layers": config.layers,
        "num_attention_heads": config.heads,
        "intermediate_size": config.feed_forward,
        "max_position_embeddings": config.max_tokens,
        "type_vocab_size": config.token_types,
        "hidden_act": config.activation,
        "layer_norm_eps": config.norm_epsilon,
        "hidden_dropout_prob": config.dropout,
        "attention_probs_dropout_prob": config.attention_dropout,
        "pad_token_id": pad_id,
    }


def check_exportable(config: EncoderConfig, source: Path) -> None:
    """Refuse a model that could not be exported, before any training is spent on it."""
    if isinstance(config, RotaryConfig) and config.rms_norm:
        raise InputError(source, None, "the Llama family can parse, but cannot be fine-tuned")


def for_task(settings: Mapping[str, Any], task: str) -> dict[str, Any]:
    """Adapt `settings` to the transformers class that ends in `task`, such as MaskedLM, without labels."""
    from transformers import CONFIG_MAPPING

    family = CONFIG_MAPPING[settings["model_type"]].__name__.removesuffix("Config")
    stale = ("id2label", "label2id", "num_labels", "_num_labels", "torch_dtype", "_name_or_path")
    kept = {name: value for name, value in settings.items() if name not in stale}
    return kept | {"architectures": [f"{family}For{task}"]}


def write_model(
    folder: Path, settings: Mapping[str, Any], encoder: Params, tokenizer: Any, extra: Tensors | None = None
) -> None:
    """Write a model as a folder that transformers loads.

    `settings` becomes config.json. `extra` holds output layers, under transformers' names.
    """
    write_tensors(
        folder / "model.safetensors", _encoder_tensors(encoder, settings["model_type"]) | (extra or {})
    )
    text = json.dumps({**settings, "dtype": "float32"}, indent=2, ensure_ascii=False)
    (folder / "config.json").write_text(f"{text}\n", encoding="utf-8")
    write_tokenizer(tokenizer, folder)


def write_tensors(path: Path, tensors: Tensors) -> None:
    """Write tensors as a safetensors file that PyTorch reads."""
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    try:
        save_file(contiguous, path, metadata={"format": "pt"})
    except SafetensorError as error:
        raise OSError(f"could not write {path}: {error}") from None
    path.chmod(path.parent.stat().st_mode & 0o666)  # safetensors leaves it readable by its owner alone


def linear_tensors(name: str, layer: Params) -> Tensors:
    """Convert a dense layer's weights to the names and layout of PyTorch's `Linear`."""
    return {f"{name}.weight": np.asarray(layer["kernel"]).T, f"{name}.bias": np.asarray(layer["bias"])}


def word_classifier_tensors(params: Params, model_type: str) -> Tensors:
    """Name the weights of a `WordClassifier`, or of its transformation alone, as transformers does."""
    names = _word_classifier_names(model_type)
    return {names[path]: _turned(path, leaf) for path, leaf in flatten_dict(params, sep="/").items()}


def read_word_classifier(folder: Path, transform_only: bool = False) -> Params | None:
    """Read the weights of a `WordClassifier`. None if the checkpoint was saved without them.

    `transform_only` leaves out the output's bias, which a fine-tuned ModernBERT does not have.
    """
    settings = json.loads((folder / "config.json").read_bytes())
    model_type = settings["model_type"]
    if _classifier_family(model_type) not in _WORD_CLASSIFIERS:
        cause = f"only BERT, RoBERTa, DistilBERT and ModernBERT models predict masked words, not {model_type}"
        raise InputError(folder, None, cause)
    names = _word_classifier_names(model_type)
    if model_type == "modernbert":
        if settings.get("classifier_activation", "gelu") != settings.get("hidden_activation", "gelu"):
            raise InputError(folder, None, "classifier_activation must equal hidden_activation")
        absent = [path for path, setting in _MODERNBERT_BIASES.items() if not settings.get(setting)]
        names = {path: name for path, name in names.items() if path not in absent}
    has_output_bias = not transform_only and settings.get("decoder_bias", True)
    if not has_output_bias:
        del names["bias"]
    stored = {
        name.replace(".gamma", ".weight").replace(".beta", ".bias"): read
        for name, read in open_checkpoint(folder).items()
    }
    if not stored.keys() >= set(names.values()):
        return None
    leaves = {path: _turned(path, stored[name]()).astype(np.float32) for path, name in names.items()}
    if not transform_only:
        if not settings.get("tie_word_embeddings", True):
            raise InputError(folder, None, "its output layer must be tied to its token embeddings")
        leaves.setdefault("bias", np.zeros(settings["vocab_size"], np.float32))
    return unflatten_dict(leaves, sep="/")


def read_tag_classifier(folder: Path, classes: int, width: int) -> Params:
    """Read the output layer of a `TagClassifier`, and its mix of blocks if it has one."""
    tensors = open_checkpoint(folder)
    weight = tensors["classifier.weight"]() if "classifier.weight" in tensors else None
    if weight is None or weight.shape != (classes, width) or "classifier.bias" not in tensors:
        raise InputError(folder, None, f"the classifier's weights are missing or do not fit {classes} tags")
    classifier: Params = {"output": {"kernel": weight.T, "bias": tensors["classifier.bias"]()}}
    if "block_weights" in tensors:
        classifier["block_weights"] = tensors["block_weights"]()
    return classifier


def _classifier_family(model_type: str) -> str:
    return model_type if model_type == "modernbert" else FAMILIES[model_type].prefix


def _word_classifier_names(model_type: str) -> dict[str, str]:
    modules = _WORD_CLASSIFIERS[_classifier_family(model_type)]
    return {path: f"{modules[path.rpartition('/')[0]]}.{_leaf_name(path)}" for path in _WORD_LEAVES}


def _leaf_name(path: str) -> str:
    return "bias" if path.endswith("bias") else "weight"


def _turned(path: str, tensor: Any) -> np.ndarray:
    """A Flax kernel is the transpose of a PyTorch weight."""
    return np.asarray(tensor).T if path.endswith("kernel") else np.asarray(tensor)


def _encoder_tensors(params: Params, model_type: str) -> Tensors:
    """The inverse of `weights.read_weights`."""
    family, tensors = FAMILIES[model_type], {}
    for path, tensor in flatten_dict(params, sep="/").items():
        top, _, below = path.partition("/")
        layer = top.removeprefix("block_")
        pattern = path if layer == top else f"block_{{}}/{below}"
        module = family.modules.get(pattern) or family.modules[pattern.rpartition("/")[0]]
        leaf = "" if path.endswith("_bias") else f".{_leaf_name(path)}"
        tensors[f"{family.prefix}.{module.format(layer)}{leaf}"] = _turned(path, tensor)
    if model_type == "gpt2":
        return _as_gpt2(tensors)
    if model_type == "modernbert":
        return _joined(_joined(tensors, "Wqkv", 3, axis=0), "Wi", 2, axis=0)
    return _as_xlnet(tensors) if model_type == "xlnet" else tensors


def _as_gpt2(tensors: Tensors) -> Tensors:
    stored = {name: tensor.T if ".c_" in name else tensor for name, tensor in tensors.items()}
    return _joined(stored, "c_attn", 3, axis=-1)


def _joined(tensors: Tensors, module: str, parts: int, axis: int) -> Tensors:
    """Stack the tensors of MODULE.0, MODULE.1 and so on into those of MODULE."""
    stored, first = dict(tensors), f".{module}.0."
    for name in [name for name in tensors if first in name]:
        pieces = [stored.pop(name.replace(first, f".{module}.{part}.")) for part in range(parts)]
        stored[name.replace(first, f".{module}.")] = np.concatenate(pieces, axis)
    return stored


def _as_xlnet(tensors: Tensors) -> Tensors:
    stored = dict(tensors)
    for name in [name for name in tensors if name.endswith(".r_w_bias")]:
        block, heads = name.removesuffix("r_w_bias"), tensors[name].shape
        for part in "qkvor":
            matrix = stored.pop(f"{block}{part}.weight")
            stored[block + part] = (matrix if part == "o" else matrix.T).reshape(-1, *heads)
        # The segment and mask parameters, which one sentence never uses, must still be there.
        stored[f"{block}r_s_bias"] = np.zeros(heads, np.float32)
        stored[f"{block}seg_embed"] = np.zeros((2, *heads), np.float32)
        stored["transformer.mask_emb"] = np.zeros((1, 1, heads[0] * heads[1]), np.float32)
    return stored
