"""Stream XML documents out of files, folders and archives, without unpacking anything."""

import gzip
import itertools
import lzma
import os
import re
import tarfile
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.files.finding import readable_name
from zsp_jax.files.reading import StrPath, open_bytes

# `.data.dz` is Alpino's compact format, in which Lassy Large comes: documents end to end, gzipped.
_COMPACT = (".data.dz", ".data")
_XML = (".xml", ".xml.gz", *_COMPACT)
_TAR = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_READABLE = (*_XML, *_TAR, ".zip", ".dact")
_DACT_ADVICE = "Dact databases cannot be read; export their XML files first"
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
_END = re.compile(rb"</(?:alpino_ds|proof)\s*>\s*")
_DECLARATION = re.compile(rb"<\?xml[^>\n]*\?>")
_SENTENCE_ID = re.compile(rb'<sentence\s[^>]*?sentid="([!#-~]+)"')
_CHUNK_BYTES = 1 << 16
_MAX_DOCUMENT_BYTES = 1 << 24


class LostSentences(InputError):
    """A file that holds many sentences could not be read to its end."""


class Document(NamedTuple):
    """One sentence's XML. `source` and `line` locate it for error messages."""

    id: str
    source: str
    line: int
    xml: bytes
    corpus: str = ""  # the name of its file, if that can hold many; `id` then holds only within the file


def read_documents(paths: Iterable[StrPath]) -> Iterator[Document | InputError]:
    """Give every document in order. What cannot be read is yielded as an error, so that the rest still is."""
    files = [Path(path) for path in paths]
    check_paths(files)
    items = itertools.chain.from_iterable(_read_path(file, set()) for file in files)
    return _with_distinct_ids(_without_dact_twins(items))


def readable_files(folder: StrPath) -> Iterator[str]:
    """Give the files that would be read in a folder, found one at a time, since there may be millions."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (os.path.join(parent, name) for name in names if _is_wanted(name, _READABLE))


def has_readable_name(file: str) -> bool:
    """Say whether it is named like XML, a compact corpus or an archive."""
    return _is_wanted(file, _READABLE)


def check_paths(paths: Iterable[StrPath]) -> None:
    """Refuse any path that does not exist, before the work starts."""
    for path in paths:
        if str(path) != "-" and not os.path.exists(path):
            raise InputError(path, None, "no such file or directory")


def _with_distinct_ids(items: Iterator[Document | InputError]) -> Iterator[Document | InputError]:
    """Corpora number their sentences alike, and those in different folders may have the same name."""
    namesakes: dict[str, dict[str, int]] = defaultdict(dict)
    for item in items:
        if isinstance(item, Document) and item.corpus:
            sources = namesakes[item.corpus]
            number = sources.setdefault(item.source, len(sources) + 1)
            corpus = item.corpus if number == 1 else f"{item.corpus}~{number}"
            item = item._replace(id=f"{corpus}#{item.id}")
        yield item


def _without_dact_twins(items: Iterator[Document | InputError]) -> Iterator[Document | InputError]:
    """Lassy Large is installed twice, in COMPACT/ and in DACT/. A database with a twin loses nothing."""
    databases, compact_names = [], set()
    for item in items:
        if isinstance(item, InputError) and item.cause == _DACT_ADVICE:
            databases.append(item)
            continue
        if isinstance(item, Document) and item.line == 1 and _is_wanted(item.source, _COMPACT):
            compact_names.add(_corpus_name(item.source))
        yield item
    lost = [database for database in databases if _corpus_name(database.path) not in compact_names]
    if twins := len(databases) - len(lost):
        message = f"passed over {twins:,} .dact files, whose sentences were read from compact corpora"
        warnings.warn(message, ZspWarning, stacklevel=2)
    yield from lost


def _corpus_name(path: str) -> str:
    return re.sub(r"\.(dact|data|data\.dz)$", "", PurePosixPath(path).name.lower())


def _read_path(path: Path, visited: set[str]) -> Iterator[Document | InputError]:
    """`visited` are the folders read so far, to which links may lead again."""
    name = path.name.lower()
    try:
        if path.is_dir():
            if os.path.realpath(path) in visited:
                return
            visited.add(os.path.realpath(path))
            for entry in sorted(os.listdir(path)):
                child = path / entry
                is_folder = child.is_dir() and not entry.startswith(".") and not _loops(child)
                if is_folder or _is_wanted(entry, _READABLE):
                    yield from _read_path(child, visited)
        elif name.endswith(".dact"):
            yield _unreadable(path, _DACT_ADVICE)
        elif name.endswith(".zip"):
            yield from _read_zip(path)
        elif name.endswith(_TAR):
            # Gzip is undone outside tarfile, which would take a cut-off stream for the archive's end.
            with open_bytes(path) as stream:
                yield from _read_tar(stream, str(path))
        else:
            with open_bytes(path) as stream:
                yield from _split(stream, path.name, str(path))
    except InputError as error:
        yield _unreadable(path, error.cause)
    except _DAMAGE as error:
        yield _unreadable(path, f"damaged or unreadable ({error})")


def _unreadable(source: StrPath, cause: str) -> InputError:
    holds_many = _is_wanted(str(source), _READABLE) and not _is_wanted(str(source), (".xml", ".xml.gz"))
    return (LostSentences if holds_many else InputError)(source, None, cause)


def _loops(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(above) for above in folder.absolute().parents)


def _is_wanted(name: str, endings: tuple[str, ...]) -> bool:
    return name.lower().endswith(endings) and not PurePosixPath(name).name.startswith(".")


def _read_tar(stream: Any, path: str) -> Iterator[Document | InputError]:
    with tarfile.open(fileobj=stream, mode="r|*") as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or it remembers every header
            if member.isfile() and _is_wanted(member.name, _READABLE):
                yield from _read_member(archive.extractfile(member), path, member.name)
        if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:  # type: ignore[union-attr]
            raise EOFError("the archive is cut short")
        while chunk := archive.fileobj.read(_CHUNK_BYTES):  # type: ignore[union-attr]
            if chunk.strip(b"\0"):
                raise tarfile.ReadError("a broken header hides the rest of the archive")


def _read_zip(path: Path) -> Iterator[Document | InputError]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if _is_wanted(name, _READABLE) and not name.endswith("/"):
                try:
                    with archive.open(name) as stream:
                        yield from _read_member(stream, str(path), name)
                except (*_DAMAGE, RuntimeError) as error:  # the last is raised for encryption
                    yield _unreadable(f"{path}/{name}", f"damaged or unreadable ({error})")


def _read_member(stream: Any, archive: str, name: str) -> Iterator[Document | InputError]:
    source, lower = f"{archive}/{name}", name.lower()
    if lower.endswith((".zip", ".dact")):
        yield _unreadable(
            source, _DACT_ADVICE if lower.endswith(".dact") else "unpack this inner zip file first"
        )
        return
    compressed = lower.endswith((".gz", ".tgz", ".dz"))
    stream = gzip.GzipFile(fileobj=stream) if compressed else stream
    try:
        yield from _read_tar(stream, source) if lower.endswith(_TAR) else _split(stream, name, source)
    except _DAMAGE as error:
        if not compressed and not lower.endswith(_TAR):
            raise  # the damage is the outer archive's
        yield _unreadable(source, f"damaged or unreadable ({error})")


def _split(stream: Any, name: str, source: str) -> Iterator[Document | InputError]:
    """A file's documents. A lone one's id is the file's name; others have their sentid, or their number."""
    name, pieces = readable_name(PurePosixPath(name).name), _pieces(stream)
    first = list(itertools.islice(pieces, 2))
    declaration, line = _DECLARATION.search(first[0], 0, 200), 1
    for number, xml in enumerate(itertools.chain(first, pieces), 1):
        if len(xml) > _MAX_DOCUMENT_BYTES:
            yield LostSentences(source, line, "not Alpino XML: no alpino_ds element ends within 16 MB")
            return
        if number > 1 and declaration and not _DECLARATION.search(xml, 0, 200):
            xml = declaration[0] + xml  # it names the encoding of the whole file
        if len(first) > 1 or _is_wanted(name, _COMPACT):
            own = _SENTENCE_ID.search(xml)
            yield Document(own[1].decode() if own else str(number), source, line, xml.lstrip(), name)
        else:
            yield Document(name, source, line, xml.lstrip())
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
    if not found or len(buffer) > _MAX_DOCUMENT_BYTES or re.search(rb"<\?xml|<alpino|<node|<proof", buffer):
        yield buffer
