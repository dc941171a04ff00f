"""Read text files as people have them."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from zsp_jax.errors import InputError

StrPath = str | os.PathLike[str]

# UTF-32's mark starts with UTF-16's, so it is tried first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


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


def read_lines(path: StrPath, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Stream (line number from 1, line without its ending). The default is UTF-8, or what a BOM says."""
    with open_bytes(path) as stream:
        start = stream.peek(4)
        encoding = next((name for mark, name in _BYTE_ORDER_MARKS if start.startswith(mark)), encoding)
        encoding = encoding or "utf-8"
        advice = f"this is not {encoding} text; name its encoding with --encoding"
        try:
            # Escaping bad bytes, rather than failing on the buffer, lets the error name the right line.
            text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        except LookupError:
            raise InputError(path, None, f"unknown encoding {encoding!r}") from None
        number = 1
        try:
            for line in text:
                if "\0" in line:
                    raise InputError(path, number, f"found a NUL byte, so {advice}")
                line.encode()
                yield number, line.removesuffix("\n").removeprefix("\ufeff")
                number += 1
        except UnicodeError:
            raise InputError(path, number, advice) from None
        finally:
            text.detach()
