"""Find or count a pattern's matches in a corpus, as a stream."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.search.corpus import Trees, as_fields, field_values, in_order, origin_of, read_corpus
from zsp_jax.search.suitability import check_pattern, is_parsed, word_tags
from zsp_jax.treebanks.forests import TreeBatch
from zsp_jax.trees.patterns.matching import Matcher, TooCostly
from zsp_jax.trees.patterns.pattern import Match, Pattern

Group = tuple[str, ...]  # a value for each field

_EMPTY_ELEMENT = "-NONE-"


@dataclass(frozen=True)
class MatchCounts:
    """How many distinct nodes match a pattern's first node.

    Attributes:
        by: The fields, or names of the pattern's nodes, that divide the matches into groups.
        groups: The number of matches in each group.
        sentences, words: The size of each group. They are empty if the groups go by a node's text.
    """

    total: int
    by: tuple[str, ...]
    groups: Counter[Group]
    sentences: Counter[Group]
    words: Counter[Group]

    def rows(self) -> list[dict[str, Any]]:
        """List the groups: in order of their values, or commonest first if they go by a node's text."""
        if not self.sentences:
            ranked = sorted(self.groups, key=lambda group: (-self.groups[group], group))
            return [{"group": group, "matches": self.groups[group]} for group in ranked]
        return [
            {"group": group, **_sized(self.sentences[group], self.words[group], self.groups[group])}
            for group in in_order(self.sentences)
        ]

    def total_row(self) -> dict[str, Any]:
        """Give the same figures for the whole corpus."""
        if not self.sentences:
            return {"matches": self.total}
        return _sized(self.sentences.total(), self.words.total(), self.total)


def search_trees(pattern: str, trees: Trees, *, split: str = "all", **options: Any) -> Iterator[Match]:
    """Stream the matches of a pattern in Tregex's language, or of a named one such as "passive".

    Args:
        pattern: The pattern, or its name.
        trees: Treebank files, `zsp parse`'s output, folders of those, or `Tree`s.
        split: Which files of a folder to read.
        **options: How to read them, as for `read_trees`.

    Returns:
        A match for each distinct choice of the first node and the named nodes, in the order of the corpus.
    """
    compiled = Pattern(pattern)  # a mistake in it is raised now, not at the first match
    batches = _batches(compiled, trees, split, options)
    return (match for batch in batches for _, match in _matches(compiled, batch))


def count_matches(
    pattern: str, trees: Trees, by: str | Sequence[str] | None = None, *, split: str = "all", **options: Any
) -> MatchCounts:
    """Count the distinct nodes that match a pattern's first node.

    Args:
        pattern: A pattern in Tregex's language, or the name of one, such as "passive".
        trees: Treebank files, `zsp parse`'s output, folders of those, or `Tree`s.
        by: Kept columns, "file", "source", "folder" or "document"; or names that the pattern gives to nodes,
            which then count under their text in lower case.
        split: Which files of a folder to read.
        **options: How to read them, as for `read_trees`.

    Returns:
        The `total`, and in `groups` the count for each value of `by`.
    """
    compiled, by = Pattern(pattern), as_fields(by)
    total = 0
    groups: Counter[Group] = Counter()
    sentences: Counter[Group] = Counter()
    words: Counter[Group] = Counter()
    for batch in _batches(compiled, trees, split, options):
        if set(by) & set(compiled.names):
            groups_by_node = _groups_by_node(compiled, batch, by)
            total += len(groups_by_node)
            groups.update(group for node_groups in groups_by_node for group in node_groups)
            continue
        forest = compiled.view(batch.forest)
        with _naming_the_tree(batch):
            found = forest.per_tree(compiled.first_nodes(Matcher(forest)))
        total += int(found.sum())
        if by:
            values = zip(*(field_values(batch, field) for field in by), strict=True)
            lengths = batch.forest.per_tree(word_tags(batch))
            for group, matches, length in zip(values, found.tolist(), lengths.tolist(), strict=True):
                groups[group] += matches
                sentences[group] += 1
                words[group] += length
    return MatchCounts(total, by, groups, sentences, words)


def _sized(sentences: int, words: int, matches: int) -> dict[str, Any]:
    rate = round(1000 * matches / words, 2) if words else 0.0
    return {"sentences": sentences, "words": words, "per_1000_words": rate, "matches": matches}


def _batches(pattern: Pattern, trees: Trees, split: str, options: dict[str, Any]) -> Iterator[TreeBatch]:
    if _EMPTY_ELEMENT in pattern.text:  # whoever asks for traces wants them read
        options = options | {"keep_labels": (*options.get("keep_labels", ()), _EMPTY_ELEMENT)}
    refused = 0
    for batch in read_corpus(trees, split, **options):
        check_pattern(pattern, batch)
        refused += int((~is_parsed(batch)).sum())
        yield batch
    if refused:
        message = f"the parser refused {refused:,} of these sentences, so they have no phrases to find"
        warnings.warn(message, ZspWarning, stacklevel=2)


def _matches(pattern: Pattern, batch: TreeBatch) -> Iterator[tuple[int, Match]]:
    with _naming_the_tree(batch):
        yield from pattern.matches(batch.forest, partial(origin_of, batch))


def _groups_by_node(pattern: Pattern, batch: TreeBatch, by: tuple[str, ...]) -> list[set[Group]]:
    """The groups of each first node. It is in several if it matches with different named nodes."""
    fields = {field: field_values(batch, field) for field in by if field not in pattern.names}
    groups = defaultdict(set)
    for index, match in _matches(pattern, batch):
        texts = {name: node.text.lower() for name, node in match.named.items()}
        group = tuple(fields[field][index] if field in fields else texts.get(field, "") for field in by)
        groups[index, match.node.number].add(group)
    return list(groups.values())


@contextmanager
def _naming_the_tree(batch: TreeBatch) -> Iterator[None]:
    try:
        yield
    except TooCostly as error:
        raise InputError(batch.path, batch.lines[error.tree], str(error)) from None
