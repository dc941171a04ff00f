"""The way out, on the host: from the device's few numbers to trees over all the words that were given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise, zip_longest
from typing import Any

import jax
import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.parsing.decoding import NO_LABEL, Outputs, Phrases
from zsp_jax.parsing.inputs.sentences import ChartSentence, is_too_long
from zsp_jax.trees.punctuation import restore_punctuation, with_required_spans, without_twins
from zsp_jax.trees.tree import UNLABELLED, Span, Tree, function_tags

Words = tuple[str, ...]


@dataclass(frozen=True)
class TreeBuilder:
    """Builds `Tree`s from the device's arrays, with the names of a labelled parser's classes."""

    labels: Sequence[Sequence[str]] = ()  # each a unary chain, parent first
    tags: Sequence[str] = ()
    functions: Sequence[Sequence[str]] = ()

    @property
    def shortest(self) -> int:
        """The fewest chart words worth parsing. Without labels, one word leaves nothing to decide."""
        return 1 if self.labels else 2

    def chart_trees(self, sentences: Sequence[Words], outputs: Outputs) -> Iterator[Tree]:
        """Build a tree over each sentence's chart words, from outputs that are on the host."""
        if not np.isfinite(outputs.phrases.confidence).all():
            raise ZspError("the chart holds NaN or infinite values; are the preset's weights damaged?")
        tags = [[]] * len(sentences) if outputs.tags is None else outputs.tags.tolist()
        if outputs.probabilities is None:
            yield from self._trees(sentences, outputs.phrases, tags)
            return
        for row, words in enumerate(sentences):
            probabilities = outputs.probabilities[row]
            count = np.count_nonzero(~np.isnan(probabilities))
            phrases = jax.tree.map(lambda array: array[row, :count], outputs.phrases)  # noqa: B023
            trees = self._trees([words] * count, phrases, [tags[row]] * count)
            best, *others = (
                replace(tree, probability=p) for tree, p in zip(trees, probabilities.tolist(), strict=False)
            )
            yield replace(best, alternatives=tuple(others))

    def unparsed(self, sentence: ChartSentence) -> Tree:
        """Build the flat tree of a sentence that is too short to need parsing, or too long to get it."""
        words = sentence.chart_words
        labels, tags = ((UNLABELLED,), (UNLABELLED,) * len(words)) if self.labels else ((), ())
        return Tree(
            words,
            ((0, len(words)),),
            labels,
            tags,
            (1.0,),
            "refused" if is_too_long(sentence.words) else "ok",
        )

    def joined(
        self, words: Words, pieces: Sequence[tuple[int, Tree]], joins: Sequence[Span], min_confidence: float
    ) -> Tree:
        """Join the trees of a long sentence's pieces, each given with its first word's index.

        Nothing vouches for a join, a piece's own root included, so its confidence is 0.
        """
        phrases = []
        tags = [UNLABELLED] * len(words)
        for shift, tree in pieces:
            labels = tree.labels or [UNLABELLED] * len(tree.spans)
            for (start, end), label, value in zip(tree.spans, labels, tree.confidence, strict=True):
                is_piece = end - start == len(tree.words)
                phrases.append(((start + shift, end + shift), label, 0.0 if is_piece else value))
            tags[shift : shift + len(tree.tags)] = tree.tags
        parsed = {span for span, _, _ in phrases}
        whole = (0, len(words))
        phrases += [(span, UNLABELLED, 0.0) for span in {whole, *joins} - parsed]
        phrases = [(span, label, 1.0 if span == whole else value) for span, label, value in phrases]
        phrases = [phrase for phrase in phrases if phrase[2] >= min_confidence]
        phrases.sort(key=lambda phrase: (phrase[0][0], -phrase[0][1]))
        spans, labels, confidence = zip(*phrases, strict=True)
        if not self.labels:
            return Tree(words, spans, (), (), confidence, "pieces")
        return Tree(words, spans, labels, tuple(tags), confidence, "pieces", known_labels=self._known_labels)

    def finished(self, sentence: ChartSentence, chart_tree: Tree, binary: bool) -> Tree:
        """Put back the punctuation that stayed out of the chart, and add the words' offsets."""
        tree = restore_punctuation(chart_tree, sentence.words, sentence.in_chart)
        if sentence.required and not self.labels:
            tree = with_required_spans(tree, sentence.required, sentence.in_chart)
        if chart_tree.probability is not None:
            others = tuple(self.finished(sentence, other, binary) for other in chart_tree.alternatives)
            tree = replace(tree, probability=chart_tree.probability, alternatives=others)
        elif self.labels and not binary:
            tree = without_twins(tree, sentence.required)
        return replace(tree, offsets=sentence.offsets) if sentence.offsets else tree

    @cached_property
    def _known_labels(self) -> tuple[str, ...]:
        functions = [
            f"-{tag}" for suffix in chain(*self.functions) for tag in function_tags(UNLABELLED + suffix)
        ]
        return tuple(dict.fromkeys([*chain(*self.labels), *functions]))

    def _trees(
        self, sentences: Sequence[Words], phrases: Phrases, tags: Sequence[list[int]]
    ) -> Iterator[Tree]:
        """Sorting and converting are done for all at once; only the tuples are made a tree at a time."""
        parents_first = np.lexsort((-phrases.end, phrases.start, phrases.end == 0))

        sizes = np.count_nonzero(phrases.end, axis=1)
        is_phrase = np.arange(phrases.end.shape[1]) < sizes[:, None]

        def in_order(values: Any) -> tuple[Any, ...]:
            """The values of all the rows' phrases, one row after another, without the padding."""
            if values is None:
                return ()
            return tuple(np.take_along_axis(values, parents_first, 1)[is_phrase].tolist())

        starts, ends, confidences, labels, functions = map(in_order, phrases)
        spans = tuple(zip(starts, ends, strict=True))
        bounds = pairwise([0, *np.cumsum(sizes).tolist()])
        for words, tag_ids, (first, stop) in zip(sentences, tags, bounds, strict=True):
            if not self.labels:
                yield Tree(words, spans[first:stop], (), (), confidences[first:stop])
                continue
            nodes = []  # a unary chain repeats its span
            for place in range(first, stop):
                names = self._chain(labels[place], functions[place] if functions else None)
                nodes += [(spans[place], name, confidences[place]) for name in names]
            own_spans, names, values = zip(*nodes, strict=True)
            word_tags = tuple([self.tags[tag] for tag in tag_ids[: len(words)]])
            yield Tree(words, own_spans, names, word_tags, values, known_labels=self._known_labels)

    def _chain(self, label: int, function: int | None) -> Sequence[str]:
        if label == NO_LABEL:
            return [UNLABELLED]
        names = self.labels[label]
        if function is None:
            return names
        suffixes = self.functions[function][: len(names)]
        return [name + suffix for name, suffix in zip_longest(names, suffixes, fillvalue="")]
