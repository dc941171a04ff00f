"""A file's name means its format: choose the format that a name promises, or refuse the name."""

from collections.abc import Sequence

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.finding import plain_suffix
from zsp_jax.files.reading import StrPath

# The extensions that promise each format. Any other, such as .txt or .out, promises nothing.
_SUFFIXES = {
    "brackets": (".trees", ".tree", ".mrg", ".ptb", ".penn", ".psd"),
    "indented": (".trees", ".tree", ".mrg", ".ptb", ".penn", ".psd"),
    "jsonl": (".jsonl", ".ndjson"),
    "json": (".json",),
    "tsv": (".tsv", ".tab", ".conll", ".bio", ".iob"),
    "csv": (".csv",),
    "spreadsheet": (".csv",),
    "html": (".html", ".htm"),
    "svg": (".svg",),
    "latex": (".tex",),
}
_OTHER_TEXT = ".conllu .conllx .conllup .xml .tiger .negra .export .yaml .yml .toml .dot .md .rtf"
_BINARY = """
    .pdf .png .jpg .jpeg .gif .webp .tif .tiff .eps .doc .docx .odt .pptx .xls .xlsx .ods
    .parquet .arrow .feather .avro .db .sqlite .h5 .npy .npz .pkl .pickle .safetensors .spacy .rds
    .zip .tar .tgz .bz2 .xz .zst .lz4 .7z
"""
_PROMISING = {*_OTHER_TEXT.split(), *_BINARY.split()}.union(*_SUFFIXES.values())


def promises_binary(path: StrPath) -> bool:
    """Say whether a file's name promises a format that is not text."""
    return plain_suffix(path) in _BINARY.split()


def format_for(path: StrPath | None, offered: Sequence[str], asked: str | None = None) -> str:
    """Choose an output's format, or refuse a name that promises another.

    Args:
        path: The output, whose extension counts in any letter case and before .gz. None has none.
        offered: The formats that the writer has, its default first. One such as "text" has no extension.
        asked: The format that the user chose, if any.
    """
    if asked is not None and asked not in offered:
        raise ZspError(f"unknown format {asked!r}; choose from {', '.join(offered)}")
    candidates = [asked] if asked else offered
    suffix = plain_suffix(path or "")
    if suffix not in _PROMISING:
        return candidates[0]
    for format in candidates:
        if suffix in _SUFFIXES.get(format, ()):
            return format
    *others, last = dict.fromkeys(_SUFFIXES.get(format, (".txt",))[0] for format in candidates)
    endings = f"{', '.join(others)} or {last}" if others else last
    cause = f"the format {asked} is not" if asked else "this output cannot be written as"
    raise InputError(path or "", None, f"{cause} {suffix}; give a name that ends in {endings}")
