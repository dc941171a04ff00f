"""A model adapter that keeps every head's attention on disk, so that each sentence is encoded once."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from zsp_jax.models.encoder import Encoder
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.parsing.attention import EncoderAttention, Head, Sentences, all_heads


class CachedAttention:
    """With `random`, the model keeps its shape and tokenizer but gets freshly initialised weights."""

    def __init__(self, name: str, folder: Path, random: bool = False) -> None:
        model = load_model(name)
        if random:
            tokens = np.ones((1, 2), np.int32)
            fresh = jax.jit(Encoder(model.config).init)(jax.random.key(0), tokens, tokens, tokens)
            model = replace(model, params=fresh["params"])
        self._source = EncoderAttention(model)
        self.layers, self.heads = self._source.layers, self._source.heads
        folder.mkdir(parents=True, exist_ok=True)
        self._store = sqlite3.connect(folder / f"{name.replace('/', '--')}{'-random' * random}.sqlite")
        self._store.execute("CREATE TABLE IF NOT EXISTS attention (words TEXT PRIMARY KEY, data BLOB)")

    def fits(self, sentences: Sentences) -> list[bool]:
        return self._source.fits(sentences)

    def attention(self, sentences: Sentences, heads: Sequence[Head]) -> list[np.ndarray]:
        everything = all_heads(self)
        keys = list(map(json.dumps, sentences))
        known = "SELECT 1 FROM attention WHERE words = ?"
        missing = [key for key in dict.fromkeys(keys) if not self._store.execute(known, [key]).fetchone()]
        for first in range(0, len(missing), 256):
            part = missing[first : first + 256]
            found = self._source.attention(list(map(json.loads, part)), everything)
            with self._store:
                rows = zip(part, (attention.tobytes() for attention in found), strict=True)
                self._store.executemany("INSERT INTO attention VALUES (?, ?)", rows)

        chosen, results = [everything.index(head) for head in heads], []
        for key, words in zip(keys, sentences, strict=True):
            (data,) = self._store.execute("SELECT data FROM attention WHERE words = ?", [key]).fetchone()
            results.append(np.frombuffer(data, np.float32).reshape(-1, len(words), len(words))[chosen])
        return results
