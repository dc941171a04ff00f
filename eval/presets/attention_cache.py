"""A model adapter that keeps every head's attention on disk, so that each sentence is encoded once."""

import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.models.random_weights import random_weights
from zsp_jax.parsing.batching.batcher import Batcher, SentenceFunction
from zsp_jax.parsing.inputs.adapters import Sentences
from zsp_jax.parsing.inputs.sentences import ChartSentence
from zsp_jax.parsing.members import Ensemble, Head
from zsp_jax.parsing.preset import Options
from zsp_jax.tuning.heads.candidates import candidates


class CachedAttention:
    """With `random`, the model keeps its shape and tokenizer but gets freshly initialised weights."""

    def __init__(self, name: str, folder: Path, random: bool = False) -> None:
        model = load_model(name)
        if random:
            model = model.with_params(random_weights(model.params))
        self.layers, self.heads = model.config.layers, model.config.heads
        every_head = Ensemble.of(candidates([model], ["inflow"]))
        self._batcher = Batcher([model], every_head, Options(), "float32")
        self._attention = SentenceFunction(
            lambda _, length, features: features.attention, len(every_head.heads)
        )
        folder.mkdir(parents=True, exist_ok=True)
        self._store = sqlite3.connect(folder / f"{name.replace('/', '--')}{'-random' * random}.sqlite")
        self._store.execute("CREATE TABLE IF NOT EXISTS attention (words TEXT PRIMARY KEY, data BLOB)")

    def fits(self, sentences: Sentences) -> list[bool]:
        return self._batcher.builder.tokenize(_whole(sentences)).fits.tolist()

    def attention(self, sentences: Sentences, heads: Sequence[Head]) -> list[np.ndarray]:
        everything = self._batcher.builder.heads_of(0)
        keys = list(map(json.dumps, sentences))
        known = "SELECT 1 FROM attention WHERE words = ?"
        missing = [key for key in dict.fromkeys(keys) if not self._store.execute(known, [key]).fetchone()]
        for first in range(0, len(missing), 256):
            part = missing[first : first + 256]
            whole = _whole([json.loads(key) for key in part])
            found = []
            for sentence, padded in zip(whole, self._batcher.map(self._attention, whole), strict=True):
                found.append(padded[:, : len(sentence.words), : len(sentence.words)])
            with self._store:
                rows = zip(part, (attention.tobytes() for attention in found), strict=True)
                self._store.executemany("INSERT INTO attention VALUES (?, ?)", rows)

        chosen, results = [everything.index(head) for head in heads], []
        for key, words in zip(keys, sentences, strict=True):
            (data,) = self._store.execute("SELECT data FROM attention WHERE words = ?", [key]).fetchone()
            results.append(np.frombuffer(data, np.float32).reshape(-1, len(words), len(words))[chosen])
        return results


def _whole(sentences: Sentences) -> list[ChartSentence]:
    return list(map(ChartSentence.whole, sentences))
