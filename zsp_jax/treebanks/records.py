"""Trees as JSON lines: `words` and `spans`, and perhaps `labels` and `tags`, as `zsp parse` writes them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from zsp_jax.errors import InputError
from zsp_jax.files.json_records import parse_json_line
from zsp_jax.files.reading import Line, StrPath
from zsp_jax.treebanks.annotation import Annotation
from zsp_jax.trees.tree import UNLABELLED, Span, Tree

_EXPECTED = 'expected a JSON record with "words", and "spans" as [start, end] within them'

# The keys that `zsp parse` gives a meaning. Any other is a kept column; one with such a name is under "kept".
OWN_KEYS = frozenset(
    {"id", "words", "spans", "labels", "tags", "confidence", "tree", "status", "offsets", "phrases"}
    | {"probability", "alternatives", "source", "document", "kept"}
)


def parse_records(path: StrPath, lines: Iterable[Line]) -> Iterator[Annotation | InputError]:
    """Yield each tree of a file of JSON lines, or the error that a malformed one gives."""
    for number, text in lines:
        if not text.strip():
            continue
        try:
            yield Annotation(number, _tree(path, number, parse_json_line(path, number, text)))
        except InputError as error:
            yield error


def checked_spans(path: StrPath, line: int, value: Any, length: int, expected: str) -> list[Span]:
    """Check a JSON list as nesting spans over `length` words. `expected` is the message if it fails."""
    if not isinstance(value, list):
        raise InputError(path, line, expected)
    spans = []
    for span in value:
        is_pair = isinstance(span, list) and [type(end) for end in span] == [int, int]
        if not is_pair or not 0 <= span[0] < span[1] <= length:
            raise InputError(path, line, f"{expected}, but found {str(span)[:40]} with {length} words")
        spans.append((span[0], span[1]))

    enclosing = [(0, length)]
    for start, end in sorted(spans, key=_parents_first):
        while enclosing[-1][1] <= start:
            enclosing.pop()
        if end > enclosing[-1][1]:
            raise InputError(path, line, f"the span [{start}, {end}] crosses another, {list(enclosing[-1])}")
        enclosing.append((start, end))
    return spans


def _tree(path: StrPath, line: int, record: Any) -> Tree:
    words = record.get("words") if isinstance(record, dict) else None
    if not words or not _are_strings(words):
        raise InputError(path, line, _EXPECTED)
    others = record.get("alternatives") or []
    if not isinstance(others, list) or not all(isinstance(other, dict) for other in others):
        raise InputError(path, line, '"alternatives" must be a list of records, each with its "spans"')
    offsets = record.get("offsets") or []
    if offsets and not _are_pairs(offsets, len(words)):
        raise InputError(path, line, f'"offsets" must have [start, end] for each of the {len(words)} words')
    return replace(
        _analysis(path, line, record),
        status=str(record.get("status", "ok")),
        offsets=tuple(map(tuple, offsets)),
        alternatives=tuple(_analysis(path, line, other | {"words": words}) for other in others),
        id=record.get("id"),
        source=str(record.get("source") or ""),
        document=record.get("document"),
        fields=kept_fields(record),
    )


def kept_fields(record: dict[str, Any]) -> dict[str, Any]:
    """Return what a record holds besides its tree and its place: the columns that `parse --keep` named."""
    fields = {name: value for name, value in record.items() if name not in OWN_KEYS}
    return fields | record["kept"] if isinstance(record.get("kept"), dict) else fields


def _analysis(path: StrPath, line: int, record: dict[str, Any]) -> Tree:
    words = record["words"]
    spans = checked_spans(path, line, record.get("spans"), len(words), _EXPECTED)
    labels = _parallel(path, line, record, "labels", "spans")
    tags = _parallel(path, line, record, "tags", "words") or [UNLABELLED] * len(words)
    confidence: Any = record.get("confidence")
    if not _are_numbers(confidence, len(spans)):  # spans that were corrected by hand have outgrown it
        confidence = []
    if not labels:  # without labels, a repeated span says nothing
        by_span = {(0, len(words)): 1.0} | dict(zip(spans, confidence or [1.0] * len(spans), strict=True))
        spans, labels = list(by_span), [UNLABELLED] * len(by_span)
        confidence = confidence and list(by_span.values())
    # The sort is stable, so a unary chain keeps its order.
    order = sorted(range(len(spans)), key=lambda index: _parents_first(spans[index]))
    probability = record.get("probability")
    return Tree(
        tuple(words),
        tuple(spans[index] for index in order),
        tuple(labels[index] for index in order),
        tuple(tags),
        tuple(confidence[index] for index in order) if confidence else (),
        probability=probability if _are_numbers([probability], 1) else None,
    )


def _parallel(path: StrPath, line: int, record: dict[str, Any], name: str, other: str) -> list[str]:
    values = record.get(name) or []
    if values and not (_are_strings(values) and len(values) == len(record[other])):
        raise InputError(
            path, line, f'"{name}" must have a string for each of the {len(record[other])} {other}'
        )
    return [value.strip() or value for value in values]


def _are_strings(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, str) and value for value in values)


def _are_numbers(values: Any, count: int) -> bool:
    return isinstance(values, list) and len(values) == count and set(map(type, values)) <= {int, float}


def _are_pairs(values: Any, count: int) -> bool:
    if not isinstance(values, list) or len(values) != count:
        return False
    return all(isinstance(pair, list) and list(map(type, pair)) == [int, int] for pair in values)


def _parents_first(span: Span) -> tuple[int, int]:
    return span[0], -span[1]
