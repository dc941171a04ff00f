"""Parse a stream of sentences into any output format, on standard output or in a file that can resume."""

import json
import re
import shutil
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, tee
from pathlib import Path

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.files.reading import StrPath
from zsp_jax.files.resumable import open_draft
from zsp_jax.files.writing import write_whole
from zsp_jax.progress import track
from zsp_jax.text.sentences import Sentence
from zsp_jax.trees.drawing.layout import abridge, printable
from zsp_jax.trees.drawing.report import STATUS_NOTES, Entry, Explain, render_report
from zsp_jax.trees.drawing.svg import draw_svg_sheet
from zsp_jax.trees.tree import UNLABELLED, Tree

FORMATS = ("brackets", "jsonl", "ascii", "svg", "html", "latex")
_FORMAT_BY_SUFFIX = {".jsonl": "jsonl", ".svg": "svg", ".html": "html", ".htm": "html", ".tex": "latex"}
_DOCUMENTS = ("svg", "html")  # these are drawn from finished JSON records
_MOST_WARNINGS = 10
_LINE_BREAK = re.compile("[\x85\u2028\u2029]")  # JSON allows these raw, but many readers split lines there

ParseAll = Callable[[Iterable[Sequence[str]]], Iterator[Tree]]


def write_parses(
    sentences: Iterable[Sentence],
    parse_all: ParseAll,
    output: StrPath | None = None,
    format: str | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    restart: bool = False,
    explain: Explain | None = None,
    total: int | None = None,
) -> Counter[str]:
    """Write a result for every sentence, in order, and return how many had each status.

    A file appears only when it is complete. Until then results gather beside it, and a second call with the
    same sentences and `settings` (whatever else fixes the trees) carries on from there.
    """
    format = choose_format(format, output)
    sentences = iter(sentences)
    if output is None or (Path(output).exists() and not Path(output).is_file()):
        statuses: Counter[str] = Counter()
        on_screen = output is None and sys.stdout.isatty()
        width = shutil.get_terminal_size().columns if on_screen else None
        parsed = _parse(sentences, parse_all, statuses)
        # Trees that scroll by show progress themselves, and a bar would be drawn through them.
        parsed = parsed if on_screen else track(parsed, "Parsing", total)
        with write_whole(output) as stream:
            for text in _finish((_render(*pair, format, width) for pair in parsed), format, explain):
                stream.write(text)
                stream.flush()
        return statuses

    with open_draft(output) as draft:
        draft.skip_done({"format": format, **(settings or {})}, map(_identify, sentences), restart)
        if done := draft.statuses.total():
            print(f"resumed after {done:,} sentences", file=sys.stderr)
        parsed = _parse(sentences, parse_all, Counter())
        for sentence, tree in track(parsed, "Parsing", total and total - done):
            draft.append(_identify(sentence), _render(sentence, tree, format), tree.status)
        with write_whole(output) as stream:
            stream.writelines(_finish(draft.read_back(), format, explain))
        return draft.statuses


def write_report(
    path: StrPath,
    trees: Iterable[Tree],
    *,
    gold: Iterable[Tree] | None = None,
    title: str = "Trees",
    summary: Mapping[str, str] | None = None,
    explain: Explain | None = None,
) -> None:
    """A self-contained HTML page of trees, each above its gold tree if those are given."""
    pairs = zip(trees) if gold is None else zip(trees, gold, strict=True)
    entries = (Entry(str(number), *pair) for number, pair in enumerate(pairs, 1))
    with write_whole(path) as stream:
        stream.writelines(render_report(entries, title, summary, explain))


def choose_format(format: str | None, output: StrPath | None) -> str:
    """The format asked for, or else the one that the file's name implies, or else brackets."""
    if format is None:
        return _FORMAT_BY_SUFFIX.get(Path(str(output).lower().removesuffix(".gz")).suffix, "brackets")
    if format not in FORMATS:
        raise ZspError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    return format


def _identify(sentence: Sentence) -> str:
    return json.dumps([sentence.id, sentence.source, sentence.words, sentence.offsets])


def _parse(
    sentences: Iterator[Sentence], parse_all: ParseAll, statuses: Counter[str]
) -> Iterator[tuple[Sentence, Tree]]:
    behind, ahead = tee(sentences)
    for sentence, tree in zip(behind, parse_all(sentence.words for sentence in ahead), strict=True):
        statuses[tree.status] += 1
        if tree.status != "ok" and statuses[tree.status] <= _MOST_WARNINGS:
            more = "; further ones are only counted" if statuses[tree.status] == _MOST_WARNINGS else ""
            note = STATUS_NOTES.get(tree.status, tree.status)
            size = f"{len(tree.words):,} words, {sum(map(len, tree.words)):,} characters"
            warnings.warn(
                f"sentence {_name(sentence.id, sentence.source)} ({size}) was {note}{more}",
                ZspWarning,
                stacklevel=2,
            )
        yield sentence, tree


def _render(sentence: Sentence, tree: Tree, format: str, width: int | None = None) -> str:
    if format == "brackets":
        return _brackets(tree) + "\n"
    caption = _caption(_name(sentence.id, sentence.source), tree)
    if format == "ascii":
        drawing = abridge(tree).to_text(width) if width else abridge(tree).to_text()
        return f"# {caption}\n{drawing}\n\n"
    if format == "latex":
        return f"% {caption}\n{abridge(tree).to_latex()}\n\n"
    record = {
        "id": sentence.id,
        "words": tree.words,
        "spans": tree.spans,
        "confidence": [round(value, 4) for value in tree.confidence],
        "tree": _brackets(tree),
        "status": tree.status,
    }
    if sentence.offsets:
        record["offsets"] = sentence.offsets
    if sentence.source:
        record["source"] = sentence.source
    line = json.dumps(record, ensure_ascii=False)
    return _LINE_BREAK.sub(lambda found: f"\\u{ord(found[0]):04x}", line) + "\n"


def _brackets(tree: Tree) -> str:
    """The root's label is the only place where this format can say that something happened."""
    if tree.status == "ok":
        return str(tree)
    return str(replace(tree, labels=(tree.status.upper(), *[UNLABELLED] * (len(tree.spans) - 1))))


def _name(identifier: int | str, source: str) -> str:
    return f"{source}:{identifier}" if source else str(identifier)


def _caption(name: str, tree: Tree) -> str:
    note = "" if tree.status == "ok" else f" ({STATUS_NOTES.get(tree.status, tree.status)})"
    return printable(f"{name}{note}")


def _finish(lines: Iterator[str], format: str, explain: Explain | None) -> Iterator[str]:
    if format not in _DOCUMENTS:
        yield from lines
    elif first := next(lines, None):
        entries = map(_read_entry, chain([first], lines))
        if format == "html":
            yield from render_report(entries, explain=explain)
        else:
            trees = [(_caption(entry.name, entry.tree), abridge(entry.tree)) for entry in entries]
            alone = len(trees) == 1 and trees[0][1].status == "ok"
            yield (trees[0][1].to_svg() if alone else draw_svg_sheet(trees)) + "\n"


def _read_entry(line: str) -> Entry:
    record = json.loads(line)
    spans = tuple((start, end) for start, end in record["spans"])
    tree = Tree(
        tuple(record["words"]), spans, confidence=tuple(record["confidence"]), status=record["status"]
    )
    return Entry(_name(record["id"], record.get("source", "")), tree)
