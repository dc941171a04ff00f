"""Stream Alpino XML documents out of files, folders and archives, without unpacking anything."""

import gzip
import itertools
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from zsp_jax.data.files import StrPath, open_bytes
from zsp_jax.errors import InputError

# `.data.dz` is Alpino's compact format, in which Lassy Large comes: documents end to end, gzipped.
_XML = (".xml", ".xml.gz", ".data.dz", ".data")
_TAR = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
_END = re.compile(rb"</alpino_ds\s*>\s*")
_DECLARATION = re.compile(rb"<\?xml[^>\n]*\?>")
_CHUNK_BYTES = 1 << 16
_MAX_DOCUMENT_BYTES = 1 << 24


class Document(NamedTuple):
    """One sentence's XML. `source` and `line` locate it for error messages."""

    id: str
    source: str
    line: int
    xml: bytes


def read_documents(paths: Iterable[StrPath]) -> Iterator[Document | InputError]:
    """Every document in order. What cannot be read is yielded as an error, so that the rest still is."""
    files = [Path(path) for path in paths]
    for path in files:
        if str(path) != "-" and not path.exists():
            raise InputError(path, None, "no such file or directory")
    return itertools.chain.from_iterable(map(_read_path, files))


def _read_path(path: Path) -> Iterator[Document | InputError]:
    name = path.name.lower()
    try:
        if path.is_dir():
            for entry in sorted(os.listdir(path)):
                child = path / entry
                is_folder = child.is_dir() and not entry.startswith(".") and not _loops(child)
                if is_folder or _is_wanted(entry, (*_XML, *_TAR, ".zip", ".dact")):
                    yield from _read_path(child)
        elif name.endswith(".dact"):
            yield InputError(path, None, "Dact databases cannot be read; export their XML files first")
        elif name.endswith(".zip"):
            yield from _read_zip(path)
        elif name.endswith(_TAR):
            yield from _read_tar(path)
        else:
            with open_bytes(path) as stream:
                yield from _split(stream, path.name, str(path))
    except InputError as error:
        yield error
    except _DAMAGE as error:
        yield InputError(path, None, f"damaged or unreadable ({error})")


def _loops(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(above) for above in folder.absolute().parents)


def _is_wanted(name: str, endings: tuple[str, ...]) -> bool:
    return name.lower().endswith(endings) and not PurePosixPath(name).name.startswith(".")


def _read_tar(path: Path) -> Iterator[Document | InputError]:
    # Gzip is undone outside tarfile, which would take a cut-off stream for the archive's end.
    with open_bytes(path) as stream, tarfile.open(fileobj=stream, mode="r|*") as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or it remembers every header
            if member.isfile() and _is_wanted(member.name, _XML):
                yield from _read_member(archive.extractfile(member), path, member.name)
        if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:  # type: ignore[union-attr]
            raise EOFError("the archive is cut short")
        while chunk := archive.fileobj.read(_CHUNK_BYTES):  # type: ignore[union-attr]
            if chunk.strip(b"\0"):
                raise tarfile.ReadError("a broken header hides the rest of the archive")


def _read_zip(path: Path) -> Iterator[Document | InputError]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if _is_wanted(name, _XML):
                try:
                    with archive.open(name) as stream:
                        yield from _read_member(stream, path, name)
                except (*_DAMAGE, RuntimeError) as error:  # the last is raised for encryption
                    yield InputError(f"{path}/{name}", None, f"damaged or unreadable ({error})")


def _read_member(stream: Any, archive: Path, name: str) -> Iterator[Document | InputError]:
    source, compressed = f"{archive}/{name}", name.lower().endswith((".gz", ".dz"))
    try:
        yield from _split(gzip.GzipFile(fileobj=stream) if compressed else stream, name, source)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        yield InputError(source, None, f"the gzip data is damaged or cut short ({error})")


def _split(stream: Any, name: str, source: str) -> Iterator[Document | InputError]:
    """A file's documents. Their id is the file's name, with `#1`, `#2` and so on if it has several."""
    name, pieces = PurePosixPath(name).name, _pieces(stream)
    first = list(itertools.islice(pieces, 2))
    declaration, line = _DECLARATION.search(first[0], 0, 200), 1
    for number, xml in enumerate(itertools.chain(first, pieces), 1):
        if len(xml) > _MAX_DOCUMENT_BYTES:
            yield InputError(source, line, "not Alpino XML: no alpino_ds element ends within 16 MB")
            return
        if number > 1 and declaration and not _DECLARATION.search(xml, 0, 200):
            xml = declaration[0] + xml  # it names the encoding of the whole file
        yield Document(f"{name}#{number}" if len(first) > 1 else name, source, line, xml.lstrip())
        line += xml.count(b"\n")


def _pieces(stream: IO[bytes]) -> Iterator[bytes]:
    """Cut after each closing tag. There is always at least one piece."""
    buffer, found = b"", False
    while len(buffer) <= _MAX_DOCUMENT_BYTES and (chunk := stream.read(_CHUNK_BYTES)):
        buffer, start = buffer + chunk, 0
        for match in _END.finditer(buffer, max(0, len(buffer) - len(chunk) - 64)):
            yield buffer[start : match.end()]
            start, found = match.end(), True
        buffer = buffer[start:]
    if not found or len(buffer) > _MAX_DOCUMENT_BYTES or re.search(rb"<\?xml|<alpino|<node", buffer):
        yield buffer
