"""The guard around a command's outputs."""

import os
import shutil
import sys
from argparse import Namespace
from pathlib import Path

import pytest

from zsp_jax.cli.options.outputs import guarded_outputs
from zsp_jax.errors import ZspError
from zsp_jax.files.outputs import check_outputs
from zsp_jax.files.provenance import was_written_by

RELEASE = Path(__file__).parents[1] / "release" / "1c70fc6"
TREEBANK = "(S (NP (N owls)) (V hoot))\n"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    os.mkdir("model")
    for name in ("in.txt", "model/config.json"):
        Path(name).write_text("mine")


def write(output, inputs=(), command="parse", overwrite=False):
    with guarded_outputs(Namespace(command=command, overwrite=overwrite), [output], inputs):
        Path(output).write_text(TREEBANK)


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


def test_a_command_replaces_only_what_it_wrote_itself():
    write("model/out", ["model"])
    write("model/out", ["model"])
    shutil.copy("model/out", "gold")
    for output, command in (("gold", "parse"), ("model/out", "tag"), ("in.txt", "parse")):
        with pytest.raises(ZspError, match=f"not an earlier output of zsp {command}.*--overwrite"):
            write(output, command=command)
    Path("model/out").write_text(TREEBANK + "; corrected\n")
    with pytest.raises(ZspError, match="--overwrite"):
        write("model/out")
    write("in.txt", overwrite=True)
    assert Path("in.txt").read_text() == TREEBANK


def test_the_releases_outputs_are_known_by_their_first_lines():
    outputs = {
        "parse": {"expected/fit.jsonl"},
        "select": {"fit.json", "paper.json"},
        "evaluate": {"evaluation.json", "evaluation.jsonl"},
        "extract": {"nets.jsonl"},
        "proofnet": {"expected/proofnet.jsonl"},
    }
    files = {"gold.trees", "dev.tsv", "text.txt", "model/README.md", "model/config.json", "run/run.json"}
    files = files.union(*outputs.values())
    for command, own in outputs.items():
        assert {name for name in files if was_written_by(command, RELEASE / name)} == own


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
