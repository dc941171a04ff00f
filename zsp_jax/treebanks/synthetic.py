"""A small English grammar that makes synthetic samples, for trying the commands without a corpus.

Nothing measured on these sentences says anything about real language.
"""

import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from zsp_jax.files.outputs import claim
from zsp_jax.files.reading import StrPath

_WORDS = {
    "DET": "the a every this that one",
    "ADJ": "old small quiet green heavy narrow bright tired distant wooden careful strange",
    "NOUN": "ferry garden letter baker river window teacher bicycle lantern harbour painter market "
    "neighbour orchard sailor bridge watch guard",
    "PER": "Anna Bruno Chiara Daan Elif Farid",
    "LOC": "Utrecht Lisbon Oslo Nairobi Lima Seoul",
    "SURNAME": "Jansen Okafor Rossi Tanaka",
    "INTRANSITIVE": "sleeps waits arrives sings leaves moves turns",
    "TRANSITIVE": "sees finds paints follows carries likes leaves moves turns",
    "SAY": "says thinks knows hopes",
    "ADP": "near behind in beside under",
    "ADV": "slowly often today again quietly",
}
_SENTENCES = {"train": 4000, "dev": 300, "test": 300}
_TREES = {"dev": 20, "test": 100}


class Word(NamedTuple):
    """A word of a synthetic sentence, with its tags."""

    text: str
    pos: str
    supertag: str  # a CCG category
    entity: str = "O"


class Phrase(NamedTuple):
    """A phrase of a synthetic sentence."""

    label: str
    children: "list[Phrase | Word]"

    def words(self) -> Iterator[Word]:
        """Yield its words in order."""
        for child in self.children:
            yield from [child] if isinstance(child, Word) else child.words()

    def brackets(self) -> str:
        """Write it as Penn-style brackets."""
        parts = (f"({c.pos} {c.text})" if isinstance(c, Word) else c.brackets() for c in self.children)
        return f"({self.label} {' '.join(parts)})"

    def columns(self) -> str:
        """Write a line for each word, with its part of speech, entity label and supertag."""
        rows = (f"{word.text}\t{word.pos}\t{word.entity}\t{word.supertag}\n" for word in self.words())
        return "".join(rows) + "\n"

    def prose(self) -> str:
        """Write it as a line of plain text."""
        return " ".join(word.text for word in self.words()).replace(" .", ".") + "\n"


def write_samples(folder: StrPath, seed: int = 0, overwrite: bool = False) -> list[Path]:
    """Write `SPLIT.tsv` (word, part of speech, entity, supertag), `SPLIT.trees` and `text.txt`.

    If a file of one of these names is somebody's work, nothing is written, unless to `overwrite` it.
    """
    texts = {Path(folder, name): text for name, text in _sample_texts(seed).items()}
    outputs = {claim(path, "samples", overwrite=overwrite): text for path, text in texts.items()}
    # Files that have to stay as they are come first, so that a difference stops all writing.
    for output in sorted(outputs, key=lambda output: not output.must_match):
        with output.open() as stream:
            stream.write(outputs[output])
    return list(texts)


def _sample_texts(seed: int) -> dict[str, str]:
    sentences = generate(seed)
    texts = {}
    for split, count in _SENTENCES.items():
        drawn = list(islice(sentences, count))
        heading = "# synthetic sentences: word, part of speech, entity, supertag\n"
        texts[f"{split}.tsv"] = heading + "".join(map(Phrase.columns, drawn))
        if split in _TREES:
            texts[f"{split}.trees"] = "".join(f"{tree.brackets()}\n" for tree in drawn[: _TREES[split]])
    texts["text.txt"] = "".join(map(Phrase.prose, islice(sentences, 5)))
    return texts


def generate(seed: int = 0) -> Iterator[Phrase]:
    """Endless distinct sentences."""
    grammar, seen = _Grammar(random.Random(seed)), set()
    while True:
        sentence = Phrase("S", [*grammar.clause(depth=0).children, Word(".", "PUNCT", ".")])
        text = tuple(word.text for word in sentence.words())
        if len(text) > 4 and text not in seen:
            seen.add(text)
            yield sentence


class _Grammar:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng

    def clause(self, depth: int) -> Phrase:
        return Phrase("S", [self.noun_phrase(depth), self.verb_phrase(depth)])

    def noun_phrase(self, depth: int) -> Phrase:
        if self.chance(0.2):
            return self.name()
        adjectives = [self.word("ADJ", "N/N") for _ in range(self.rng.choice((0, 0, 1, 1, 2)))]
        phrase = Phrase("NP", [self.word("DET", "NP/N"), *adjectives, self.word("NOUN", "N")])
        if depth == 0 and self.chance(0.15):
            relative = Phrase("SBAR", [Word("that", "PRON", r"(NP\NP)/(S\NP)"), self.verb_phrase(2)])
            return Phrase("NP", [phrase, relative])
        if depth < 2 and self.chance(0.15):
            return Phrase("NP", [phrase, Phrase("PP", [Word("of", "ADP", r"(NP\NP)/NP"), self.name()])])
        return phrase

    def name(self) -> Phrase:
        if self.chance(0.4):
            return Phrase("NP", [self.word("LOC", "NP", "PROPN", "B-LOC")])
        if self.chance(0.5):
            return Phrase("NP", [self.word("PER", "NP", "PROPN", "B-PER")])
        first = self.word("PER", "NP/NP", "PROPN", "B-PER")
        return Phrase("NP", [first, self.word("SURNAME", "NP", "PROPN", "I-PER")])

    def verb_phrase(self, depth: int) -> Phrase:
        if depth == 0 and self.chance(0.15):
            said = Phrase("SBAR", [Word("that", "SCONJ", "S/S"), self.clause(1)])
            return Phrase("VP", [self.word("SAY", r"(S\NP)/S", "VERB"), said])
        phrase = Phrase("VP", [self.word("INTRANSITIVE", r"S\NP", "VERB")])
        if self.chance(0.6):
            phrase = Phrase(
                "VP", [self.word("TRANSITIVE", r"(S\NP)/NP", "VERB"), self.noun_phrase(depth + 1)]
            )
        if depth < 2 and self.chance(0.3):
            place = Phrase("PP", [self.word("ADP", r"((S\NP)\(S\NP))/NP"), self.noun_phrase(2)])
            phrase.children.append(place)
        if self.chance(0.2):
            phrase.children.append(self.word("ADV", r"(S\NP)\(S\NP)"))
        return phrase

    def word(self, kind: str, supertag: str, pos: str | None = None, entity: str = "O") -> Word:
        return Word(self.rng.choice(_WORDS[kind].split()), pos or kind, supertag, entity)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability
