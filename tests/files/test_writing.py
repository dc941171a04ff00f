"""Whole files and folders, drafts that resume, and locks."""

import errno
import os
import stat

import pytest

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.locks import Locked, locked
from zsp_jax.files.outputs.resumable import open_draft
from zsp_jax.files.reading import read_lines
from zsp_jax.files.writing import whole_folder, write_whole


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("permissions", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_and_its_drafts_show_no_more(tmp_path, permissions):
    out = tmp_path / "out"
    out.touch()
    out.chmod(permissions)
    with open_draft(out), write_whole(out) as stream:
        stream.write("new")
        drafts = [path for path in tmp_path.iterdir() if path != out and path.suffix != ".lock"]
        assert [mode(path) for path in drafts] == [permissions] * 3
    assert (out.read_text(), mode(out), os.listdir(tmp_path)) == ("new", permissions, ["out"])


def test_a_link_is_written_through_and_any_name_will_do(tmp_path):
    (tmp_path / "link").symlink_to("n" * 255)
    with write_whole(tmp_path / "link") as stream:
        stream.write(os.fsdecode(b"n\xe9"))
    assert (tmp_path / "link").is_symlink() and (tmp_path / ("n" * 255)).read_text() == "n\\udce9"


def test_an_open_descriptor_is_added_to(tmp_path):
    with open(tmp_path / "log", "a") as log:
        print("old", file=log, flush=True)
        with write_whole(f"/dev/fd/{log.fileno()}") as stream:
            stream.write("new")
    assert (tmp_path / "log").read_text() == "old\nnew"


def test_a_full_disk_names_the_output(tmp_path):
    with pytest.raises(OSError, match="trees.txt"), write_whole(tmp_path / "trees.txt"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert os.listdir(tmp_path) == []


def test_a_folder_changes_only_at_the_end_and_keeps_what_is_not_ours(tmp_path):
    for name in ("weights", "shard-9", "notes"):
        (tmp_path / name).write_text("old")
    (tmp_path / "weights").chmod(0o600)
    with pytest.raises(KeyError), whole_folder(tmp_path, "weights", ["shard-*"]) as draft:
        (draft / "weights").write_text("half")
        raise KeyError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"] * 3
    with whole_folder(tmp_path, "weights", ["shard-*"]) as draft:
        (draft / "weights").write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"weights": "new", "notes": "old"}
    assert mode(tmp_path / "weights") == 0o600


@pytest.mark.parametrize("name", ["out.partial", "out.partial.log", "out.partial.lock"])
def test_a_users_file_under_a_drafts_name_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("half a download")
    with pytest.raises(ZspError, match=f"{name} is in the way"), open_draft(tmp_path / "out"):
        pass
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "half a download"}


@pytest.mark.parametrize("later", [{"zsp version": "2"}, {}])
def test_a_draft_resumes_under_another_version(tmp_path, later):
    with pytest.raises(KeyError), open_draft(tmp_path / "out") as draft:
        draft.skip_done({"zsp version": "1"}, iter([]), restart=False)
        draft.append("a", "A\n", "ok")
        draft.append("b", "B\n", "pieces")
        raise KeyError
    with open_draft(tmp_path / "out") as draft:
        draft.skip_done(later, inputs := iter("abc"), restart=False)
        assert (list(inputs), list(draft.read_back())) == (["c"], ["A\n", "B\n"])
        assert draft.statuses == {"ok": 1, "pieces": 1}


def test_a_lock_is_held_by_one_at_a_time_and_leaves_no_file(tmp_path):
    with locked(tmp_path / "lock"), pytest.raises(Locked, match="busy"), locked(tmp_path / "lock", "busy"):
        pass
    assert os.listdir(tmp_path) == []


def test_a_line_past_the_limit_is_refused(tmp_path):
    (tmp_path / "a").write_text("12345\n123456\n")
    lines = read_lines(tmp_path / "a", longest=5)
    assert next(lines) == (1, "12345")
    with pytest.raises(InputError, match="a:2: this line is over 5 characters"):
        next(lines)
