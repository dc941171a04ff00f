"""Parse a stream of sentences into any output format, on standard output or in a file that can resume."""

import json
import shutil
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from zsp_jax.errors import ZspWarning
from zsp_jax.files.formats import format_for
from zsp_jax.files.outputs import claim
from zsp_jax.files.reading import StrPath
from zsp_jax.files.resumable import open_draft
from zsp_jax.files.terminal import write_safely
from zsp_jax.files.writing import is_standard_output, is_stream
from zsp_jax.parsing.formats import Format, Formatter, choose_format, sentence_name
from zsp_jax.progress import track
from zsp_jax.streams import with_results
from zsp_jax.text.sentences import Sentence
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
    overwrite: bool = False,
) -> Counter[str]:
    """Write a result for every sentence, in order, and return how many had each status.

    A file appears only when it is complete. Until then results gather beside it, and a second call with the
    same sentences and `settings` (whatever else fixes the trees) carries on from there.
    With `phrases`, the phrases with these labels are listed.
    """
    phrases = [phrases] if isinstance(phrases, str) else phrases
    chosen = choose_format(format, output, phrases)
    sentences = iter(sentences)
    output = claim(output, "parse", overwrite=overwrite)
    if is_stream(output) or output.must_match:
        statuses: Counter[str] = Counter()
        on_screen = is_standard_output(output) and sys.stdout.isatty()
        formatter = Formatter(chosen, phrases, shutil.get_terminal_size().columns if on_screen else None)
        parsed = _parse(sentences, parse_all, statuses)
        # Trees that scroll by show progress themselves, and a bar would be drawn through them.
        parsed = parsed if on_screen else track(parsed, "Parsing", total)
        results = (formatter.render(sentence, tree) for sentence, tree in parsed)
        with output.open() as stream:
            for text in formatter.document(results, explain):
                write_safely(stream, text)
                stream.flush()
        return statuses

    formatter = Formatter(chosen, phrases)
    settings = {"format": chosen, **({"--phrases": list(phrases)} if phrases else {}), **(settings or {})}
    with open_draft(output) as draft:
        draft.skip_done(settings, map(_identify, sentences), restart)
        if done := draft.statuses.total():
            print(f"resumed after {done:,} sentences", file=sys.stderr)
        parsed = _parse(sentences, parse_all, Counter())
        for sentence, tree in track(parsed, "Parsing", total and total - done):
            draft.append(_identify(sentence), formatter.render(sentence, tree), tree.status)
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
    """A self-contained HTML page of trees, each above its gold tree if those are given."""
    pairs = zip(trees) if gold is None else zip(trees, gold, strict=True)
    entries = (Entry(str(number), *pair) for number, pair in enumerate(pairs, 1))
    format_for(path, ("html",))
    with claim(path, "report", overwrite=overwrite).open() as stream:
        stream.writelines(render_report(entries, title, summary, explain))


def _identify(sentence: Sentence) -> str:
    parts = [sentence.id, sentence.source, sentence.words, sentence.offsets]
    return json.dumps([*parts, sentence.required_spans] if sentence.required_spans else parts)


def _parse(
    sentences: Iterator[Sentence], parse_all: ParseAll, statuses: Counter[str]
) -> Iterator[tuple[Sentence, Tree]]:
    def parse_words(sentences: Iterator[Sentence]) -> Iterator[Tree]:
        return parse_all(sentence if sentence.required_spans else sentence.words for sentence in sentences)

    for sentence, tree in with_results(sentences, parse_words):
        statuses[tree.status] += 1
        if tree.status != "ok" and statuses[tree.status] <= _MOST_WARNINGS:
            more = "; further ones are only counted" if statuses[tree.status] == _MOST_WARNINGS else ""
            note = STATUS_NOTES.get(tree.status, tree.status)
            size = f"{len(tree.words):,} words, {sum(map(len, tree.words)):,} characters"
            name = sentence_name(sentence.id, sentence.source)
            warnings.warn(f"sentence {name} ({size}) was {note}{more}", ZspWarning, stacklevel=2)
        yield sentence, tree
