"""Score a span parser on dev trees while it trains."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.schemes import Scheme
from zsp_jax.trees.punctuation import is_punctuation
from zsp_jax.trees.scoring import Counts, count_matches, pooled, scored_spans
from zsp_jax.trees.tree import Span, Tree, category
from zsp_jax.tuning.spans.examples import Example


def parse_examples(load: Callable[[Scheme], Parser], examples: Sequence[Example]) -> list[Tree]:
    """Parse each example's chart words, with the parser that `load` gives for its scheme."""
    trees: dict[int, Tree] = {}
    for scheme in {example.scheme for example in examples}:
        own = [index for index, example in enumerate(examples) if example.scheme == scheme]
        trees.update(zip(own, load(scheme).parse_gold([examples[index] for index in own]), strict=True))
    return [trees[index] for index in range(len(examples))]


def dev_scores(predicted: Sequence[Tree], examples: Sequence[Example]) -> dict[str, float]:
    """Give the "f1" to choose by, which is labelled if the trees are, and the unlabelled sentence F1."""
    unlabelled = fmean(sentence_f1s(predicted, examples))
    if not predicted[0].labels:
        return {"f1": unlabelled}
    counts = []
    for ours, example in zip(predicted, examples, strict=True):
        found, wanted = _brackets(ours), _brackets(example.tree)
        counts.append(Counts((found & wanted).total(), found.total(), wanted.total()))
    return {"f1": pooled(counts).f1, "unlabelled_f1": unlabelled}


def sentence_f1s(predicted: Sequence[Tree], examples: Sequence[Example]) -> list[float]:
    """Give each sentence's unlabelled F1, without punctuation."""
    return [
        count_matches(scored_spans(_bare(ours)), scored_spans(_bare(example.tree))).f1
        for ours, example in zip(predicted, examples, strict=True)
    ]


def _bare(tree: Tree) -> Tree:
    return tree.restricted_to([not is_punctuation(word) for word in tree.words])


def _brackets(tree: Tree) -> Counter[tuple[Span, str]]:
    bare = _bare(tree)
    return Counter(zip(bare.spans, map(category, bare.labels), strict=False))
