"""The guard around the files that are written for users, and what their names promise."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from zsp_jax.cli.main import main
from zsp_jax.errors import ZspError
from zsp_jax.files.formats import format_for
from zsp_jax.files.outputs import check_outputs, claim, ownership

TREEBANK = "(S (NP (N owls)) (V hoot))\n"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    os.mkdir("model")
    for name in ("in.txt", "model/config.json"):
        Path(name).write_text("mine")


def write(output, inputs=(), text=TREEBANK, kind="parse", **options):
    with claim(output, kind, inputs=inputs, **options).open() as stream:
        stream.write(text)


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize(("file", "named"), [("in.txt", "in.txt"), ("model/config.json", "model")])
def test_an_input_is_never_replaced_by_any_name(link, file, named):
    link(file, "other")
    for output in (file, "other", f"model/../{file}"):
        with pytest.raises(ZspError, match="already an input"):
            write(output, [None, "some/hub-name", named], overwrite=True)
    assert Path(file).read_text() == "mine"


def test_the_files_behind_standard_input_and_output_count(monkeypatch):
    with open("in.txt", "a+") as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        monkeypatch.setattr(sys, "stdout", stream)
        for outputs, inputs in ((["in.txt"], ["-"]), (["-"], ["in.txt"])):
            with pytest.raises(ZspError, match="already an input"):
                check_outputs(outputs, inputs)


def test_only_our_own_unchanged_file_is_replaced():
    write("model/out", ["model"], "first")
    os.utime("model/out", (0, 0))
    write("model/out", ["model"])
    with pytest.raises(ZspError, match="output of another command"):
        claim("model/out", "tag")
    status = os.stat("model/out")
    Path("model/out").write_text(TREEBANK.replace("NP", "VP"))
    os.utime("model/out", ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(ZspError, match=r"has been changed.*overwrite=True"):
        claim("model/out", "parse")
    write("model/out", overwrite=True)
    assert Path("model/out").read_text() == TREEBANK


@pytest.mark.parametrize("name", ["out", "out.gz"])
def test_an_unrecorded_file_stays_and_passes_only_if_the_result_is_the_same(name):
    write(name)
    shutil.rmtree("cache")
    before = Path(name).read_bytes()
    for other in ("", TREEBANK[:-1], TREEBANK * 2, TREEBANK.lower()):
        with pytest.raises(ZspError, match="no record"):
            write(name, text=other)
    with pytest.raises(ZspError, match="no record"):
        claim(name, "parse", costly=True)
    with pytest.raises(ZspError, match="no record"), claim(name, "parse").draft() as draft:
        draft.write_bytes(b"other")
    assert Path(name).read_bytes() == before and set(os.listdir()) == {name, "cache", "in.txt", "model"}
    write(name)
    write(name, text="now it is ours")


def test_the_note_of_release_ba5feb3_counts():
    status, note = os.stat("in.txt"), ownership._record_path(Path("in.txt"))
    note.parent.mkdir()
    note.write_text(f"tag {status.st_size} {status.st_mtime_ns}\n")
    assert claim("in.txt", "parse").must_match and not claim("in.txt", "tag").must_match


def test_a_file_that_appears_during_the_work_is_kept_and_so_is_the_result():
    Path("out-1.trees").write_text("taken")
    with (
        pytest.raises(ZspError, match=r"result is in out-2\.trees"),
        claim("out.trees", "parse").open() as stream,
    ):
        stream.write(TREEBANK)
        Path("out.trees").write_text("mine")
    assert [Path(f"out{n}.trees").read_text() for n in ("", "-1", "-2")] == ["mine", "taken", TREEBANK]


def test_the_cache_is_private():
    os.makedirs("cache/zsp-jax", 0o755)
    write("out")
    assert os.stat("cache/zsp-jax").st_mode & 0o077 == 0


def test_a_name_means_its_format_or_is_refused():
    offered = ("tsv", "jsonl", "spreadsheet")
    names = [None, "a", "a.txt", "a.v2", "a.JSONL.gz", "a.csv"]
    assert [format_for(name, offered) for name in names] == [*["tsv"] * 4, "jsonl", "spreadsheet"]
    assert format_for("a.txt", offered, "jsonl") == "jsonl"
    for name, asked in (("a.json", None), ("a.conllu", None), ("a.tsv.xz", None), ("a.csv", "tsv")):
        with pytest.raises(ZspError, match=r"give a name that ends in \.tsv"):
            format_for(name, offered, asked)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["model"], "is a folder"),
        (["in.txt/a"], "cannot be written"),
        (["a", "./a"], "two outputs"),
        (["loop"], "loop"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused_at_once(outputs, message):
    os.symlink("loop", "loop")
    with pytest.raises(ZspError, match=message):
        check_outputs(outputs, [])


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("a.mrg", "search NP data -o data/found.trees"),
        ("a.csv", "pairs data --model model --per-pair data/new/scores.csv"),
    ],
)
def test_an_output_that_the_next_run_would_read_is_refused(name, command, capsys):
    os.mkdir("data")
    Path("data", name).write_text(TREEBANK)
    assert main(command.split()) == 1
    assert "the next run would read this" in capsys.readouterr().err and os.listdir("data") == [name]
