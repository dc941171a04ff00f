"""JSON files that carry the version number of their format."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from zsp_jax.errors import InputError
from zsp_jax.files.buckets import write_text


def write_json(path: epath.Path, version: int, content: Mapping[str, Any]) -> None:
    """Write a JSON object with its format version."""
    write_text(path, json.dumps({"version": version, **content}, indent=1, ensure_ascii=False) + "\n")


def read_json(path: epath.Path, version: int) -> dict[str, Any]:
    """Read a JSON object, and refuse one of another format version."""
    return read_any_version(path, [version])[1]


def read_any_version(path: epath.Path, versions: Sequence[int]) -> tuple[int, dict[str, Any]]:
    """Read a JSON object in one of `versions`. Returns its version, and the rest of its content."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(path, None, f"damaged JSON ({error})") from None
    found = content.pop("version", None) if isinstance(content, dict) else None
    if found is None or found not in versions:
        known = " or ".join(map(str, versions))
        raise InputError(path, None, f"format version {found}, but this release reads version {known}")
    return found, content
