"""Read the dev files, and the files whose sentences are only kept out of training."""

import os
import statistics
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import regex

from zsp_jax.errors import InputError
from zsp_jax.files.reading import StrPath, peek_lines, read_lines
from zsp_jax.pretraining.corpus.datasets import is_dataset
from zsp_jax.pretraining.corpus.options import PrepareOptions
from zsp_jax.pretraining.corpus.steps.shards import read_placed, read_text
from zsp_jax.text.kinds import LINE_KINDS, OPENING_LINES
from zsp_jax.text.opening import TextOptions, file_kind
from zsp_jax.text.sentences import find_files
from zsp_jax.treebanks.tagged import Layout, detect_format
from zsp_jax.treebanks.tagged.context import Placed

_MAY_BE_TAGGED = ("text", "markdown", "conll", "conllu", "csv", "tsv", "json", "jsonl")
_SHORT_SENTENCE = regex.compile(r"\S +\S.*\p{Sentence_Terminal}\W{0,3}$")
_MOST_COLUMNS = 4  # that spaces usually separate

Reading = Callable[[], list[Placed]]


class Excluded(NamedTuple):
    """The sentences of one source."""

    sentences: list[Placed]
    other_readings: list[Placed]  # of files that can be read in two ways; these are kept out as well


def read_dev(path: StrPath, is_tagged: bool, options: PrepareOptions) -> list[Placed]:
    """Read a dev file as the training files are read."""
    if is_tagged:
        sentences = list(read_placed(path, options.layout))
    else:
        readings = [partial(read_text, path, options.text)]
        if (
            os.path.isfile(path)
            and file_kind(os.fspath(path), TextOptions(encoding=options.layout.encoding)) == "tsv"
        ):
            # One file of tagged words can serve all the corpora of a mixture.
            readings = [
                partial(read_text, path, replace(options.text, kind=kind)) for kind in ("tsv", "conll")
            ]
        sentences = _first_that_works(readings)
    if not sentences:
        raise InputError(path, None, "holds no sentences")
    return sentences


def read_excluded(source: StrPath, options: PrepareOptions, is_text: bool) -> Excluded:
    """Read a file, folder or dataset by what it is, which need not be what the training files are.

    A misread file would exclude nothing, in silence, while a needless reading costs next to nothing.
    So every reading that a file allows is kept out. `is_text` says that the user called it text.
    """
    excluded = Excluded([], [])
    for path in [os.fspath(source)] if is_dataset(source) else find_files(source):
        try:
            candidates, others = _readings(path, options, is_text)
            excluded.sentences.extend(_first_that_works(candidates))
        except InputError as error:
            cause = error.cause.replace("--encoding", "--exclude-encoding").replace(
                "--word-column", "--exclude-word-column"
            )
            raise InputError(error.path, error.line, cause) from None
        for read in others:
            with suppress(InputError), warnings.catch_warnings(action="ignore"):
                excluded.other_readings.extend(read())
    if not excluded.sentences:
        raise InputError(source, None, "holds no sentences")
    return excluded


def _readings(path: str, options: PrepareOptions, is_text: bool) -> tuple[list[Reading], list[Reading]]:
    """Return the readings of which the first that works counts, and those that are only added to it."""
    encoding = options.exclude_encoding or options.layout.encoding
    plain = TextOptions(encoding=encoding, language=options.language)
    # The training text's options are tried, but `cells` only as a last resort: it changes what a sentence is.
    choices = [
        replace(plain, column=options.column),
        plain,
        replace(plain, column=options.column, cells=options.cells),
    ]
    if options.kind and options.kind not in LINE_KINDS:
        choices.append(replace(options.text, encoding=encoding))
    as_text: list[Reading] = [partial(read_text, path, choice) for choice in choices]
    kind = file_kind(path, choices[0]) if os.path.isfile(path) else None
    if kind not in _MAY_BE_TAGGED:
        return as_text, []

    as_tagged = partial(
        _read_words, path, options.exclude_word_column or options.layout.word_column, encoding
    )
    if kind in ("conll", "conllu"):
        return [as_tagged], []
    if kind in ("json", "jsonl"):
        return [*as_text, as_tagged], [as_tagged]
    rows = [line for _, line in peek_lines(read_lines(path, encoding), OPENING_LINES)[0] if line.strip()]
    rows = [row for row in rows if not row.startswith("#")] or rows
    if kind in ("csv", "tsv"):
        return (as_text, []) if _hold_sentences(rows) else ([as_tagged, *as_text], as_text[:2])
    by_line = partial(read_text, path, replace(plain, kind="tokens"))
    if is_text or _hold_sentences(rows):
        return as_text, [by_line, as_tagged]
    may_be_short_sentences = any(" " in row.strip() and "\t" not in row for row in rows)
    return [as_tagged], [as_text[0], by_line] if may_be_short_sentences else []


def _read_words(path: str, column: int | None, encoding: str | None) -> list[Placed]:
    layout = Layout(column if detect_format(path, encoding) == "columns" else None, encoding=encoding)
    return list(read_placed(path, layout, tags=False))


def _hold_sentences(rows: Sequence[str]) -> bool:
    """Tell lines of text, or of a table of texts, from those of a word and its tags."""
    cells = [max(row.split("\t"), key=len) for row in rows] or [""]
    is_long = statistics.median(len(cell.split()) for cell in cells) > _MOST_COLUMNS
    return is_long or sum(bool(_SHORT_SENTENCE.search(cell[-200:])) for cell in cells) >= len(cells) / 2


def _first_that_works(readings: Sequence[Reading]) -> list[Placed]:
    """If none does, the first one's error is raised."""
    errors = []
    for read in readings:
        try:
            return read()
        except InputError as error:
            errors.append(error)
    raise errors[0]
