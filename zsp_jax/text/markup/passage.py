"""What the readers of markup give."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

Dialect = Literal["cell", "markdown", "wiki"]


class Passage(NamedTuple):
    """Text that no sentence runs past. It starts on `line`, `shift` characters into its file.

    `markup` names the light markup that is still in it, and `language` is the one that the file declares.
    """

    text: str
    line: int = 1
    shift: int = 0
    markup: Dialect | None = None
    language: str | None = None
    document: int | str | None = None
    fields: Mapping[str, Any] | None = None
