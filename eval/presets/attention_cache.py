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
from zsp_jax.parsing.marked import Marked
from zsp_jax.parsing.members import Ensemble, Head
from zsp_jax.parsing.pipeline.programs import SentenceProgram
from zsp_jax.parsing.pipeline.reader import FeatureReader
from zsp_jax.parsing.pipeline.sources import EncoderSource, Sentences, all_heads
from zsp_jax.parsing.preset import Options
from zsp_jax.parsing.tuning.candidates import candidates


class CachedAttention:
    """With `random`, the model keeps its shape and tokenizer but gets freshly initialised weights."""

    def __init__(self, name: str, folder: Path, random: bool = False) -> None:
        model = load_model(name)
        if random:
            tokens = np.ones((1, 2), np.int32)
            fresh = jax.jit(Encoder(model.config).init)(jax.random.key(0), tokens, tokens, tokens)
            model = replace(model, params=fresh["params"])
        source = EncoderSource(model)
        self.layers, self.heads = source.layers, source.heads
        every_head = Ensemble(candidates([source], ["inflow"]))
        self._reader = FeatureReader([source], every_head, Options())
        self._program = SentenceProgram(lambda _, features: features.attention, len(every_head.heads))
        folder.mkdir(parents=True, exist_ok=True)
        self._store = sqlite3.connect(folder / f"{name.replace('/', '--')}{'-random' * random}.sqlite")
        self._store.execute("CREATE TABLE IF NOT EXISTS attention (words TEXT PRIMARY KEY, data BLOB)")

    def fits(self, sentences: Sentences) -> list[bool]:
        return self._reader.tokenize(_whole(sentences)).fits.tolist()

    def attention(self, sentences: Sentences, heads: Sequence[Head]) -> list[np.ndarray]:
        everything = all_heads(self)
        keys = list(map(json.dumps, sentences))
        known = "SELECT 1 FROM attention WHERE words = ?"
        missing = [key for key in dict.fromkeys(keys) if not self._store.execute(known, [key]).fetchone()]
        for first in range(0, len(missing), 256):
            part = missing[first : first + 256]
            marked = _whole([json.loads(key) for key in part])
            found = []
            for sentence, padded in zip(marked, self._reader.map(self._program, marked), strict=True):
                found.append(padded[:, : len(sentence.words), : len(sentence.words)])
            with self._store:
                rows = zip(part, (attention.tobytes() for attention in found), strict=True)
                self._store.executemany("INSERT INTO attention VALUES (?, ?)", rows)

        chosen, results = [everything.index(head) for head in heads], []
        for key, words in zip(keys, sentences, strict=True):
            (data,) = self._store.execute("SELECT data FROM attention WHERE words = ?", [key]).fetchone()
            results.append(np.frombuffer(data, np.float32).reshape(-1, len(words), len(words))[chosen])
        return results


def _whole(sentences: Sentences) -> list[Marked]:
    return [Marked(tuple(words), (True,) * len(words)) for words in sentences]
