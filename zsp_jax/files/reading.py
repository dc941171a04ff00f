"""Read text files as people have them."""

import gzip
import io
import json
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO, Any

from zsp_jax.errors import InputError
from zsp_jax.files.limits import MAX_DOCUMENT_CHARACTERS, MAX_LINE_CHARACTERS

StrPath = str | os.PathLike[str]
Line = tuple[int, str]  # its number from 1, and its text

_PEEKED_CHARACTERS = 1_000_000
_MARKED_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")


@contextmanager
def open_bytes(path: StrPath) -> Iterator[Any]:
    """Open a file, or standard input for "-", undoing gzip whatever the file is called."""
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(open(path, "rb"))
            if stream.peek(2)[:2] == b"\x1f\x8b":
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(path, None, f"the gzip data is damaged or cut short ({error})") from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(path, None, str(error.strerror).lower()) from None


def read_lines(
    path: StrPath, encoding: str | None = None, longest: int = MAX_LINE_CHARACTERS
) -> Iterator[Line]:
    """Stream (line number from 1, line without its ending). The default is UTF-8, or what a BOM says."""
    with _open_text(path, encoding) as (text, advice):
        number = 1
        try:
            while line := text.readline(longest + 1):
                if len(line) > longest and not line.endswith("\n"):
                    raise _too_long(path, number, longest)
                if "\0" in line:
                    raise InputError(path, number, f"found a NUL byte, so {advice}")
                line.encode()
                yield number, line.removesuffix("\n").removeprefix("\ufeff")
                number += 1
        except UnicodeError:
            raise InputError(path, number, advice) from None


def read_blocks(path: StrPath, encoding: str | None, size: int) -> Iterator[Line]:
    """Stream a file as (first line's number, about `size` characters of whole lines), which is fast.

    A block ends at a blank line, if one comes within as many characters again.
    """
    with _open_text(path, encoding) as (text, advice):
        number = 1
        try:
            while block := text.read(size):
                block += _through_blank_line(text, size)
                last_line = block.rfind("\n") + 1
                if len(block) - last_line > MAX_LINE_CHARACTERS:
                    raise _too_long(path, number + block.count("\n"), MAX_LINE_CHARACTERS)
                if (nul := block.find("\0")) >= 0:
                    raise InputError(
                        path, number + block.count("\n", 0, nul), f"found a NUL byte, so {advice}"
                    )
                block.encode()
                yield number, block.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                number += block.count("\n")
        except UnicodeEncodeError as error:
            raise InputError(path, number + error.object.count("\n", 0, error.start), advice) from None
        except UnicodeError:
            raise InputError(path, number, advice) from None


def block_lines(block: Line) -> Iterator[Line]:
    """Divide a block from `read_blocks` into its numbered lines."""
    first, text = block
    return enumerate(text.removesuffix("\n").split("\n"), first)


@contextmanager
def _open_text(path: StrPath, encoding: str | None) -> Iterator[tuple[IO[str], str]]:
    """The stream, and what to advise if its bytes do not fit the encoding."""
    with open_bytes(path) as stream:
        marked = json.detect_encoding(stream.peek(4))  # the standard library's reader of byte order marks
        encoding = marked if marked in _MARKED_ENCODINGS else encoding or "utf-8"
        try:
            # Escaping bad bytes, rather than failing on the buffer, lets the error name the right line.
            text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        except LookupError:
            raise InputError(path, None, f"unknown encoding {encoding!r}") from None
        try:
            yield text, f"this is not {encoding} text; name its encoding with --encoding"
        finally:
            text.detach()


def _through_blank_line(text: IO[str], most: int) -> str:
    lines = [text.readline(MAX_LINE_CHARACTERS + 1)]  # the rest of a line that may have begun
    while lines[-1].endswith("\n") and most > 0:
        lines.append(text.readline(MAX_LINE_CHARACTERS + 1))
        most = 0 if lines[-1].isspace() else most - len(lines[-1])
    return "".join(lines)


def _too_long(path: StrPath, line: int, longest: int) -> InputError:
    return InputError(path, line, f"this line is over {longest:,} characters long; break it into lines")


def peek_lines(lines: Iterable[Line], count: int) -> tuple[list[Line], Iterator[Line]]:
    """Give the opening lines, up to `count` that are not blank, and all the lines.

    A pipe is read only once.
    """
    lines = iter(lines)
    opening = []
    filled = characters = 0
    for line in lines:
        opening.append(line)
        filled += bool(line[1].strip())
        characters += len(line[1]) + 1
        if filled == count or characters > _PEEKED_CHARACTERS:
            break
    return opening, chain(opening, lines)


def join_lines(path: StrPath, lines: Iterable[Line]) -> str:
    """Give the whole text, for a format that cannot be streamed."""
    texts = []
    characters = 0
    for number, text in lines:
        texts.append(text)
        characters += len(text) + 1
        if characters > MAX_DOCUMENT_CHARACTERS:
            cause = (
                f"a file of this format is read whole, and may have {MAX_DOCUMENT_CHARACTERS:,} characters"
            )
            raise InputError(path, number, f"{cause}; split it, or save it as JSON lines")
    return "\n".join(texts)
