"""Save a transformers tokenizer."""

from pathlib import Path
from typing import Any


def write_tokenizer(tokenizer: Any, folder: Path) -> None:
    try:
        tokenizer.save_pretrained(folder)
    except Exception as error:  # the tokenizers library reports a full disk as a bare Exception
        raise OSError(f"could not write the tokenizer to {folder}: {error}") from None
