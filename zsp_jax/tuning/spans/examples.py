"""What a span parser learns from: trees, and the classes of their labels and tags."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from zsp_jax.parsing.schemes import Scheme, scheme_of
from zsp_jax.parsing.span_parser.storing import Chain, Vocabulary
from zsp_jax.treebanks.gold import Gold
from zsp_jax.trees.tree import UNLABELLED, Span, Tree, category, function_tags

Name = TypeVar("Name")

UNKNOWN = ""  # a tag or label that the treebank does not give, and that has no loss
_UNKNOWN_IN_FILES = "?"
_RARE_AMONG = 5000  # phrases. With more, a chain that occurs once is not worth a class.


class Example(NamedTuple):
    """A tree over the chart words of `words`. A teacher may give a probability to other spans too."""

    words: tuple[str, ...]
    in_chart: tuple[bool, ...]
    tree: Tree
    scheme: Scheme = "constituency"
    has_functions: bool = False  # its treebank marks function tags, so a label without one has none
    probabilities: Float[np.ndarray, "spans 3"] | None = None  # start, end and probability

    @classmethod
    def of(cls, tree: Tree, scheme: Scheme = "constituency", has_functions: bool = False) -> "Example":
        """Make an example in which every word is in the chart."""
        return cls(tree.words, (True,) * len(tree.words), tree, scheme, has_functions)

    def respelt(self, words: Sequence[str]) -> "Example":
        """Change the words that the model reads, one for one."""
        return self._replace(words=tuple(words))

    def restricted_to(self, keep: Sequence[bool]) -> "Example":
        """Drop some words. If any was in the chart, only the tree is left of a teacher's probabilities."""
        fewer = self._replace(
            words=tuple(compress(self.words, keep)), in_chart=tuple(compress(self.in_chart, keep))
        )
        if all(kept_in_chart := list(compress(keep, self.in_chart))):
            return fewer
        return fewer._replace(tree=self.tree.restricted_to(kept_in_chart), probabilities=None)


def schemes_by_place(treebanks: Iterable[Gold]) -> dict[str, Scheme]:
    """Give each sentence, by its `place`, the scheme of its treebank."""
    schemes: dict[str, Scheme] = {}
    for treebank in treebanks:
        scheme = scheme_of(sentence.tree for sentence in treebank.sentences)
        schemes |= {sentence.place: scheme for sentence in treebank.sentences}
    return schemes


def marks_functions(trees: Iterable[Tree]) -> bool:
    """Say whether a treebank has function tags."""
    return any(function_tags(label) for tree in trees for label in set(tree.labels))


def chains(tree: Tree) -> dict[Span, tuple[Chain, Chain]]:
    """Give each phrase's unary chain of labels, and apart from it their function tags, such as "-SBJ"."""
    found: dict[Span, dict[str, str]] = {}
    for span, label in zip(tree.spans, tree.labels or [UNLABELLED] * len(tree.spans), strict=True):
        name = UNKNOWN if label == _UNKNOWN_IN_FILES else category(label)
        suffix = "".join(f"-{tag}" for tag in function_tags(label)) if name != label else ""
        found.setdefault(span, {}).setdefault(name, suffix)  # losing punctuation can leave NP over NP
    return {span: (tuple(chain), _trimmed(tuple(chain.values()))) for span, chain in found.items()}


def tags_of(tree: Tree) -> Sequence[str]:
    """Give the tree's tags, or the one that stands for none."""
    return [UNKNOWN if tag == _UNKNOWN_IN_FILES else tag for tag in tree.tags] or [UNLABELLED] * len(
        tree.words
    )


def vocabulary_of(examples: Sequence[Example], earlier: Vocabulary | None = None) -> Vocabulary:
    """Collect the classes, commonest first. An `earlier` parser's stay, unless the trees have others."""
    labels: Counter[Chain] = Counter()
    functions: Counter[Chain] = Counter()
    tags: Counter[str] = Counter()
    for example in examples:
        for chain, suffixes in chains(example.tree).values():
            labels[chain] += UNKNOWN not in chain
            functions[suffixes] += example.has_functions
        tags.update(tag for tag in tags_of(example.tree) if tag != UNKNOWN)
    least = 2 if labels.total() > _RARE_AMONG else 1
    own = Vocabulary(
        [chain for chain, count in (+labels).most_common() if count >= least or len(chain) == 1]
        or [(UNLABELLED,)],
        [tag for tag, _ in tags.most_common()] or [UNLABELLED],
        sorted({example.scheme for example in examples}),
        [suffixes for suffixes, count in functions.most_common() if count >= least],
    )
    if earlier is None:
        return own
    return Vocabulary(
        _merged(earlier.labels, own.labels, labels),
        _merged(earlier.tags, own.tags, tags),
        own.schemes,
        _merged(earlier.functions, own.functions, functions) if own.functions else earlier.functions,
    )


def _trimmed(suffixes: Chain) -> Chain:
    while suffixes and not suffixes[-1]:
        suffixes = suffixes[:-1]
    return suffixes


def _merged(old: list[Name], own: list[Name], counts: Mapping[Name, int]) -> list[Name]:
    """A few trees lack many labels, so the old ones stay; unless the trees have a label set of their own."""
    known = sum(count for name, count in counts.items() if name in old)
    return list(dict.fromkeys(old + own)) if known > 0.8 * sum(counts.values()) else own
