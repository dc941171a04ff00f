"""Sort a parser's wrong brackets into kinds of error, and show examples of each.

The kinds are a coarser form of those of Kummerfeld et al. (2012), "Parser Showdown at the Wall Street
Corral". They are read off the two sets of brackets, without a search for the edits that mend the tree.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from zsp_jax.evaluation.evalb import Bracket
from zsp_jax.trees.tree import UNLABELLED, Span, Tree, category, cross

KINDS = {
    "attachment": "words hang from another phrase than in gold",
    "label": "the span is right and its label is not",
    "missing unary": "gold has one more bracket round a phrase or a word",
    "extra unary": "the prediction has one more bracket round a phrase or a word",
    "missing phrase": "the prediction is flatter than gold",
    "extra phrase": "the prediction is deeper than gold",
}
EXAMPLES = 3
MAX_WORDS = 1_000  # each wrong bracket is compared with all those of the other tree
_CONJUNCTION_TAGS = ("CC", "CCONJ")


class Comparison(NamedTuple):
    """One sentence's scored brackets on both sides. `tree` is gold's, over the words that are scored."""

    place: str
    tree: Tree
    predicted: Counter[Bracket]
    gold: Counter[Bracket]


class Error(NamedTuple):
    """One mistake, which may spoil several brackets. `span` is the phrase that it concerns."""

    kind: str
    detail: str
    span: Span
    brackets: list[Bracket]


def find_errors(sentence: Comparison) -> list[Error]:
    """Put each missed or extra bracket of a sentence into exactly one error."""
    missed = sorted((sentence.gold - sentence.predicted).elements())
    extra = sorted((sentence.predicted - sentence.gold).elements())
    errors = _pair_labels(missed, extra)
    moved_phrases = _moved_phrases(sentence)
    attachments: dict[Span, list[Bracket]] = defaultdict(list)
    sides = (("missing", missed, sentence.predicted), ("extra", extra, sentence.gold))
    for side, brackets, others in sides:
        other_spans = {bracket[1:] for bracket in others}
        for bracket in brackets:
            label, start, end = bracket
            has_shared_span = (start, end) in other_spans
            if not has_shared_span and (moved := _moved_words(bracket, others, moved_phrases)):
                attachments[moved].append(bracket)
            elif has_shared_span or end - start == 1:
                errors.append(Error(f"{side} unary", label, (start, end), [bracket]))
            else:
                name = _name_of((start, end), sentence.tree) if label == UNLABELLED else label
                errors.append(Error(f"{side} phrase", name, (start, end), [bracket]))
    for span, brackets in attachments.items():
        errors.append(Error("attachment", _name_of(span, sentence.tree), span, brackets))
    return errors


def _pair_labels(missed: list[Bracket], extra: list[Bracket]) -> list[Error]:
    """Take out of both lists the pairs that have one span."""
    errors = []
    for wanted in list(missed):
        if found := next((bracket for bracket in extra if bracket[1:] == wanted[1:]), None):
            missed.remove(wanted)
            extra.remove(found)
            errors.append(Error("label", f"{found[0]} for {wanted[0]}", wanted[1:], [wanted, found]))
    return errors


def _moved_words(bracket: Bracket, others: Iterable[Bracket], moved_phrases: set[Span]) -> Span | None:
    """Find the words whose place explains a wrong bracket, or None if it only differs in depth.

    They are what the bracket has more, or less, than its nearest counterpart in the other tree.
    """
    label, start, end = bracket
    differences = []
    for other_label, other_start, other_end in others:
        if other_label == label and other_start == start:
            differences.append((min(end, other_end), max(end, other_end)))
        elif other_label == label and other_end == end:
            differences.append((min(start, other_start), max(start, other_start)))
    differences.sort(key=lambda span: span[1] - span[0])
    for span in differences:
        if span in moved_phrases:
            return span
    if not any(cross((start, end), other[1:]) for other in others):
        return None
    at_an_edge = [(a, b) for a, b in moved_phrases if (a == start and b < end) or (a > start and b == end)]
    return max(at_an_edge, default=None) or next(iter(differences), (start, end))


def _moved_phrases(sentence: Comparison) -> set[Span]:
    """Find the phrases that both trees have, each under a parent of other words."""
    gold, predicted = _parents(sentence.gold), _parents(sentence.predicted)
    return {span for span in gold.keys() & predicted.keys() if gold[span] != predicted[span]}


def _parents(brackets: Iterable[Bracket]) -> dict[Span, Span | None]:
    parents = {}
    enclosing: list[Span] = []
    for span in sorted({bracket[1:] for bracket in brackets}, key=lambda span: (span[0], -span[1])):
        while enclosing and enclosing[-1][1] <= span[0]:
            enclosing.pop()
        parents[span] = enclosing[-1] if enclosing else None
        enclosing.append(span)
    return parents


def _name_of(span: Span, gold: Tree) -> str:
    tags = gold.tags[span[0] : span[1]]
    if tags and (tags[0] in _CONJUNCTION_TAGS or tags[-1] in _CONJUNCTION_TAGS):
        return "coordination"
    if gold.labels and span in gold.spans:
        return category(gold.labels[gold.spans.index(span)])
    return "one word" if span[1] - span[0] == 1 else "several words"


def error_report(sentences: Iterable[Comparison]) -> dict[str, Any]:
    """Count errors and the brackets that they spoil, by kind and then by detail, the costliest first."""
    found: dict[str, dict[str, list[tuple[Comparison, Error]]]] = {kind: defaultdict(list) for kind in KINDS}
    for sentence in sentences:
        for error in find_errors(sentence):
            found[error.kind][error.detail].append((sentence, error))
    report = {}
    for kind, by_detail in found.items():
        details = {detail: _summary(cases) for detail, cases in by_detail.items()}
        report[kind] = {
            "errors": sum(row["errors"] for row in details.values()),
            "brackets": sum(row["brackets"] for row in details.values()),
            "details": _costliest_first(details),
        }
    return _costliest_first(report)


def _costliest_first(rows: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(rows.items(), key=lambda item: -item[1]["brackets"]))


def _summary(cases: list[tuple[Comparison, Error]]) -> dict[str, Any]:
    shortest = sorted(cases, key=lambda case: len(range(*_window(*case))))
    return {
        "errors": len(cases),
        "brackets": sum(len(error.brackets) for _, error in cases),
        "examples": [_example(*case) for case in shortest[:EXAMPLES]],
    }


def _extent(error: Error) -> Span:
    spans = [error.span, *(bracket[1:] for bracket in error.brackets)]
    return min(start for start, _ in spans), max(end for _, end in spans)


def _window(sentence: Comparison, error: Error) -> Span:
    """Find the smallest phrase round an error that both trees have."""
    first, last = extent = _extent(error)
    shared = {bracket[1:] for bracket in sentence.gold} & {bracket[1:] for bracket in sentence.predicted}
    around = [span for span in shared - {extent} if span[0] <= first and last <= span[1]]
    return min(around, key=lambda span: span[1] - span[0], default=(0, len(sentence.tree.words)))


def _example(sentence: Comparison, error: Error) -> dict[str, str]:
    """Show an error's surroundings in both trees, with only the brackets that matter."""
    window = _window(sentence, error)
    wrong = (sentence.gold - sentence.predicted) + (sentence.predicted - sentence.gold)
    shown = {window, _extent(error), error.span, *(bracket[1:] for bracket in wrong)}
    return {
        "id": sentence.place,
        "gold": _bracketed(sentence.tree.words, sentence.gold, window, shown),
        "predicted": _bracketed(sentence.tree.words, sentence.predicted, window, shown),
    }


def _bracketed(words: tuple[str, ...], brackets: Counter[Bracket], window: Span, shown: set[Span]) -> str:
    texts = list(words)
    parents_first = sorted(brackets.elements(), key=lambda bracket: (bracket[1], -bracket[2]))
    for label, start, end in reversed(parents_first):
        if (start, end) in shown and window[0] <= start and end <= window[1]:
            texts[start] = f"[{texts[start]}" if label == UNLABELLED else f"[{label} {texts[start]}"
            texts[end - 1] += "]"
    return " ".join(texts[window[0] : window[1]])
