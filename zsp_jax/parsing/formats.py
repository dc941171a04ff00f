"""The output formats of `zsp parse`: one sentence's result as text, and results as a document."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal, get_args

from zsp_jax.errors import ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.text.sentences import Sentence
from zsp_jax.trees.drawing.layout import abridge, printable
from zsp_jax.trees.drawing.report import STATUS_NOTES, Entry, Explain, render_report
from zsp_jax.trees.drawing.svg import draw_svg_sheet
from zsp_jax.trees.tree import UNLABELLED, Phrase, Tree

Format = Literal["brackets", "indented", "jsonl", "ascii", "svg", "html", "latex", "tsv", "csv"]
FORMATS = get_args(Format)
TABLES = ("tsv", "csv")  # of phrases

_FORMAT_BY_SUFFIX = {".jsonl": "jsonl", ".svg": "svg", ".html": "html", ".htm": "html", ".tex": "latex"}
_COLUMNS = ("id", "label", "text", "start", "end", "start_character", "end_character", "confidence", "status")
_LINE_BREAK = re.compile("[\x85\u2028\u2029]")  # JSON allows these raw, but many readers split lines there
_TAB_OR_BREAK = re.compile(r"[\t\r\n]")
_FORMULA = re.compile(r"\s*[=+@\-]")
_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def choose_format(format: str | None, output: StrPath | None, phrases: Sequence[str] = ()) -> str:
    """The format asked for, or else the one that the file's name implies, or else brackets or a table."""
    if format is None:
        suffix = Path(str(output).lower().removesuffix(".gz")).suffix
        table = "csv" if suffix == ".csv" else "tsv"
        format = _FORMAT_BY_SUFFIX.get(suffix, table if phrases else "brackets")
    if format not in FORMATS:
        raise ZspError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if phrases and format not in (*TABLES, "jsonl"):
        raise ZspError(f"--phrases lists phrases as tsv, csv or jsonl, not as {format}")
    return format


def sentence_name(identifier: int | str, source: str) -> str:
    return f"{source}:{identifier}" if source else str(identifier)


@dataclass(frozen=True)
class Formatter:
    format: str
    phrases: Sequence[str] = ()  # the labels to list; a table without any lists all phrases
    width: int | None = None  # of the terminal

    def render(self, sentence: Sentence, tree: Tree) -> str:
        """For svg and html this is the JSON record, from which `document` draws them."""
        if self.format == "brackets":
            return f"{_with_status(tree)}\n"
        if self.format == "indented":
            return f"{_with_status(tree).indented()}\n\n"
        if self.format in TABLES:
            return self._table(self._rows(sentence, tree))
        if self.format == "ascii":
            drawing = abridge(tree).to_text(self.width) if self.width else abridge(tree).to_text()
            return f"# {_caption(sentence_name(sentence.id, sentence.source), tree)}\n{drawing}\n\n"
        if self.format == "latex":
            caption = _caption(sentence_name(sentence.id, sentence.source), tree)
            return f"% {caption}\n{abridge(tree).to_latex()}\n\n"
        line = _to_json(self._record(sentence, tree))
        return _LINE_BREAK.sub(lambda found: f"\\u{ord(found[0]):04x}", line) + "\n"

    def document(self, results: Iterator[str], explain: Explain | None = None) -> Iterator[str]:
        first = next(results, None)
        if first is None:
            return
        results = chain([first], results)
        if self.format in TABLES:
            # Without the byte order mark, Excel would not read CSV as UTF-8.
            yield "\ufeff" * (self.format == "csv") + self._table([_COLUMNS])
        if self.format not in ("svg", "html"):
            yield from results
        else:
            entries = map(_read_entry, results)
            if self.format == "html":
                yield from render_report(entries, explain=explain)
            else:
                trees = [(_caption(entry.name, entry.tree), abridge(entry.tree)) for entry in entries]
                alone = len(trees) == 1 and trees[0][1].status == "ok"
                yield (trees[0][1].to_svg() if alone else draw_svg_sheet(trees)) + "\n"

    def _record(self, sentence: Sentence, tree: Tree) -> dict[str, Any]:
        record: dict[str, Any] = {"id": sentence.id, "words": tree.words, "spans": tree.spans}
        if tree.labels:
            record |= {"labels": tree.labels, "tags": tree.tags}
        record["confidence"] = [round(value, 4) for value in tree.confidence]
        record["tree"] = str(_with_status(tree))
        record["status"] = tree.status
        if sentence.offsets:
            record["offsets"] = sentence.offsets
        if sentence.source:
            record["source"] = sentence.source
        if self.phrases:
            record["phrases"] = [phrase._asdict() for phrase in self._phrases(sentence, tree)]
        return record

    def _phrases(self, sentence: Sentence, tree: Tree) -> list[Phrase]:
        if tree.status == "refused":
            return []
        phrases = replace(tree, offsets=sentence.offsets).phrases(*self.phrases)
        return [
            phrase._replace(confidence=phrase.confidence and round(phrase.confidence, 4))
            for phrase in phrases
        ]

    def _rows(self, sentence: Sentence, tree: Tree) -> list[Sequence[Any]]:
        name = sentence_name(sentence.id, sentence.source)
        if tree.status == "refused":  # it has no phrases, but must not vanish
            return [(name, *[""] * (len(_COLUMNS) - 2), tree.status)]
        return [
            (name, label, text, start, end, *(offsets or ("", "")), confidence, tree.status)
            for label, text, start, end, offsets, confidence in self._phrases(sentence, tree)
        ]

    def _table(self, rows: Sequence[Sequence[Any]]) -> str:
        if self.format == "tsv":  # no quoting, so that `cut` gives the text as it is
            return "".join(_tab_separated(row) for row in rows)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_as_spreadsheet_text, row) for row in rows)
        return text.getvalue()


def _tab_separated(row: Sequence[Any]) -> str:
    return "\t".join(_TAB_OR_BREAK.sub(" ", str(cell)) for cell in row) + "\n"


def _as_spreadsheet_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _with_status(tree: Tree) -> Tree:
    """The root's label is the only place where brackets can say that something happened."""
    if tree.status == "ok":
        return tree
    labels = tree.labels or (UNLABELLED,) * len(tree.spans)
    return replace(tree, labels=(tree.status.upper(), *labels[1:]))


def _caption(name: str, tree: Tree) -> str:
    note = "" if tree.status == "ok" else f" ({STATUS_NOTES.get(tree.status, tree.status)})"
    return printable(f"{name}{note}")


def _read_entry(line: str) -> Entry:
    record = json.loads(line)
    spans = tuple((start, end) for start, end in record["spans"])
    labels, tags = tuple(record.get("labels", ())), tuple(record.get("tags", ()))
    tree = Tree(tuple(record["words"]), spans, labels, tags, tuple(record["confidence"]), record["status"])
    return Entry(sentence_name(record["id"], record.get("source", "")), tree)
