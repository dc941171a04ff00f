import os

import pytest

from zsp_jax.files.finding import files_below, files_matching


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("corpus/a.txt", "corpus/z/b.txt", "corpus/.git/c.txt", "outside/d.txt", "neighbour.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    for link, target in {"self": ".", "up": "..", "also-z": "z", "out": "../outside", "z/back": ".."}.items():
        os.symlink(target, f"corpus/{link}")


def test_links_are_followed_but_to_no_folder_twice():
    assert files_below("corpus") == ["corpus/a.txt", "corpus/out/d.txt", "corpus/z/b.txt"]


def test_patterns_end_on_loops_too():
    assert files_matching("corpus/**/*.txt") == files_matching("c*s/**") == files_below("corpus")
    assert files_matching("**/b.*") == ["corpus/z/b.txt"]
    assert files_matching("corpus/*.txt") == ["corpus/a.txt"]
