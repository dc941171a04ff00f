"""JSON as records, each with the line that it starts on: one a line, or the items of an array."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line, StrPath, join_lines, peek_lines

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SPACE = re.compile(r"[ \t\r\n]*")
_LINE_BREAK = re.compile("[\x85\u2028\u2029]")  # JSON allows these raw, but many readers split lines there
_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=str).encode


def json_line(record: Any) -> str:
    """Write a record as one line of JSON, with its ending. A value such as a date becomes its text."""
    return _LINE_BREAK.sub(lambda found: f"\\u{ord(found[0]):04x}", _to_json(record)) + "\n"


def read_json_records(path: StrPath, lines: Iterable[Line]) -> Iterator[tuple[int, Any]]:
    """JSON lines are streamed. An array, or records that are indented, are read whole."""
    opening, lines = peek_lines(lines, 1)
    first = opening[-1][1].strip() if opening else ""
    if first.startswith("[") or first == "{":
        yield from _read_document(path, join_lines(path, lines))
        return
    for number, line in lines:
        if line.strip():
            yield number, parse_json_line(path, number, line)


def parse_json_line(path: StrPath, number: int, line: str) -> Any:
    """Parse one line of a JSON lines file. An error names the file and the line."""
    try:
        record = json.loads(line)
        _check_characters(record, line)
    except (ValueError, RecursionError) as error:
        raise InputError(path, number, f"expected one JSON object a line ({_cause(error)})") from None
    return record


def _read_document(path: StrPath, text: str) -> Iterator[tuple[int, Any]]:
    """`json.loads` would not say where each item is."""
    decoder = json.JSONDecoder()
    at = _skip_space(text, 0)
    in_array = text.startswith("[", at)
    at = _skip_space(text, at + in_array)
    line, counted = 1, 0
    while at < len(text) and not (in_array and text[at] == "]"):
        line, counted = line + text.count("\n", counted, at), at
        try:
            record, end = decoder.raw_decode(text, at)
            _check_characters(record, text[at:end])
        except (ValueError, RecursionError) as error:
            raise InputError(path, getattr(error, "lineno", line), f"broken JSON ({_cause(error)})") from None
        yield line, record
        at = _skip_space(text, end)
        if in_array and text.startswith(",", at):
            at = _skip_space(text, at + 1)
    if in_array and text[at:].strip() != "]":
        cause = "text follows the JSON array" if at < len(text) else "the JSON array is cut short"
        raise InputError(path, line + text.count("\n", counted, at), cause)


def _skip_space(text: str, at: int) -> int:
    return _SPACE.match(text, at).end()  # type: ignore[union-attr]


def _check_characters(record: Any, source: str) -> None:
    """JSON can spell half a surrogate pair, which is no character and cannot be written out again."""
    if _SURROGATE_ESCAPE.search(source):
        json.dumps(record, ensure_ascii=False).encode()


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, UnicodeError):
        return "it holds half of a surrogate pair"
    return str(getattr(error, "msg", error))
