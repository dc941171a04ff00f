"""The output formats of `zsp parse`: one sentence's result as text, and results as a document."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, get_args

from zsp_jax import __version__
from zsp_jax.errors import ZspError
from zsp_jax.files.formats import format_for
from zsp_jax.files.json_records import json_line
from zsp_jax.files.reading import StrPath
from zsp_jax.files.spreadsheets import kept_titles, table_header, table_text
from zsp_jax.text.sentences import Sentence
from zsp_jax.treebanks.records import OWN_KEYS
from zsp_jax.trees.drawing.layout import abridge, printable
from zsp_jax.trees.drawing.report import STATUS_NOTES, Entry, Explain, render_report
from zsp_jax.trees.drawing.svg import draw_svg_sheet
from zsp_jax.trees.phrases import Phrase
from zsp_jax.trees.tree import UNLABELLED, Tree

Format = Literal["brackets", "indented", "jsonl", "ascii", "svg", "html", "latex", "tsv", "csv"]
FORMATS = get_args(Format)
TABLES = ("tsv", "csv")  # of phrases

_COLUMNS = ("id", "label", "text", "start", "end", "start_character", "end_character", "confidence", "status")
_TAKEN_KEYS = OWN_KEYS | {"preset", "zsp_version"}


def choose_format(format: str | None, output: StrPath | None, phrases: Sequence[str] = ()) -> str:
    """Choose the format asked for, or else the one that the file's name implies, or else the default."""
    offered = (*TABLES, "jsonl") if phrases and format is None else FORMATS
    format = format_for(output, offered, format)
    if phrases and format not in (*TABLES, "jsonl"):
        raise ZspError(f"`phrases` lists phrases as tsv, csv or jsonl, not as {format}")
    return format


def sentence_name(identifier: int | str, source: str) -> str:
    """Name a sentence by its id, after its file's name if several files are read."""
    return f"{source}:{identifier}" if source else str(identifier)


@dataclass(frozen=True)
class Formatter:
    """Writes parsed sentences in one output format: each alone, and then all as a document."""

    format: str
    phrases: Sequence[str] = ()  # the labels to list; a table without any lists all phrases
    width: int | None = None  # of the terminal
    preset: str = ""  # the parser's name, which JSON records and pages give
    keep: Sequence[str] = ()  # the sentences' fields that a table has as further columns

    def render(self, sentence: Sentence, tree: Tree) -> str:
        """Write one sentence's result. For svg and html it is a JSON record, which `document` draws."""
        name = sentence_name(sentence.id, sentence.source)
        if self.format == "brackets":
            return _brackets(tree)
        if self.format == "indented":
            return "".join(map(_indented, _ranked(tree)))
        if self.format in TABLES:
            return table_text(self._rows(sentence, tree), self.format)
        if self.format == "ascii":
            width = {"width": self.width} if self.width else {}
            drawings = [(_caption(name, one), abridge(one).to_text(**width)) for one in _ranked(tree)]
            return "".join(f"# {caption}\n{drawing}\n\n" for caption, drawing in drawings)
        if self.format == "latex":
            return "".join(f"% {_caption(name, one)}\n{abridge(one).to_latex()}\n\n" for one in _ranked(tree))
        return json_line(self._record(sentence, tree))

    def document(self, results: Iterator[str], explain: Explain | None = None) -> Iterator[str]:
        """Yield the text of the whole output, from the results that `render` wrote."""
        first = next(results, None)
        if first is None:
            return
        results = chain([first], results)
        if self.format in TABLES:
            yield table_header((*_COLUMNS, *kept_titles(self.keep, _COLUMNS)), self.format)
        if self.format not in ("svg", "html"):
            yield from results
        else:
            entries = chain.from_iterable(map(_read_entries, results))
            if self.format == "html":
                yield from render_report(entries, summary=self._provenance(), explain=explain)
            else:
                trees = [(_caption(entry.name, entry.tree), abridge(entry.tree)) for entry in entries]
                alone = len(trees) == 1 and trees[0][1].status == "ok"
                yield (trees[0][1].to_svg() if alone else draw_svg_sheet(trees)) + "\n"

    def _provenance(self) -> dict[str, str]:
        return {"Preset": self.preset, "zsp-jax": __version__} if self.preset else {}

    def _record(self, sentence: Sentence, tree: Tree) -> dict[str, Any]:
        record = {"id": sentence.id, "words": tree.words, **_analysis(tree), "status": tree.status}
        if tree.probability is not None:
            record["alternatives"] = [_analysis(other) for other in tree.alternatives]
        if sentence.offsets:
            record["offsets"] = sentence.offsets
        if sentence.source:
            record["source"] = sentence.source
        if sentence.document is not None:
            record["document"] = sentence.document
        for column, value in sentence.fields.items():
            place = record.setdefault("kept", {}) if column in _TAKEN_KEYS else record
            place[column] = value
        if self.preset:
            record |= {"preset": self.preset, "zsp_version": __version__}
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
        kept = [sentence.fields.get(column) for column in self.keep]
        if tree.status == "refused":  # it has no phrases, but must not vanish
            return [(name, *[""] * (len(_COLUMNS) - 2), tree.status, *kept)]
        return [
            (name, label, text, start, end, *(offsets or ("", "")), confidence, tree.status, *kept)
            for label, text, start, end, offsets, confidence in self._phrases(sentence, tree)
        ]


def _ranked(tree: Tree) -> tuple[Tree, ...]:
    return (tree, *tree.alternatives)


def _brackets(tree: Tree) -> str:
    """An n-best list has a probability and a tab before each tree, and a blank line after the last."""
    if tree.probability is None:
        return f"{_with_status(tree)}\n"
    return "".join(f"{one.probability:.4g}\t{_with_status(one)}\n" for one in _ranked(tree)) + "\n"


def _indented(tree: Tree) -> str:
    comment = "" if tree.probability is None else f"# probability {tree.probability:.4g}\n"
    return f"{comment}{_with_status(tree).indented()}\n\n"


def _analysis(tree: Tree) -> dict[str, Any]:
    """The fields of a JSON record that differ between two trees of one sentence."""
    record: dict[str, Any] = {"spans": tree.spans}
    if tree.labels:
        record |= {"labels": tree.labels, "tags": tree.tags}
    record["confidence"] = [round(value, 4) for value in tree.confidence]
    record["tree"] = str(_with_status(tree))
    if tree.probability is not None:
        record["probability"] = float(f"{tree.probability:.6g}")
    return record


def _with_status(tree: Tree) -> Tree:
    """The root's label is the only place where brackets can say that something happened."""
    if tree.status == "ok":
        return tree
    labels = tree.labels or (UNLABELLED,) * len(tree.spans)
    return replace(tree, labels=(tree.status.upper(), *labels[1:]))


def _caption(name: str, tree: Tree) -> str:
    note = "" if tree.status == "ok" else f" ({STATUS_NOTES.get(tree.status, tree.status)})"
    return printable(f"{_with_probability(name, tree)}{note}")


def _with_probability(name: str, tree: Tree) -> str:
    return name if tree.probability is None else f"{name}, probability {tree.probability:.4g}"


def _read_entries(line: str) -> list[Entry]:
    """A record's trees, each named with its probability if it has one."""
    record = json.loads(line)
    name = sentence_name(record["id"], record.get("source", ""))
    entries = []
    for analysis in (record, *record.get("alternatives", ())):
        tree = Tree(
            tuple(record["words"]),
            tuple((start, end) for start, end in analysis["spans"]),
            tuple(analysis.get("labels", ())),
            tuple(analysis.get("tags", ())),
            tuple(analysis["confidence"]),
            record["status"],
        )
        ranked = replace(tree, probability=analysis.get("probability"))
        entries.append(Entry(_with_probability(name, ranked), tree))
    return entries
