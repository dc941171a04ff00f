"""benepar's attributes of spaCy's spans and tokens, such as `span._.labels` and `span._.parse_string`.

They are worked out from the document's span group, so they survive saving. As in benepar, a constituent is
a distinct span, and every token is one.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any

from spacy.tokens import Span, SpanGroup, Token

from zsp_jax.errors import ZspError
from zsp_jax.trees.labels import UNLABELLED
from zsp_jax.trees.tree import Tree

SPANS_KEY = "zsp_spans_key"  # in `doc.user_data`: the name of the group that holds the phrases

# Round brackets are escaped in any tree of ours, and benepar does the same for these.
_OTHER_BRACKETS = str.maketrans({"{": "-LCB-", "}": "-RCB-", "[": "-LSB-", "]": "-RSB-"})


class NonConstituentException(ZspError):
    """The span is no phrase of the tree, and no single token."""


def register_attributes() -> None:
    """Give spans and tokens the attributes, in place of any others of these names."""
    for getter in (labels, parse_string, constituents, children, parent):
        Span.set_extension(getter.__name__, getter=getter, force=True)
    for getter in (labels, parse_string, parent):
        Token.set_extension(getter.__name__, getter=_for_tokens(getter), force=True)


def labels(span: Span) -> tuple[str, ...]:
    """List the labels of the phrases that cover exactly this span, outermost first."""
    span = _trimmed(span)
    return tuple(phrase.label_ or UNLABELLED for phrase in _phrases_within(span) if len(phrase) == len(span))


def parse_string(span: Span) -> str:
    """Give the constituent as one line of brackets, with each token under its tag."""
    span = _trimmed(span)
    phrases = _phrases_within(span)
    tokens = [token for token in span if not token.is_space]
    places = {token.i: place for place, token in enumerate(tokens)}
    tree = Tree(
        tuple(token.text.translate(_OTHER_BRACKETS) for token in tokens),
        tuple((places[phrase.start], places[phrase.end - 1] + 1) for phrase in phrases),
        tuple(phrase.label_ or UNLABELLED for phrase in phrases),
        tuple(token.tag_ or UNLABELLED for token in tokens),
    )
    return str(tree)


def constituents(span: Span) -> Iterator[Span]:
    """Yield the constituent and all inside it, single tokens included, parents first."""
    span = _trimmed(span)
    bounds = {(phrase.start, phrase.end) for phrase in _phrases_within(span)}
    bounds |= {(token.i, token.i + 1) for token in span if not token.is_space}
    for start, end in sorted(bounds, key=lambda bound: (bound[0], -bound[1])):
        yield span.doc[start:end]


def children(span: Span) -> Iterator[Span]:
    """Yield the largest constituents inside this one, from left to right."""
    covered = 0
    for inner in list(constituents(span))[1:]:
        if inner.start >= covered:
            covered = inner.end
            yield inner


def parent(span: Span) -> Span | None:
    """Give the smallest longer constituent, or None for a sentence."""
    span = _trimmed(span)
    _phrases_within(span)
    group, sentence_start = _group(span), span[0].sent.start
    for index in reversed(range(_first_from(group, span.start + 1))):
        phrase = group[index]
        if phrase.start < sentence_start:
            break
        if phrase.end >= span.end and len(phrase) > len(span):
            return span.doc[phrase.start : phrase.end]
    return None


def _for_tokens(getter: Callable[[Span], Any]) -> Callable[[Token], Any]:
    return lambda token: getter(token.doc[token.i : token.i + 1])


def _group(span: Span) -> SpanGroup:
    key = span.doc.user_data.get(SPANS_KEY, "constituents")  # DocBin drops user data unless told otherwise
    if key not in span.doc.spans:
        raise ZspError('this document has no trees; add the "zsp" component to the pipeline')
    return span.doc.spans[key]


def _first_from(group: SpanGroup, start: int) -> int:
    return bisect_left(range(len(group)), start, key=lambda index: group[index].start)


def _trimmed(span: Span) -> Span:
    """spaCy's sentences take in the white space after them, and phrases do not."""
    places = [token.i for token in span if not token.is_space]
    return span.doc[places[0] : places[-1] + 1] if places else span


def _phrases_within(span: Span) -> list[Span]:
    """The phrases inside a constituent, itself included, parents first. Any other span is refused."""
    group = _group(span)
    starting_inside = (group[i] for i in range(_first_from(group, span.start), _first_from(group, span.end)))
    phrases = [phrase for phrase in starting_inside if phrase.end <= span.end]
    if len(span) != 1 and not (phrases and len(phrases[0]) == len(span)):
        raise NonConstituentException(f"{span.text[:60]!r} is not a constituent")
    return phrases
