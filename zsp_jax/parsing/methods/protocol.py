"""What a parsing method is given and what it returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.parsing.charts.cky import Splits
from zsp_jax.parsing.members import Ensemble, Features
from zsp_jax.parsing.preset import Options, Preset
from zsp_jax.parsing.schemes import Scheme
from zsp_jax.treebanks.gold import GoldSentence

if TYPE_CHECKING:
    from zsp_jax.parsing.pipeline.reader import FeatureReader

FOLDS = 5


class Method(Protocol):
    """A module with these names."""

    SCORES: tuple[str, ...]  # by default, every head is a candidate member with each of these

    def tune(self, tuning: "Tuning") -> "Tuned":
        """Choose among the candidate members, and learn whatever else the preset is to store."""

    def decoder(self, preset: Preset, ensemble: Ensemble) -> "Decoder":
        """The function from a sentence's features to its tree."""


class Parse(NamedTuple):
    """One sentence's result, on the device. A method without labels leaves the last two out."""

    tree: Splits
    confidence: Float[Array, "edges edges"]  # of every span, from 0 to 1
    label: Callable[[Array, Array], Array] | None = None  # from spans' starts and ends to `Decoder.labels`
    tags: Int[Array, " words"] | None = None  # indices into `Decoder.tags`


class Decoder(NamedTuple):
    """`decode(weights, length, features)` is a pure function of one padded sentence."""

    decode: Callable[[Any, Array, Features], Parse]
    charts: int  # about how many charts it holds at once, which sets the batch size
    weights: Any = None
    threshold: float = 0.0  # spans of lower confidence are no phrases, so that trees are flat
    labels: Sequence[Sequence[str]] = ()  # each a unary chain, parent first
    tags: Sequence[str] = ()


class Folds(NamedTuple):
    """Tuning sentences, each one's fold for cross-validation, and whether it counts in the estimate."""

    sentences: list[GoldSentence]
    fold: Int[np.ndarray, " sentences"]
    is_scored: np.ndarray

    def held_out(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each fold that has a rest to tune on, with the indices of its scored sentences."""
        if self.fold.max() > 0:
            for fold in np.unique(self.fold).tolist():
                yield fold, np.flatnonzero((self.fold == fold) & self.is_scored)


@dataclass(frozen=True)
class Tuning:
    reader: "FeatureReader"  # its ensemble holds every candidate member
    sentences: list[GoldSentence]
    options: Options
    top_k: int = 0
    partial: bool = False  # the trees mark only some phrases, so a span that they lack may still be one
    dev: Sequence[GoldSentence] = ()  # for stopping and for the estimate
    start_from: Preset | None = None
    dependency_yields: frozenset[str] = frozenset()  # the `place` of each sentence with such a tree
    graded: bool = False  # voters grade every span instead of making a tree
    objectors: bool = False  # members may also be chosen to vote against

    def scheme_of(self, sentence: GoldSentence) -> Scheme:
        return "dependency" if sentence.place in self.dependency_yields else "constituency"

    def folds(self, bare_copies: bool = False) -> Folds:
        """With `bare_copies`, a sentence whose punctuation is context comes again without it.

        The preset then suits text with or without punctuation.
        """
        everything = list(self.sentences)
        for sentence in self.sentences if bare_copies else ():
            if not all(sentence.in_chart):
                words = sentence.tree.words
                everything.append(GoldSentence(words, (True,) * len(words), sentence.tree))
        # Copies of a sentence share a fold, or the estimate would be too kind.
        numbers: dict[tuple[str, ...], int] = {}
        fold = [numbers.setdefault(sentence.tree.words, len(numbers)) % FOLDS for sentence in everything]
        return Folds(everything, np.array(fold), np.arange(len(everything)) < len(self.sentences))


@dataclass(frozen=True)
class Tuned:
    """What a preset stores for its method."""

    members: Sequence[int]  # indices of the candidates that are kept
    held_out_f1: Sequence[float] = ()  # of sentences that were not tuned on
    weights: tuple[float, ...] = ()
    bias: float = 0.0
    settings: dict[str, Any] = field(default_factory=dict)  # anything that JSON can hold
    tensors: Mapping[str, np.ndarray] = field(default_factory=dict)  # kept in a file beside the preset
