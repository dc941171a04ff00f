"""`make tagbert`, with a stand-in for zsp that notes its calls and makes their outputs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

STAND_IN = """#!/bin/sh
echo "$1:$2" >> calls
echo "$*" > last
command=$1
while [ "$1" != -o ]; do shift; done
case $command in prepare) mkdir "$2"; touch "$2/corpus.json";;
pretrain) mkdir -p "$2"; touch "$2/run.json";; *) touch "$2";; esac
"""
pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MAKEFLAGS", raising=False)  # those of `make test`, whose jobs this make cannot share
    Path("zsp").write_text(STAND_IN)
    os.chmod("zsp", 0o755)
    Path("old text.txt").write_text("Bats fly.")
    Path("my text.txt").write_text("Owls hoot.")

    def run(*variables):
        Path("calls").write_text("")
        makefile = Path(__file__).parents[1] / "Makefile"
        command = ["make", "-f", makefile, "-o", ".venv/installed", "tagbert", "BIN=.", "OUT=my run"]
        done = subprocess.run([*command, *variables], capture_output=True, text=True)
        return done.returncode, Path("calls").read_text().splitlines(), done.stderr

    return run


def test_names_may_hold_spaces_and_finished_steps_are_not_repeated(make):
    steps = ["parse:my text.txt", "extract:my run/trees.jsonl", "prepare:--train", "pretrain:--data"]
    assert make("TEXT=my text.txt") == (0, steps, "")
    os.utime("my text.txt", (2**31, 2**31))
    assert make("TEXT=my text.txt") == make() == (0, steps[-1:], "")


@pytest.mark.parametrize(
    "change", ["TEXT=old text.txt", "PRESET=en-probe", "VOCAB_SIZE=500", "LANGUAGE_CODE=de"]
)
def test_other_text_or_settings_are_refused_before_any_step(make, change):
    make("TEXT=my text.txt")
    status, calls, error = make("TEXT=my text.txt", change)
    assert status and not calls and change.partition("=")[0] in error
    assert make(change)[0] and make("TEXT=my text.txt")[0] == 0


def test_a_run_goes_on_with_its_own_config(make):
    make("TEXT=my text.txt", "CONFIG=tiny")
    assert "--config tiny --dtype float32" in Path("last").read_text()
    assert make()[0] == 0
    assert Path("last").read_text() == "pretrain --data my run/corpus -o my run/run --export my run/model\n"
