"""Parse a stream of sentences into any output format, on standard output or in a file that can resume."""

import json
import shutil
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, starmap, zip_longest
from pathlib import Path
from typing import Any

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.files.finding import name_shortener
from zsp_jax.files.formats import format_for
from zsp_jax.files.outputs import Paths, claim, has_content
from zsp_jax.files.outputs.ownership import refusal
from zsp_jax.files.outputs.resumable import PARSER, TREES_COMPARED, open_draft
from zsp_jax.files.reading import StrPath
from zsp_jax.files.terminal import write_safely
from zsp_jax.files.writing import is_standard_output, is_stream
from zsp_jax.parsing.formats import Format, Formatter, choose_format, sentence_name
from zsp_jax.progress import track
from zsp_jax.streams import with_results
from zsp_jax.text.sentences import FileSentences, Sentence
from zsp_jax.trees.drawing.report import STATUS_NOTES, Entry, Explain, render_report
from zsp_jax.trees.tree import Tree

_MOST_WARNINGS = 10

# It is given words; or, where spans are required, the `Sentence` itself.
ParseAll = Callable[[Iterable[Any]], Iterator[Tree]]


def write_parses(
    sentences: Iterable[Sentence],
    parse_all: ParseAll,
    output: StrPath | None = None,
    format: Format | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    restart: bool = False,
    explain: Explain | None = None,
    total: int | None = None,
    phrases: Sequence[str] = (),
    keep: Sequence[str] = (),
    inputs: Paths = (),
    overwrite: bool = False,
) -> Counter[str]:
    """Write a result for every sentence, in order, and return how many had each status.

    A file appears only when it is complete. Until then results gather beside it, and a second call with the
    same sentences and parser carries on from there.

    Args:
        sentences: What `read_sentences` or `split_sentences` gives.
        parse_all: A parser's `parse_all`, whose `Parser.identity` is then recorded and checked. Another
            function like it is checked by the trees that it gives for the first sentences.
        output: A file; by default standard output.
        format: By default what the file's name says, or else brackets.
        settings: Whatever else fixes the trees. A run resumes only if they are the same.
        restart: Discard a stopped run instead of resuming it.
        explain: A parser's `explain`, for the attention and charts of a page.
        total: The number of sentences, for the progress bar.
        phrases: List the phrases with these labels.
        keep: The sentences' fields that a table has as further columns.
        inputs: Files that are never replaced, besides those that `read_sentences` reads.
        overwrite: Replace a file that is edited or not ours, or empty one for lack of sentences.
    """
    phrases = [phrases] if isinstance(phrases, str) else phrases
    chosen = choose_format(format, output, phrases)
    inputs = [*inputs, *(sentences.files if isinstance(sentences, FileSentences) else ())]
    output = claim(output, "parse", inputs=inputs, overwrite=overwrite)
    sentences = iter(sentences)
    first = list(islice(sentences, 1))
    if not first and has_content(output) and not output.overwrite:
        raise refusal(output, "the input has no sentences, so this file is left as it is")
    sentences = chain(first, sentences)

    parser: Any = getattr(parse_all, "__self__", None)
    on_screen = is_standard_output(output) and sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if on_screen else None
    name = Path(parser.preset.name).name if hasattr(parser, "preset") else ""
    formatter, shorten = Formatter(chosen, phrases, width, name, keep), name_shortener(inputs)

    def render(sentence: Sentence, tree: Tree) -> str:
        shown = replace(sentence, source=shorten(sentence.source)) if sentence.source else sentence
        return formatter.render(shown, tree)

    if is_stream(output) or output.must_match:
        statuses: Counter[str] = Counter()
        parsed = _parse(sentences, parse_all, statuses)
        # Trees that scroll by show progress themselves, and a bar would be drawn through them.
        parsed = parsed if on_screen else track(parsed, "Parsing", total)
        with output.open() as stream:
            for text in formatter.document(starmap(render, parsed), explain):
                write_safely(stream, text)
                stream.flush()
        return statuses

    header: dict[str, object] = {"format": chosen, "--phrases": list(phrases), "--keep": list(keep)}
    header |= {PARSER: getattr(parser, "identity", None)}
    header = {name: value for name, value in header.items() if value} | dict(settings or {})
    with open_draft(output) as draft:
        opening = list(islice(sentences, TREES_COMPARED))
        sentences = chain(opening, sentences)
        draft.skip_done(header, map(_identify, sentences), restart)
        if done := draft.statuses.total():
            if not draft.knows_parser and not settings:
                draft.check_first_trees([str(tree) for tree in parse_all(map(_given, opening[:done]))])
            print(f"resumed after {done:,} sentences", file=sys.stderr)
        parsed = track(_parse(sentences, parse_all, Counter()), "Parsing", total and total - done)
        for number, (sentence, tree) in enumerate(parsed, done):
            compared = str(tree) if number < TREES_COMPARED else ""
            draft.append(_identify(sentence), render(sentence, tree), tree.status, compared)
        with output.open() as stream:
            stream.writelines(formatter.document(draft.read_back(), explain))
        return draft.statuses


def write_report(
    path: StrPath,
    trees: Iterable[Tree],
    *,
    gold: Iterable[Tree] | None = None,
    title: str = "Trees",
    summary: Mapping[str, str] | None = None,
    explain: Explain | None = None,
    overwrite: bool = False,
) -> None:
    """Write trees as a self-contained HTML page.

    Args:
        path: The file, whose name ends in .html.
        trees: The trees to draw.
        gold: A gold tree for each, to draw below it.
        title: The page's title.
        summary: Names and values to list at the top.
        explain: A parser's `explain`, to show the attention and the chart behind each tree.
        overwrite: Replace a file that is edited or that zsp did not write.
    """
    format_for(path, ("html",))
    with claim(path, "report", overwrite=overwrite).open() as stream:
        stream.writelines(render_report(_entries(trees, gold), title, summary, explain))


def _entries(trees: Iterable[Tree], gold: Iterable[Tree] | None) -> Iterator[Entry]:
    for number, (tree, gold_tree) in enumerate(zip_longest(trees, () if gold is None else gold), 1):
        if tree is None or (gold is not None and gold_tree is None):
            shorter = "trees" if tree is None else "gold"
            raise ZspError(f"trees and gold must be equally long, but {shorter} ends after {number - 1:,}")
        yield Entry(str(number), tree, gold_tree)


def _given(sentence: Sentence) -> Any:
    return sentence if sentence.required_spans else sentence.words


def _identify(sentence: Sentence) -> str:
    parts: list[Any] = [sentence.id, sentence.source, sentence.words, sentence.offsets]
    parts += [part for part in (sentence.required_spans, dict(sentence.fields)) if part]
    return json.dumps(parts, default=str)


def _parse(
    sentences: Iterator[Sentence], parse_all: ParseAll, statuses: Counter[str]
) -> Iterator[tuple[Sentence, Tree]]:
    def parse_words(sentences: Iterator[Sentence]) -> Iterator[Tree]:
        return parse_all(map(_given, sentences))

    for sentence, tree in with_results(sentences, parse_words):
        statuses[tree.status] += 1
        if tree.status != "ok" and statuses[tree.status] <= _MOST_WARNINGS:
            more = "; further ones are only counted" if statuses[tree.status] == _MOST_WARNINGS else ""
            note = STATUS_NOTES.get(tree.status, tree.status)
            size = f"{len(tree.words):,} words, {sum(map(len, tree.words)):,} characters"
            name = sentence_name(sentence.id, sentence.source)
            warnings.warn(f"sentence {name} ({size}) was {note}{more}", ZspWarning, stacklevel=2)
        yield sentence, tree
