"""Whether some trees have the labels that a question takes for granted."""

import re
import warnings
from collections import Counter
from difflib import get_close_matches

import numpy as np

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.treebanks.forests import TreeBatch
from zsp_jax.treebanks.tagsets import PENN_TAGS
from zsp_jax.trees.forest import Mask
from zsp_jax.trees.labels import UNLABELLED, WRAPPERS, category
from zsp_jax.trees.patterns.named import NAMED_PATTERNS
from zsp_jax.trees.patterns.pattern import Pattern
from zsp_jax.trees.punctuation import is_punctuation

SUITABLE_PRESET = "en-parser"

_PENN_PHRASES = frozenset(
    "ADJP ADVP CONJP FRAG INTJ LST NAC NML NP NX PP PRN PRT QP RRC S SBAR SBARQ SINV SQ UCP VP "  # noqa: SIM905
    "WHADJP WHADVP WHNP WHPP".split()
)
# English corpora have a few labels of their own. Other schemes that borrow from Penn's stay far below this.
_PENN_SHARE = 0.7
_FEWEST_PHRASES_JUDGED = 10
_WORD_TAG = re.compile(r"[A-Z]+\$?")
_EXAMPLES = 5
_NEARLY_A_NAME = 0.8  # as difflib measures likeness


def is_parsed(batch: TreeBatch) -> Mask:
    """Mark the trees that have phrases to look for: all but the sentences that a parser refused."""
    return np.array([origin.status != "refused" for origin in batch.origins])


def word_tags(batch: TreeBatch) -> Mask:
    """Mark the tags of real words. With Penn's tags they are L2SCA's; with others, all but punctuation."""
    forest = batch.forest
    if not _foreign_labels(batch):
        return forest.has_label(lambda tag: _WORD_TAG.fullmatch(category(tag)), forest.is_tag)
    return np.roll(forest.has_label(lambda word: not is_punctuation(word), forest.is_word), -1)


def require_penn_labels(batch: TreeBatch, purpose: str) -> None:
    """Refuse a file whose first trees do not have the Penn Treebank's labels and tags."""
    if batch.first == 1 and (fault := _foreign_labels(batch)):
        raise InputError(
            batch.path,
            None,
            f"{purpose} English trees with the Penn Treebank's labels and tags, but {fault}. "
            f"Parse the text with the preset {SUITABLE_PRESET}",
        )


def check_pattern(pattern: Pattern, batch: TreeBatch) -> None:
    """Refuse a pattern that cannot mean anything in a file, and warn of one that will miss what it means."""
    if batch.first > 1:
        return
    if pattern.uses_named_patterns:
        require_penn_labels(batch, "named patterns need")
        return
    if names := get_close_matches(pattern.text, NAMED_PATTERNS, 1, _NEARLY_A_NAME):
        advice = f"this looks for the word {pattern.text!r}; did you mean the named pattern {names[0]}?"
        warnings.warn(advice, ZspWarning, stacklevel=2)
    forest = batch.forest
    labels = set(forest.label_counts(~forest.is_word))
    wanted = pattern.literals & (_PENN_PHRASES | PENN_TAGS)
    if labels - WRAPPERS == {UNLABELLED} and wanted:
        cause = f"these trees have no labels, so {min(wanted)} cannot be found"
        raise InputError(batch.path, None, f"{cause}. Parse the text with a preset such as {SUITABLE_PRESET}")
    exact = pattern.exact_literals
    if missed := [label for label in labels if category(label) in exact and label not in exact]:
        counts = forest.label_counts(~forest.is_word)
        label = max(missed, key=lambda label: (counts[label], label))
        advice = f"{category(label)} does not match {label} and the like; @{category(label)} matches them all"
        warnings.warn(advice, ZspWarning, stacklevel=2)


def _foreign_labels(batch: TreeBatch) -> str | None:
    """What is not Penn's about these trees, if anything."""
    forest = batch.forest
    parsed = is_parsed(batch)[forest.tree_of]
    tags = _by_category(forest.label_counts(forest.is_tag & parsed))
    phrases = _by_category(forest.label_counts(forest.is_phrase & parsed))
    for wrapper in WRAPPERS:
        del phrases[wrapper]
    if set(tags) == {UNLABELLED}:
        return "these have no labels" if set(phrases) <= {UNLABELLED} else "these have no tags"
    if foreign := _commonest_others(tags, PENN_TAGS):
        return f"these have the tags {foreign}"
    if phrases.total() >= _FEWEST_PHRASES_JUDGED and (foreign := _commonest_others(phrases, _PENN_PHRASES)):
        return f"these have the labels {foreign}"
    return None


def _by_category(labels: Counter[str]) -> Counter[str]:
    categories: Counter[str] = Counter()
    for label, count in labels.items():
        categories[category(label)] += count
    return categories


def _commonest_others(labels: Counter[str], known: frozenset[str]) -> str:
    """The commonest unknown labels, if there are too many of them."""
    others = Counter({label: count for label, count in labels.items() if label not in known})
    if others.total() <= (1 - _PENN_SHARE) * labels.total():
        return ""
    return ", ".join(label for label, _ in others.most_common(_EXAMPLES))
