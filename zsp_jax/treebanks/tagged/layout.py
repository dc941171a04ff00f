"""Where a tagged file keeps its words and tags, and what people call those columns."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.reading import StrPath

TaggedFormat = Literal["columns", "conllu", "ccgbank", "jsonl"]
Quoting = Literal["spreadsheet", "none"]
FORMATS: tuple[TaggedFormat, ...] = get_args(TaggedFormat)
QUOTINGS: tuple[Quoting, ...] = get_args(Quoting)

UNKNOWN_TAG_NAME = "[UNK]"  # of a word that has no tag to teach

# Names of a header's columns and of JSON fields, best first.
WORD_NAMES = ("words", "tokens", "word", "token", "form", "wordform", "text")
ANY_TAG_NAMES = ("tags", "types", "tag", "type", "labels", "label")
TAG_NAMES_BY_TASK = {
    "supertag": ("supertags", "supertag", "ccg", "category"),
    "ner": ("ner_tags", "ner_tag", "ner", "ne", "entities", "entity", "bio", "iob", "iob2"),
    "pos": ("upos", "upostag", "pos_tags", "pos_tag", "postag", "pos"),
    "pos-fine": ("xpos", "xpostag", "pos_tags", "pos_tag", "postag", "pos"),
}
ALL_TAG_NAMES = frozenset(ANY_TAG_NAMES).union(*TAG_NAMES_BY_TASK.values())


class TaggedSentence(NamedTuple):
    """A sentence's words, a tag for each, and the line that it starts on."""

    words: tuple[str, ...]
    tags: tuple[str, ...]
    line: int


@dataclass(frozen=True)
class Layout:
    """The columns in which a tagged file keeps its words and tags. Columns count from 1.

    By default a header's names decide, or else the word is the first column that is not a row number and
    the tag is the last. In CoNLL-U they are FORM and XPOS, or UPOS if the first sentence has no XPOS.
    """

    word_column: int | None = None
    tag_column: int | None = None
    format: TaggedFormat | None = None  # by default the first lines decide
    encoding: str | None = None
    quoting: Quoting | None = None  # of cells such as "1,000"; by default the first lines decide

    def __post_init__(self) -> None:
        if any(column is not None and column < 1 for column in (self.word_column, self.tag_column)):
            raise ZspError("columns count from 1")
        if self.format not in (None, *FORMATS):
            raise ZspError(f"unknown format {self.format!r}; choose from {', '.join(FORMATS)}")
        if self.quoting not in (None, *QUOTINGS):
            raise ZspError(f"unknown quoting {self.quoting!r}; choose from {', '.join(QUOTINGS)}")


def checked_strings(path: StrPath, number: int, values: Any, names: str) -> tuple[str, ...]:
    """Return a record's words or tags. If they are no list of strings, the error calls them `names`."""
    if isinstance(values, list) and values and all(isinstance(value, str) and value for value in values):
        return tuple(values)
    are_numbers = isinstance(values, list) and any(isinstance(value, int) for value in values)
    hint = "; these are numbers, so save the labels' names" if are_numbers else ""
    raise InputError(path, number, f"expected {names}: a list of strings, none empty{hint}")
