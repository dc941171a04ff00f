"""A file to be written: its trees, where they come from, and what was left out."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from zsp_jax import read_trees
from zsp_jax.held_out import sentence_key

from .nodes import Node


class Source(NamedTuple):
    """What a preset's card says of a corpus. `status` is gold, silver or derived by rule."""

    name: str
    licence: str
    status: str


@dataclass
class Treebank:
    """`name` is a path below the output folder, without its suffix. `dropped` counts trees by reason."""

    name: str
    source: Source
    trees: list[Node]
    dropped: Counter[str] = field(default_factory=Counter)

    def keep(self, is_wanted: Callable[[Node], bool], reason: str) -> None:
        """Drop the other trees, and count them under `reason`."""
        kept = [tree for tree in self.trees if is_wanted(tree)]
        self.dropped += Counter({reason: len(self.trees) - len(kept)})
        self.trees = kept

    def remove_held_out(self, held_out: set[str], *, keep_repeats: bool = False) -> None:
        """Drop the sentences with one of these keys, and all but one of those that share a key."""
        keys = {tree: key_of(tree) for tree in self.trees}
        self.keep(lambda tree: keys[tree] not in held_out, "held out")
        if not keep_repeats:
            chosen = {keys[tree]: tree for tree in reversed(self.trees)}
            self.keep(lambda tree: chosen[keys[tree]] is tree, "repeated")

    def write(self, folder: Path) -> None:
        """Write one tree a line."""
        path = folder / f"{self.name}.trees"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{tree}\n" for tree in self.trees), encoding="utf-8")

    def table_row(self) -> str:
        """Describe the file in a row under `TABLE_HEADER`."""
        words = sum(len(tree.leaves()) for tree in self.trees)
        return table_row(f"{self.name}.trees", self.source, len(self.trees), words, self.dropped)


TABLE_HEADER = "file\tcorpus\tlicence\tstatus\tsentences\twords\tdropped"


def table_row(file: str, source: Source, sentences: int, words: int, dropped: Counter[str]) -> str:
    """Join the cells of a row under `TABLE_HEADER`."""
    reasons = "; ".join(f"{reason}: {count}" for reason, count in dropped.most_common())
    return "\t".join((file, *source, str(sentences), str(words), reasons))


def key_of(tree: Node) -> str:
    """Return the key by which a tree's sentence is held out."""
    return sentence_key([word.word for word in tree.leaves()])


def sentences_in(paths: Iterable[Path]) -> list[tuple[str, ...]]:
    """List the words of each sentence in these treebanks."""
    return [tree.words for path in paths for tree in read_trees(path)]
