"""What the probe learns from: gold trees with the frozen encoder's features, computed once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.parsing.charts.span_sums import span_widths
from zsp_jax.parsing.marked import Marked
from zsp_jax.parsing.members import Ensemble, Features
from zsp_jax.parsing.methods import fit
from zsp_jax.parsing.pipeline.programs import SentenceProgram
from zsp_jax.parsing.pipeline.reader import FeatureReader
from zsp_jax.parsing.schemes import Scheme
from zsp_jax.progress import track
from zsp_jax.trees.punctuation import is_punctuation
from zsp_jax.trees.tree import UNLABELLED, Span, Tree, category

Chain = tuple[str, ...]  # a unary chain's labels, parent first

UNKNOWN = ""  # a tag or label that the treebank does not give, and that has no loss
_BARE_EVERY = 8


class Example(NamedTuple):
    tree: Tree
    scheme: Scheme
    states: Float[np.ndarray, "words features"]
    attention_logits: Float[np.ndarray, "words words"]


class Vocabulary(NamedTuple):
    labels: list[Chain]
    tags: list[str]
    schemes: list[Scheme]

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "Vocabulary":
        """Commonest first. In a large treebank, a chain that occurs once is not worth a class."""
        labels: Counter[Chain] = Counter()
        tags: Counter[str] = Counter()
        for example in examples:
            labels.update(chain for chain in chains(example.tree).values() if UNKNOWN not in chain)
            tags.update(tag for tag in plain_tags(example.tree) if tag != UNKNOWN)
        least = 2 if labels.total() > 5000 else 1
        return cls(
            [chain for chain, count in labels.most_common() if count >= least or len(chain) == 1]
            or [(UNLABELLED,)],
            [tag for tag, _ in tags.most_common()] or [UNLABELLED],
            sorted({example.scheme for example in examples}),
        )


def chains(tree: Tree) -> dict[Span, Chain]:
    """Each phrase's unary chain, without function tags."""
    found: dict[Span, Chain] = {}
    for span, label in zip(tree.spans, tree.labels or [UNLABELLED] * len(tree.spans), strict=True):
        if category(label) not in found.get(span, ()):  # losing punctuation can leave NP over NP
            found[span] = (*found.get(span, ()), category(label))
    return found


def plain_tags(tree: Tree) -> list[str]:
    return [category(tag) for tag in tree.tags] or [UNLABELLED] * len(tree.words)


def probe_inputs(
    ensemble: Ensemble, fitted: tuple[Any, Any], length: Int[Array, ""], features: Features
) -> tuple[Float[Array, "words features"], Float[Array, "words words"]]:
    """The layers' states side by side, and `fit`'s log-odds by first and last word. One word's are 0."""
    weights, bias = fitted
    chart = fit.weighted_chart(ensemble, weights, length, features.attention) + bias
    widths = span_widths(len(chart) - 1)
    logits = jnp.where(widths > 1, fit.log_odds(chart, widths), 0)
    return jnp.concatenate(features.states, axis=-1), logits[:-1, 1:]


def read_examples(
    reader: FeatureReader,
    fitted: tuple[np.ndarray, np.float32],
    trees: Sequence[Tree],
    schemes: Sequence[Scheme],
) -> list[Example]:
    """One pass of the encoder. Features are kept in half precision."""

    def read(fitted: Any, length: Array, features: Features) -> list[Array]:
        return [
            array.astype(jnp.float16) for array in probe_inputs(reader.ensemble, fitted, length, features)
        ]

    program = SentenceProgram(read, len(reader.ensemble.heads), [fitted])
    found = reader.map(program, [Marked(tree.words, (True,) * len(tree.words)) for tree in trees])
    examples = []
    for tree, scheme, (states, logits) in zip(
        trees, schemes, track(found, "encoding", len(trees)), strict=True
    ):
        length = len(tree.words)
        examples.append(Example(tree, scheme, states[:length].copy(), logits[:length, :length].copy()))
    return examples


def with_some_bare(trees: Iterable[Tree]) -> list[Tree]:
    """Every eighth tree loses its punctuation, so that the probe also suits text that has none."""
    varied = []
    for number, tree in enumerate(trees, 1):
        keep = [not is_punctuation(word) for word in tree.words]
        if number % _BARE_EVERY == 0 and sum(keep) > 1:
            tree = tree.restricted_to(keep)
        varied.append(tree)
    return varied
