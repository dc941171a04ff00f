"""One HTML page of trees that needs no other file: confidence, gold beside predicted, attention and chart."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any, NamedTuple

from zsp_jax.errors import ZspError
from zsp_jax.trees.drawing.layout import abridge, is_right_to_left, printable
from zsp_jax.trees.drawing.svg import draw_svg
from zsp_jax.trees.scoring import count_matches, scored_spans
from zsp_jax.trees.spelling import comparable
from zsp_jax.trees.tree import Tree

# Takes words and returns their `words`, `attention` and `chart`, as `Parser.explain` does.
Explain = Callable[[Sequence[str]], Any]

MOST_WORDS_EXPLAINED = 80
STATUS_NOTES = {"pieces": "parsed in pieces", "refused": "refused as too long", "failed": "not parsed"}


class Entry(NamedTuple):
    """One sentence of a report: its name, its tree and any gold tree."""

    name: str
    tree: Tree
    gold: Tree | None = None


def render_report(
    entries: Iterable[Entry],
    title: str = "Trees",
    summary: Mapping[str, str] | None = None,
    explain: Explain | None = None,
) -> Iterator[str]:
    """Give the page a piece at a time, so that it need not fit in memory."""
    return render_page((_render_entry(entry, explain) for entry in entries), title, summary)


def render_page(
    sections: Iterable[str], title: str, summary: Mapping[str, str] | None = None, unit: str = "sentences"
) -> Iterator[str]:
    """Put sections of HTML into the page. `unit` is what the page counts them as."""
    top, bottom = _template().split("<!-- sentences -->")
    top = top.replace("<!-- unit -->", unit).replace("<!-- summary -->", summary_list(summary or {}))
    yield top.replace("<!-- title -->", escape(title))
    yield from sections
    yield bottom


def page_style() -> str:
    """Give the page's style element, for other pages that are to look the same."""
    page = _template()
    return page[page.index("<style>") : page.index("</head>")]


def summary_list(summary: Mapping[str, str]) -> str:
    """Write names and values as the items of an HTML description list."""
    return "".join(
        f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>" for name, value in summary.items()
    )


def _template() -> str:
    return files(__package__).joinpath("report.html").read_text(encoding="utf-8")


def _render_entry(entry: Entry, explain: Explain | None) -> str:
    tree = abridge(entry.tree)
    direction = "rtl" if is_right_to_left(tree.words) else "ltr"
    data, badges = "", ""
    if tree.status != "ok":
        badges += f'<span class="badge problem">{escape(STATUS_NOTES.get(tree.status, tree.status))}</span>'
    if entry.gold is None or tree.status == "refused":
        pictures = figure("", draw_svg(tree), direction)
    else:
        _check_same_words(entry.name, tree.words, entry.gold.words)
        found, wanted = scored_spans(tree), scored_spans(entry.gold)
        f1 = count_matches(found, wanted).f1
        data = f' data-f1="{f1:.1f}"'
        badges += f'<span class="badge">F1 {f1:.1f}</span>'
        shared = dict.fromkeys(found & wanted, "matched")
        predicted = draw_svg(tree, shared | dict.fromkeys(found - wanted, "extra"))
        gold = draw_svg(entry.gold, shared | dict.fromkeys(wanted - found, "missed"))
        pictures = figure("Predicted", predicted, direction) + figure("Gold", gold, direction)
    sentence = escape(" ".join(map(printable, tree.words)))
    return (
        f"<section{data}><h2>{escape(printable(entry.name))}{badges}</h2>"
        f'<p class="sentence" dir="{direction}">{sentence}</p>{pictures}'
        f"{_render_explanation(entry.tree, explain) if explain else ''}</section>\n"
    )


def _check_same_words(name: str, words: Sequence[str], gold_words: Sequence[str]) -> None:
    """Spans over other words would be compared by their numbers alone, and could score 100."""
    if comparable(words) != comparable(gold_words):
        ours, theirs = (" ".join(sentence)[:200] for sentence in (words, gold_words))
        raise ZspError(f"tree {name} has other words than its gold tree: {ours!r}, but {theirs!r} in gold")


def figure(caption: str, content: str, direction: str) -> str:
    """Wrap a picture so that it scrolls sideways, from the side where its text begins."""
    heading = f"<figcaption>{caption}</figcaption>" if caption else ""
    return f'<figure>{heading}<div class="scroll" dir="{direction}">{content}</div></figure>'


def _render_explanation(tree: Tree, explain: Explain) -> str:
    if tree.status != "ok" or len(tree.words) > MOST_WORDS_EXPLAINED:
        return f'<p class="note">Attention is shown for sentences of up to {MOST_WORDS_EXPLAINED} words.</p>'
    try:
        found = explain(tree.words)
    except ZspError as error:
        return f'<p class="note">No attention is shown: {escape(str(error))}.</p>'
    length = len(found.words)
    attention = found.attention.tolist()
    chart = []  # by first and last word; a single word is no span
    for first in range(length):
        chart.append([None] * (first + 1) + found.chart[first, first + 2 :].tolist())
    direction = "rtl" if is_right_to_left(found.words) else "ltr"
    return (
        '<details><summary>Attention and chart</summary><div class="maps">'
        + figure(
            "Attention from the row's word to the column's", _heat_map(found.words, attention), direction
        )
        + figure(
            "Confidence in the span from the row's word to the column's",
            _heat_map(found.words, chart),
            direction,
        )
        + "</div></details>"
    )


def _heat_map(words: Sequence[str], values: Sequence[Sequence[float | None]]) -> str:
    known = [value for row in values for value in row if value is not None]
    low, high = min(known), max(known)

    def cell(value: float | None) -> str:
        if value is None:
            return "<td>"
        return f'<td style="--v:{(value - low) / (high - low or 1):.2f}" title="{value:.3g}">'

    names = [escape(printable(word)) for word in words]
    head = "".join(f"<th><span>{name}</span>" for name in names)
    body = "".join(
        f"<tr><th>{name}{''.join(map(cell, row))}" for name, row in zip(names, values, strict=True)
    )
    scale = f"<caption>{low:.3g} <i></i> {high:.3g}</caption>"
    return f"<table>{scale}<thead><tr><td>{head}<tbody>{body}</table>"
