"""Extracted samples, and the two forms they are stored in."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.json_records import parse_json_line
from zsp_jax.files.reading import StrPath, read_lines
from zsp_jax.files.spreadsheets import table_text
from zsp_jax.held_out import sentence_key
from zsp_jax.typelogic.nets import ProofNet
from zsp_jax.typelogic.types import Atom, parse_prefix

# Field, its JSON type, and the type of its items. They are those of the Æthel extractor's output.
_FIELDS: tuple[tuple[str, Any, Any], ...] = (
    ("id", str, None),
    ("sample", int, None),
    ("words", list, str),
    ("begin", list, int),
    ("types", list, str),
    ("goal", str, None),
    ("links", list, list),
)


@dataclass(frozen=True, slots=True)
class Sample:
    """One derivation. A sentence gives several when it joins parts that have no common head."""

    id: str  # of the source sentence
    number: int  # among the sentence's samples, from 0
    begin: tuple[int, ...]  # each word's first token in the sentence
    net: ProofNet

    def to_jsonl(self) -> str:
        """Write the sample as a line of JSON, which `read_samples` reads."""
        record = {
            "id": self.id,
            "sample": self.number,
            "words": self.net.words,
            "begin": self.begin,
            "types": [type_.prefix() for type_ in self.net.types],
            "goal": self.net.goal.name,
            "links": self.net.links,
        }
        return json.dumps(record, ensure_ascii=False) + "\n"

    def to_tsv(self) -> str:
        """Write a word and its type a line, as `zsp prepare` reads them."""
        rows = [[f"# id = {self.id}_{self.number}"], *zip(self.net.words, self.net.types, strict=True)]
        return table_text(rows, "tsv") + "\n"


def read_samples(paths: Iterable[StrPath]) -> Iterator[Sample]:
    """Stream the samples of `paths`, files from `zsp extract --format jsonl`. Nets are not validated."""
    for path in paths:
        for number, line in read_lines(path):
            if not line.strip():
                continue
            if not line.lstrip().startswith("{"):
                raise InputError(path, number, "not JSON; samples come from `zsp extract --format jsonl`")
            record = parse_json_line(path, number, line)
            try:
                yield _sample(record)
            except ZspError as error:
                raise InputError(path, number, str(error)) from None


def split_samples(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    """Split 8:1:1 by a hash of the source sentence's id, so that its parts stay together."""
    splits: dict[str, list[Sample]] = {"train": [], "dev": [], "test": []}
    for sample in samples:
        tenth = int.from_bytes(hashlib.sha256(sample.id.encode()).digest()) % 10
        splits[{0: "test", 1: "dev"}.get(tenth, "train")].append(sample)
    return splits


def text_digest(words: Sequence[str]) -> str:
    """Return a digest by which a sentence is known again without being stored."""
    return _digest(sentence_key(words))


def released_text_digest(words: Sequence[str]) -> str:
    """Return the digest that parsers of format 1 and 2 store, in which punctuation and spaces count."""
    return _digest(" ".join(words).lower())


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:12]


def _sample(record: Any) -> Sample:
    for name, kind, item_kind in _FIELDS:
        value: Any = record.get(name) if isinstance(record, dict) else None
        if type(value) is not kind or (item_kind and any(type(item) is not item_kind for item in value)):
            raise ZspError(f"the field {name!r} is missing or malformed")
    words, goal = tuple(record["words"]), parse_prefix(record["goal"])
    if not len(words) == len(record["types"]) == len(record["begin"]):
        raise ZspError("words, types and begin must be equally long")
    if not words or not all(word.strip() for word in words):
        raise ZspError("a sample needs words, none of them empty")
    if any(list(map(type, link)) != [int, int] for link in record["links"]):
        raise ZspError("each link must be a pair of atom numbers")
    if not isinstance(goal, Atom):
        raise ZspError(f"the goal must be an atom, not {goal}")
    links = tuple(sorted((positive, negative) for positive, negative in record["links"]))
    net = ProofNet(words, tuple(map(parse_prefix, record["types"])), goal, links)
    return Sample(record["id"], record["sample"], tuple(record["begin"]), net)
