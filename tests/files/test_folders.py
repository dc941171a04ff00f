"""The guard around the folders that are written for users."""

import os
import shutil
from pathlib import Path

import pytest

from zsp_jax.errors import ZspError
from zsp_jax.files.outputs.folders import RECORD_FILE, claim_folder


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(weights="one", name="out", kind="model", **options):
    with claim_folder(name, kind, **{"recipe": weights} | options) as folder:
        with folder.draft("info.json", stale=["shard-*"]) as draft:
            (draft / "parts").mkdir()
            (draft / "parts/weights").write_text(weights)
            (draft / "info.json").write_text("{}")
        return folder.is_finished


def contents(name="out"):
    return {str(path): path.read_bytes() for path in Path(name).rglob("*") if path.is_file()}


def check_refused(message, *arguments, **options):
    before = contents()
    with pytest.raises(ZspError, match=message):
        make(*arguments, **options)
    assert contents() == before


def test_a_finished_folder_is_replaced_only_by_its_like_even_after_a_move():
    assert not make(name="first")
    shutil.move("first", "out")
    Path("out/notes.txt").write_text("mine")
    assert make()
    check_refused("finished model of other data or settings.*overwrite=True", "two")
    check_refused("holds a model, not a corpus", kind="corpus")
    make("two", overwrite=True)
    assert Path("out/parts/weights").read_text() == "two" and Path("out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("file", ["info.json", "parts/weights", "parts/notes", "shard-of-mine"])
def test_an_edited_or_added_file_is_not_lost(file):
    make()
    Path("out", file).write_text("mine")
    check_refused(f"out/{file}: this file")


def test_a_strangers_folder_is_refused_but_hidden_files_do_not_count():
    os.mkdir("out")
    Path("out/.gitkeep").touch()
    Path("out/thesis.tex").write_text("mine")
    check_refused("not empty")
    os.remove("out/thesis.tex")
    make()


def test_an_input_is_never_replaced():
    make()
    check_refused("already an input", inputs=["out/."], overwrite=True)
    check_refused("input would be replaced", inputs=["out/info.json"], overwrite=True)
    os.remove(f"out/{RECORD_FILE}")
    check_refused("input would be replaced", inputs=["out/info.json"], overwrite=True)


def test_a_folder_of_an_earlier_release_passes_only_if_the_result_is_the_same():
    make()
    os.remove(f"out/{RECORD_FILE}")
    check_refused("no record", "two", marker="info.json")
    make(marker="info.json")
    assert make()


def test_a_failure_leaves_only_unfinished_work_which_any_recipe_may_take_up():
    with pytest.raises(KeyError), claim_folder("out", "model"):
        raise KeyError
    assert os.listdir() == []
    with pytest.raises(KeyError), claim_folder("out", "model") as folder:
        (folder.path / "checkpoint").touch()
        raise KeyError
    assert not make()
