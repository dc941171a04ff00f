"""Read and save a model's tokenizer.

Importing transformers takes seconds, so tokenizer.json is read directly if the other files agree with it.
"""

import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, normalizers, pre_tokenizers

from zsp_jax.errors import InputError
from zsp_jax.models.huggingface.hub import VOCABULARY_FILES, find_small_files, first_line, has_vocabulary


def load_tokenizer(name: str | Path, word_by_word: bool = True) -> Any:
    """Load the transformers tokenizer of a hub name or a folder, which need have no weights.

    `word_by_word` prepares it for words that come alone. Otherwise it reads text as it was saved to.
    """
    folder = find_small_files(name)
    # Without this check transformers builds a tokenizer that knows no word.
    if not has_vocabulary(folder):
        raise InputError(folder, None, f"found no tokenizer; expected one of {', '.join(VOCABULARY_FILES)}")
    from transformers import AutoTokenizer

    options = {"add_prefix_space": True} if word_by_word else {}
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, **options)
    except Exception as error:  # each tokenizer fails in its own way
        needs = "; XLM, FlauBERT and SentencePiece files need: pip install protobuf sacremoses sentencepiece"
        advice = needs if isinstance(error, ImportError) or any(folder.glob("*.model")) else ""
        raise InputError(folder, None, f"the tokenizer did not load ({first_line(error)}){advice}") from None
    if word_by_word and tokenizer.is_fast:
        _lead_words_with_a_space(tokenizer.backend_tokenizer)
    return tokenizer


def saved_pipeline(folder: Path) -> Tokenizer | None:
    """tokenizer.json, unless transformers would build another tokenizer from the folder's other files."""
    try:
        pipeline = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception:  # absent or damaged: transformers will use other files, or say what is wrong
        return None
    settings = _optional_settings(folder / "tokenizer_config.json")
    if isinstance(normalizer := pipeline.normalizer, normalizers.BertNormalizer):
        saved = (normalizer.lowercase, normalizer.strip_accents, normalizer.handle_chinese_chars)
        asked = (
            settings.get("do_lower_case", True),
            settings.get("strip_accents"),
            settings.get("tokenize_chinese_chars", True),
        )
        if saved != asked:
            return None
    # The tokenizer's class, or these settings, may put special tokens around a sentence.
    if not pipeline.num_special_tokens_to_add(False) or settings.keys() & {"add_bos_token", "add_eos_token"}:
        return None
    known = {token.content for token in pipeline.get_added_tokens_decoder().values()}
    if not known.issuperset(_tokens_added_elsewhere(folder, settings)):
        return None
    _lead_words_with_a_space(pipeline)
    return pipeline


def write_tokenizer(tokenizer: Any, folder: Path) -> None:
    """Save a transformers tokenizer, and report any failure as an OSError."""
    try:
        tokenizer.save_pretrained(folder)
    except Exception as error:  # the tokenizers library reports a full disk as a bare Exception
        raise OSError(f"could not write the tokenizer to {folder}: {error}") from None


def read_settings(path: Path) -> dict[str, Any]:
    """Read one of a model folder's JSON files."""
    try:
        settings = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise InputError(path.parent, None, f"this is not a model folder: it has no {path.name}") from None
    except ValueError as error:
        raise InputError(path, getattr(error, "lineno", None), "this is not valid JSON") from None
    if not isinstance(settings, dict):
        raise InputError(path, None, "this is not a JSON object")
    return settings


def _optional_settings(path: Path) -> dict[str, Any]:
    return read_settings(path) if path.is_file() else {}


def _tokens_added_elsewhere(folder: Path, settings: dict[str, Any]) -> list[Any]:
    tokens = list(_optional_settings(folder / "added_tokens.json"))
    for source in (settings, _optional_settings(folder / "special_tokens_map.json")):
        for name in ("added_tokens_decoder", "additional_special_tokens", "extra_special_tokens"):
            listed = source.get(name) or []
            tokens += listed.values() if isinstance(listed, dict) else listed
    return [token.get("content") if isinstance(token, dict) else token for token in tokens]


def _lead_words_with_a_space(pipeline: Tokenizer) -> None:
    """Words are tokenised alone, but a byte-level model knows them with the space that went before."""
    steps = pipeline.pre_tokenizer
    if isinstance(steps, pre_tokenizers.ByteLevel):
        steps.add_prefix_space = True
    elif isinstance(steps, pre_tokenizers.Sequence):
        byte_steps = [step for step in steps if isinstance(step, pre_tokenizers.ByteLevel)]  # type: ignore[attr-defined]
        # Here that option would give a space to each part that an earlier step cut off, such as each digit.
        for step in byte_steps:
            step.add_prefix_space = False
        if byte_steps:
            earlier = [pipeline.normalizer] if pipeline.normalizer else []
            space = [normalizers.Strip(left=True, right=False), normalizers.Prepend(" ")]
            pipeline.normalizer = normalizers.Sequence(earlier + space)
