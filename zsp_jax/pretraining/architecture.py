"""The architecture of a run's model, which is described by the config.json that its export will have."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from etils import epath

from zsp_jax.errors import ZspError
from zsp_jax.models.config import EncoderConfig, RotaryConfig
from zsp_jax.models.huggingface.export import bert_settings
from zsp_jax.models.huggingface.loading import read_config
from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.training.guards import SOURCE_CONFIG

ModelSettings = dict[str, Any]  # the content of a config.json

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"


def new_model_settings(config: PretrainConfig, vocab_size: int, tokenizer: Any) -> ModelSettings:
    """Describe a model that is trained from nothing."""
    if config.architecture == "bert":
        shape = (config.width, config.layers, config.heads, config.feed_forward, config.max_tokens)
        return bert_settings(EncoderConfig(vocab_size, *shape), tokenizer.pad_token_id)
    return {
        "model_type": "modernbert",
        "vocab_size": vocab_size,
        "hidden_size": config.width,
        "num_hidden_layers": config.layers,
        "num_attention_heads": config.heads,
        "intermediate_size": config.feed_forward,
        "max_position_embeddings": config.max_tokens,
        "local_attention": config.local_attention,
        "global_attn_every_n_layers": config.global_every,
        "pad_token_id": tokenizer.pad_token_id,
        **dict.fromkeys(["bos_token_id", "cls_token_id"], tokenizer.cls_token_id),
        **dict.fromkeys(["eos_token_id", "sep_token_id"], tokenizer.sep_token_id),
    }


def run_model_settings(run: epath.Path, identity: Mapping[str, Any], pad_id: int) -> ModelSettings:
    """Read the description of a run's model. Released runs from nothing kept it only in their identity."""
    if (run / SOURCE_CONFIG).exists():
        return json.loads((run / SOURCE_CONFIG).read_bytes())
    return bert_settings(EncoderConfig(**identity["model"]), pad_id)


def as_trained(settings: ModelSettings, config: PretrainConfig) -> ModelSettings:
    """Apply what a run may change of an existing model: dropout, and a rotary one's base and length."""
    settings = {name: value for name, value in settings.items() if name != "_name_or_path"}
    if settings["model_type"] == "modernbert":
        return _modernbert_as_trained(settings, config)
    if config.rope_theta is not None:
        raise ZspError(f"rope_theta is for ModernBERT, and this is a {settings['model_type']} model")
    return with_dropout(settings, config.dropout, config.attention_dropout)


def with_dropout(settings: ModelSettings, dropout: float, attention_dropout: float) -> ModelSettings:
    """Set the dropout rates, under the names that the model's family has for them."""
    if settings["model_type"] == "modernbert":  # transformers has no name for ModernBERT's one dropout alone
        return settings | {
            "attention_dropout": attention_dropout,
            "mlp_dropout": 0.0,
            "embedding_dropout": 0.0,
        }
    if settings["model_type"] == "distilbert":
        return settings | {"dropout": dropout, "attention_dropout": attention_dropout}
    return settings | {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": attention_dropout}


def encoder_config(settings: ModelSettings, dropout: float) -> EncoderConfig:
    """Read the settings as any user of the export will, so that what is trained is what they load."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(settings))
        _, encoder = read_config(Path(folder))
    return (
        replace(encoder, attention_output_dropout=dropout) if isinstance(encoder, RotaryConfig) else encoder
    )


def _modernbert_as_trained(settings: ModelSettings, config: PretrainConfig) -> ModelSettings:
    from transformers import ModernBertConfig

    complete = ModernBertConfig.from_dict(json.loads(json.dumps(settings))).to_dict()
    rope = complete["rope_parameters"]
    if config.rope_theta is not None:
        rope[_GLOBAL]["rope_theta"] = config.rope_theta
    complete |= {
        "max_position_embeddings": max(complete["max_position_embeddings"], config.max_tokens),
        "decoder_bias": True,
        "global_rope_theta": rope[_GLOBAL]["rope_theta"],  # the names that transformers 4 reads
        "local_rope_theta": rope[_LOCAL]["rope_theta"],
    }
    return with_dropout(complete, config.dropout, config.attention_dropout)
