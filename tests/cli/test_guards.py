"""What `zsp tag`, `zsp samples` and every command's start-up do to protect users' files and terminals."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from zsp_jax.cli.main import main
from zsp_jax.tagging.tagger import Tagger


class Lengths:
    """Stands in for a tagger. It reads ahead, as the real one does."""

    def tag_all(self, sentences):
        for words in list(sentences):
            yield [str(len(word)) for word in words]


@pytest.fixture
def tag(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(Tagger, "load", lambda *_, **__: Lengths())
    os.mkdir("model")

    def run(*arguments, status=0):
        assert main(["tag", "--model", "model", *arguments]) == status
        return capsys.readouterr()

    return run


def test_a_tables_ids_are_carried_through(tag):
    Path("a.csv").write_text("key,note\nk7,Owls hoot. So\nk8,Hm\n")
    options = ["a.csv", "--column", "note", "--id-column", "key"]
    assert (
        tag(*options).out == "# id = k7\nOwls\t4\nhoot\t4\n.\t1\n\n# id = k7\nSo\t2\n\n# id = k8\nHm\t2\n\n"
    )
    records = map(json.loads, tag(*options, "--format", "jsonl").out.splitlines())
    assert [record["id"] for record in records] == ["k7", "k7", "k8"]


def test_only_its_own_output_is_replaced_and_never_by_nothing(tag):
    Path("model/vocab.txt").write_text("{}")
    assert "part of model" in tag("--text", "Hi", "-o", "model/vocab.txt", "--overwrite", status=1).err
    tag("--text", "Hi", "-o", "out")
    tag("--text", "Bye", "-o", "out")
    assert "no sentences" in tag("--text", " ", "-o", "out", status=1).err
    assert Path("out").read_text() == "Bye\t3\n\n" and Path("model/vocab.txt").read_text() == "{}"
    tag("--text", " ", "-o", "new")
    assert Path("new").read_text() == ""


def test_gold_tags_for_the_same_words_are_not_replaced(tag):
    Path("gold.tsv").write_text("Owls\tNOUN\n\n")
    assert "--overwrite" in tag("--text", "Owls", "-o", "gold.tsv", status=1).err
    assert Path("gold.tsv").read_text() == "Owls\tNOUN\n\n"


def test_controls_are_spelt_out_on_a_terminal_only(tag, monkeypatch):
    assert tag("--text", "\x1b[2J", "--input", "tokens").out == "\x1b[2J\t4\n\n"
    assert "U+001B[2J: no such file" in tag("\x1b[2J", status=1).err
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert tag("--text", "\x1b[2J", "--input", "tokens").out == "U+001B[2J\t4\n\n"


def test_tsv_is_exact_and_the_spreadsheet_format_has_no_formula(tag):
    options = ["--text", '=A1 -2 "a,', "--input", "tokens"]
    assert tag(*options).out == '=A1\t3\n-2\t2\n"a,\t3\n\n'
    rows = list(csv.reader(io.StringIO(tag(*options, "--format", "spreadsheet").out)))
    assert [row[1] for row in rows if row] == ["word", "'=A1", "'-2", '"a,']
    tag(*options, "-o", "tags.CSV")
    assert list(csv.reader(io.StringIO(Path("tags.CSV").read_text("utf-8")))) == rows
    assert "cannot be written as .json" in tag(*options, "-o", "tags.json", status=1).err


def test_an_id_with_a_carriage_return_starts_no_row(tag):
    Path("a.jsonl").write_text(json.dumps({"id": "k\r=2*3", "text": "Hm"}))
    printed = tag("a.jsonl", "--format", "spreadsheet").out
    assert list(csv.reader(io.StringIO(printed, newline="")))[1] == ["k\r=2*3", "Hm", "2"]


def test_samples_replace_nothing_but_themselves(tmp_path, capsys):
    command = ["samples", "-o", str(tmp_path)]
    (tmp_path / "text.txt").write_text("mine")
    assert main(command) == 1 and "text.txt: this file exists" in capsys.readouterr().err
    assert os.listdir(tmp_path) == ["text.txt"]
    assert main([*command, "--overwrite"]) == main(command) == 0


COMPILE_TWICE_OVER_A_DAMAGED_CACHE = """
import pathlib, sys, jax
from zsp_jax.cli.options.runtime import use_compilation_cache

use_compilation_cache()
jax.jit(jax.numpy.sin)(1.0)
(entry,) = pathlib.Path(sys.argv[1]).glob("*-cache")
entry.write_bytes(entry.read_bytes()[:20])
jax.clear_caches()
jax.jit(jax.numpy.sin)(1.0)
print(entry.stat().st_size)
"""


@pytest.mark.slow
def test_a_damaged_compiled_program_is_replaced_without_a_word(tmp_path):
    command = [sys.executable, "-c", COMPILE_TWICE_OVER_A_DAMAGED_CACHE, tmp_path]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert int(done.stdout) > 200 and "Error reading" not in done.stderr
