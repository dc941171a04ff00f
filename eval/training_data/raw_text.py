"""Raw English sentences for a teacher to parse, in an order in which every beginning is a balanced sample."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from zsp_jax.held_out import sentence_key, sentence_terms

from .nodes import read_lines
from .treebank_files import Source, table_row

SHARED_RUN = 8  # words. A sentence that shares so many in a row with a held-out one counts as that one.
# How many of each genre's sentences come in a round, while they last. Over half of all are old fiction.
SHARES = {
    "fiction": 6,
    "news": 6,
    "web": 6,
    "wikipedia": 4,
    "speeches": 3,
    "masc": 2,
    "dialogue": 2,
    "gum": 1,
}
SOURCE = Source("English text of eight genres", "public domain, CC BY or CC BY-SA: share-alike", "raw text")
BIOMEDICAL = Source("CRAFT", "CC BY 3.0", "raw text")
_BIOMEDICAL_LENGTHS = range(3, 61)  # in tokens, like the other text


@dataclass
class RawText:
    """A file of sentences. `dropped` counts those that were left out, by reason."""

    name: str
    source: Source
    sentences: list[str]
    dropped: Counter[str]

    def write(self, folder: Path) -> None:
        """Write one sentence a line."""
        path = folder / f"{self.name}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{sentence}\n" for sentence in self.sentences), encoding="utf-8")

    def table_row(self) -> str:
        """Describe the file in a row under `TABLE_HEADER`."""
        words = sum(len(sentence.split()) for sentence in self.sentences)
        return table_row(f"{self.name}.txt", self.source, len(self.sentences), words, self.dropped)


def english_text(folder: Path, held_out: Iterable[Sequence[str]]) -> RawText:
    """Mix the files `en.GENRE.txt.gz` of a folder, without repeats or any of the `held_out` sentences."""
    by_genre = {genre: read_lines(folder / f"en.{genre}.txt.gz") for genre in SHARES}
    return _cleaned("text/en", SOURCE, _interleaved(by_genre), held_out)


def biomedical_text(sentences: Iterable[Sequence[str]], held_out: Iterable[Sequence[str]]) -> RawText:
    """Shuffle the sentences of CRAFT's training trees, and leave out what `english_text` does."""
    lines = [" ".join(words) for words in sentences if len(words) in _BIOMEDICAL_LENGTHS]
    Random(0).shuffle(lines)
    return _cleaned("text/en-biomedical", BIOMEDICAL, lines, held_out)


def _cleaned(name: str, source: Source, sentences: list[str], held_out: Iterable[Sequence[str]]) -> RawText:
    held_out = list(held_out)
    held_out_keys = set(map(sentence_key, held_out))
    held_out_runs = {run for words in held_out for run in _runs(words)}
    kept: dict[str, str] = {}
    dropped: Counter[str] = Counter()
    for sentence in sentences:
        key = sentence_key(sentence)
        if key in held_out_keys or not held_out_runs.isdisjoint(_runs(sentence)):
            dropped["held out"] += 1
        elif key in kept:
            dropped["repeated"] += 1
        else:
            kept[key] = sentence
    return RawText(name, source, list(kept.values()), dropped)


def _runs(sentence: str | Sequence[str]) -> list[tuple[str, ...]]:
    terms = sentence_terms(sentence)
    return [tuple(terms[start : start + SHARED_RUN]) for start in range(len(terms) - SHARED_RUN + 1)]


def _interleaved(by_genre: dict[str, list[str]]) -> list[str]:
    random = Random(0)
    turns = []
    for genre, sentences in by_genre.items():
        for number, sentence in enumerate(random.sample(sentences, len(sentences))):
            turns.append(((number + random.random()) / SHARES[genre], sentence))
    return [sentence for _, sentence in sorted(turns)]
