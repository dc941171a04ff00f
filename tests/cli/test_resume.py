import gzip
import itertools
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import jax
import pytest
from full_disk import file_size_limit

from zsp_jax.errors import ZspError
from zsp_jax.files.outputs.resumable import open_draft
from zsp_jax.parsing.formats import FORMATS
from zsp_jax.parsing.output import write_parses, write_report
from zsp_jax.parsing.parser import Parser
from zsp_jax.text.sentences import Sentence, read_sentences
from zsp_jax.trees.tree import Tree

SENTENCES = [Sentence(number, ("né", str(number), "x")) for number in range(1, 7)]
pytestmark = pytest.mark.filterwarnings("ignore::zsp_jax.errors.ZspWarning")


class Flat:
    """Stands in for a parser: it counts its sentences, and can be interrupted."""

    identity = {"preset": "flat"}

    def __init__(self, stop_after=None):
        self.stop_after, self.seen = stop_after, 0

    def parse_all(self, sentences):
        return self(sentences)

    def __call__(self, sentences):
        for words in sentences:
            if self.seen == self.stop_after:
                raise KeyboardInterrupt
            self.seen += 1
            yield replace(Tree.from_spans(words, []), status="pieces" if words[1] == "2" else "ok")


def interrupt(path, format="jsonl", **options):
    with pytest.raises(KeyboardInterrupt):
        write_parses(SENTENCES, Flat(stop_after=4).parse_all, path, format, **options)


@pytest.mark.parametrize("format", FORMATS)
def test_a_resumed_run_equals_a_straight_one(tmp_path, format):
    write_parses(SENTENCES, Flat(), tmp_path / "straight", format)
    write_parses(SENTENCES[:1], Flat(), tmp_path / "out", format)
    earlier = (tmp_path / "out").read_bytes()
    interrupt(tmp_path / "out", format)
    assert (tmp_path / "out").read_bytes() == earlier
    parser = Flat()
    assert write_parses(SENTENCES, parser.parse_all, tmp_path / "out", format) == {"ok": 5, "pieces": 1}
    assert parser.seen == 2
    assert (tmp_path / "out").read_bytes() == (tmp_path / "straight").read_bytes()
    assert sorted(os.listdir(tmp_path)) == ["out", "straight"]


def test_the_draft_and_its_log_may_be_cut_anywhere(tmp_path):
    out, draft, log = (tmp_path / name for name in ("out", "out.partial", "out.partial.log"))
    write_parses(SENTENCES, Flat(), out, "brackets")
    expected = out.read_bytes()
    interrupt(out, "brackets")
    results, lines = draft.read_bytes(), log.read_bytes()
    cuts = [(size, len(lines)) for size in range(len(results))] + [
        (len(results), n) for n in range(len(lines))
    ]
    for (results_size, log_size), debris in zip(cuts, itertools.cycle([b"", b"\0\0\0"])):
        draft.write_bytes(results[:results_size] + debris)
        log.write_bytes(lines[:log_size] + debris)
        write_parses(SENTENCES, Flat(), out, "brackets")
        assert out.read_bytes() == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": {"preset": "b"}}, "another preset"),
        ({"format": "brackets"}, "another format"),
        ({"sentences": [*SENTENCES[:2], Sentence(3, ("a", "b"))]}, "from sentence 3 on"),
        ({"sentences": SENTENCES[:1]}, "from sentence 2 on"),
    ],
)
def test_another_run_is_never_mixed_in(tmp_path, change, message):
    interrupt(tmp_path / "out", settings={"preset": "a"})
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    call = {"sentences": SENTENCES, "format": "jsonl", "settings": {"preset": "a"}} | change
    with pytest.raises(ZspError, match=message):
        write_parses(parse_all=Flat(), output=tmp_path / "out", **call)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    write_parses(parse_all=Flat(), output=tmp_path / "out", restart=True, **call)
    assert len((tmp_path / "out").read_text("utf-8").splitlines()) == len(call["sentences"])


def test_another_parser_is_known_by_its_identity_or_else_by_its_trees(tmp_path):
    def branching(sentences):
        return (Tree.from_spans(words, [(0, 2)]) for words in sentences)

    interrupt(tmp_path / "out")
    other = Flat()
    other.identity = {"preset": "other"}
    for parse_all in (other.parse_all, branching):
        with pytest.raises(ZspError, match=r"another parser.*restart=True"):
            write_parses(SENTENCES, parse_all, tmp_path / "out", "jsonl")
    assert write_parses(SENTENCES, lambda words: Flat()(words), tmp_path / "out", "jsonl").total() == 6


def test_a_parser_with_other_settings_or_weights_finishes_no_file(text_preset, tmp_path):
    parser, stopped = Parser.load(text_preset), Flat(stop_after=4)
    stopped.identity = parser.identity
    with pytest.raises(KeyboardInterrupt):
        write_parses(SENTENCES, stopped.parse_all, tmp_path / "out")
    doubled = parser.with_params(jax.tree.map(lambda weights: 2 * weights, parser.params))
    for other in (doubled, Parser.load(text_preset, min_confidence=0.5)):
        with pytest.raises(ZspError, match="another parser"):
            write_parses(SENTENCES, other.parse_all, tmp_path / "out")
    assert write_parses(SENTENCES, parser.parse_all, tmp_path / "out") == {"ok": 5, "pieces": 1}


def test_python_has_the_commands_guards(tmp_path):
    mine, ours = tmp_path / "mine.txt", tmp_path / "ours.txt"
    mine.write_text("Owls hoot.\n")
    write_parses(SENTENCES, Flat(), ours)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for sentences, output, options in [
        ([], mine, {}),
        ([], ours, {}),
        (read_sentences(mine, language="en"), mine, {}),
        (read_sentences(ours, "tokens"), ours, {}),
        (read_sentences(mine, language="en"), mine, {"overwrite": True}),
        (SENTENCES, tmp_path / "new.conllu", {}),
        (SENTENCES, ours, {"inputs": [ours], "overwrite": True}),
    ]:
        with pytest.raises(ZspError):
            write_parses(sentences, Flat(), output, **options)
    trees = list(Flat()(sentence.words for sentence in SENTENCES))
    with pytest.raises(ZspError, match="no record"):
        write_report(mine, trees)
    with pytest.raises(ZspError, match="gold ends after 2"):
        write_report(tmp_path / "page.html", trees, gold=trees[:2])
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_full_disk_names_the_file_and_loses_nothing(tmp_path):
    with pytest.raises(OSError, match=r"out\.jsonl\.partial"), file_size_limit(300):
        write_parses(SENTENCES, Flat().parse_all, tmp_path / "out.jsonl")
    parser = Flat()
    assert write_parses(SENTENCES, parser.parse_all, tmp_path / "out.jsonl").total() == 6 > parser.seen


def test_sources_are_named_without_the_folders_above_them(tmp_path, capsys):
    files = [str(tmp_path / part / "a.txt") for part in ("news", "blogs")]
    write_parses([replace(SENTENCES[0], source=file) for file in files], Flat(), None, "jsonl", inputs=files)
    records = map(json.loads, capsys.readouterr().out.splitlines())
    assert [record["source"] for record in records] == ["news/a.txt", "blogs/a.txt"]


def test_two_runs_cannot_share_a_file(tmp_path):
    with open_draft(tmp_path / "out"), pytest.raises(ZspError, match="another run"):
        write_parses(SENTENCES, Flat(), tmp_path / "out")


def test_the_name_gives_the_format_and_compression(tmp_path):
    write_parses(SENTENCES, Flat(), tmp_path / "out.jsonl.gz")
    assert gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).startswith(b'{"id": 1, "words"')


KILLED_AT_THE_FORTIETH_TREE = """
import os, signal, sys
from zsp_jax.cli.main import main
from zsp_jax.parsing.parser import Parser

def parse_all(self, sentences, original=Parser.parse_all):
    for number, tree in enumerate(original(self, sentences), 1):
        if number == 40:
            os.kill(os.getpid(), signal.SIGKILL)
        yield tree

Parser.parse_all = parse_all
main(sys.argv[1:])
"""


@pytest.mark.slow
def test_the_command_resumes_after_a_kill(parse, text_preset, tmp_path):
    source, out = tmp_path / "in.txt", tmp_path / "out.jsonl"
    source.write_text("".join(f"The old ferry {number} leaves .\n" for number in range(100)))
    arguments = [source, "--input", "tokens", "-o", out]
    command = [
        sys.executable,
        "-c",
        KILLED_AT_THE_FORTIETH_TREE,
        "parse",
        "--preset",
        text_preset,
        *arguments,
    ]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert not out.exists()
    assert "--restart" in parse(*arguments, "--min-confidence", "0.9", status=1).err
    assert parse(*arguments).err == "resumed after 39 sentences\n100 sentences: no problems\n"
    assert out.read_text() == parse(source, "--input", "tokens", "--format", "jsonl").out
