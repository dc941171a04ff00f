"""Load a model by its Hugging Face name or from a folder.

Importing transformers takes seconds, so it is asked only for what the folder's own files leave open.
"""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from zsp_jax.errors import InputError, ZspError
from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.encoder import ACTIVATIONS
from zsp_jax.models.huggingface.families import FAMILIES, Family
from zsp_jax.models.huggingface.weight_files import WEIGHT_FILES, weight_files
from zsp_jax.models.huggingface.weights import Params, read_weights
from zsp_jax.tokens.subwords import WordSplitter

_VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
_SMALL_FILES = ["*.json", "*.txt", "*.model"]


@dataclass(frozen=True)
class LoadedModel:
    config: EncoderConfig
    params: Params
    folder: Path

    @cached_property
    def tokenizer(self) -> Any:
        """The transformers tokenizer."""
        return load_tokenizer(self.folder)

    @cached_property
    def splitter(self) -> WordSplitter:
        return WordSplitter(_saved_pipeline(self.folder) or self.tokenizer, self.config.vocab_size)


def load_model(name: str | Path, layers: int | None = None) -> LoadedModel:
    """The encoder of a pretrained model; with `layers`, no more than that many blocks are read."""
    folder = model_folder(name)
    family, config = read_config(folder)
    if layers is not None and layers < config.layers:
        config = replace(config, layers=layers, final_norm=False)
    return LoadedModel(config, read_weights(folder, family, config), folder)


def read_config(folder: Path) -> tuple[Family, EncoderConfig]:
    path = folder / "config.json"
    settings = _read_settings(path)
    kind = settings.get("model_type")
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise InputError(path, None, f"the model type {kind!r} is not supported, only {', '.join(FAMILIES)}")
    family = FAMILIES[kind]
    try:
        config = family.read_config(SimpleNamespace(**settings))
    except (AttributeError, TypeError):  # an older file, which relies on transformers' defaults and aliases
        from transformers import AutoConfig

        try:
            config = family.read_config(AutoConfig.from_pretrained(folder))
        except Exception as error:  # transformers' validation has its own error types
            raise InputError(path, None, f"a setting is not valid ({_summary(error)})") from None
    for setting, value in family.fixed:
        if settings.get(setting, value) != value:
            raise InputError(path, None, f"{setting} is {settings[setting]!r}; only {value!r} is supported")
    sizes = {name: getattr(config, name) for name in ("vocab_size", "width", "layers", "heads", "max_tokens")}
    for name, size in sizes.items():
        if not isinstance(size, int) or size < 1:
            raise InputError(path, None, f"the model's {name} is {size!r}, not a positive whole number")
    if config.width % config.heads:
        raise InputError(path, None, f"a width of {config.width} does not divide into {config.heads} heads")
    if config.activation not in ACTIVATIONS:
        cause = f"the activation {config.activation!r} is not supported, only {', '.join(ACTIVATIONS)}"
        raise InputError(path, None, cause)
    return family, config


def load_tokenizer(name: str | Path) -> Any:
    """The transformers tokenizer of a hub name or a folder, which need have no weights."""
    folder = _local(name) or _cached(str(name)) or _fetch(str(name), _SMALL_FILES)
    # Without this check transformers builds a tokenizer that knows no word.
    if not _has_vocabulary(folder):
        raise InputError(folder, None, f"found no tokenizer; expected one of {', '.join(_VOCABULARY_FILES)}")
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
    except Exception as error:  # each tokenizer fails in its own way
        needs = "; XLM, FlauBERT and SentencePiece files need: pip install protobuf sacremoses sentencepiece"
        advice = needs if isinstance(error, ImportError) or any(folder.glob("*.model")) else ""
        raise InputError(folder, None, f"the tokenizer did not load ({_summary(error)}){advice}") from None


def model_folder(name: str | Path) -> Path:
    """The local folder of a model, downloaded if it is not in the cache."""
    return _local(name) or _cached(str(name)) or _download(str(name))


def _local(name: str | Path) -> Path | None:
    path = Path(name).expanduser()
    if path.is_dir():
        return path
    if path.exists() or path.is_absolute() or str(name).startswith("."):
        raise InputError(name, None, "this is not a model folder")
    return None


def _cached(name: str) -> Path | None:
    from huggingface_hub import constants

    repository = Path(constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"
    if not (repository / "refs" / "main").is_file():
        return None
    folder = repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
    whole = _has_weights(folder) and _has_vocabulary(folder) and (folder / "config.json").is_file()
    return folder if whole else None


def _download(name: str) -> Path:
    read_config(_fetch(name, _SMALL_FILES))  # refuses an unsupported model before its weights come
    for file in WEIGHT_FILES:
        folder = _fetch(name, [file, file.replace(".", "-*.")])
        if _has_weights(folder):
            return folder
    raise ZspError(f"{name} has no weights that can be read: {', '.join(WEIGHT_FILES)}")


def _fetch(name: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns="*/*"))
    except Exception as error:  # the HTTP client's errors share no base class with the hub's
        raise ZspError(f"{name} is not a folder, and downloading it failed: {_summary(error)}") from None


def _saved_pipeline(folder: Path) -> Any:
    """tokenizer.json as a `tokenizers.Tokenizer`, unless the folder's other settings override it."""
    from tokenizers import Tokenizer, normalizers, pre_tokenizers

    try:
        pipeline = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception:  # absent or damaged: transformers will use other files, or say what is wrong
        return None
    path = folder / "tokenizer_config.json"
    settings = _read_settings(path) if path.is_file() else {}
    if isinstance(normalizer := pipeline.normalizer, normalizers.BertNormalizer):
        saved = (normalizer.lowercase, normalizer.strip_accents, normalizer.handle_chinese_chars)
        asked = (
            settings.get("do_lower_case", normalizer.lowercase),
            settings.get("strip_accents"),
            settings.get("tokenize_chinese_chars", True),
        )
        if saved != asked:
            return None
    if isinstance(pipeline.pre_tokenizer, pre_tokenizers.ByteLevel):
        pipeline.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    return pipeline


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise InputError(path.parent, None, f"this is not a model folder: it has no {path.name}") from None
    except ValueError as error:
        raise InputError(path, getattr(error, "lineno", None), "this is not valid JSON") from None
    if not isinstance(settings, dict):
        raise InputError(path, None, "this is not a JSON object")
    return settings


def _has_weights(folder: Path) -> bool:
    return {file.is_file() for file in weight_files(folder)} == {True}


def _has_vocabulary(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _VOCABULARY_FILES)


def _summary(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
