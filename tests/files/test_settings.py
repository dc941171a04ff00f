from dataclasses import dataclass, field
from typing import Literal

import pytest

from zsp_jax.errors import InputError
from zsp_jax.files.buckets import locate
from zsp_jax.files.settings import load_settings
from zsp_jax.files.versioned import read_json, write_json


@dataclass(frozen=True)
class Inner:
    rate: float = 0.5


@dataclass(frozen=True)
class Outer:
    steps: int = 1
    kind: Literal["a", "b"] = "a"
    inner: Inner = field(default_factory=Inner)


def load(tmp_path, text):
    (tmp_path / "a.toml").write_text(text)
    return load_settings(tmp_path / "a.toml", Outer(), {"long": lambda: Outer(steps=9)})


def test_a_file_changes_the_settings_that_it_extends(tmp_path):
    assert load(tmp_path, 'extends = "long"\nkind = "b"\n[inner]\nrate = 2') == Outer(9, "b", Inner(2.0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step = 2", "did you mean steps"),
        ("steps = 2.5", "must be of type int"),
        ('kind = "c"', "must be a or b"),
        ("inner.rate = " + "9" * 400, "too large"),
        ("a = " + "[" * 5000, "nested"),
    ],
    ids=range(5),
)
def test_a_bad_setting_names_the_file(tmp_path, text, message):
    with pytest.raises(InputError, match=f"a.toml: .*{message}"):
        load(tmp_path, text)


def test_json_of_another_version_is_refused(tmp_path):
    path = locate(tmp_path / "a.json")
    write_json(path, 2, {"name": "é"})
    assert read_json(path, 2) == {"name": "é"}
    with pytest.raises(InputError, match="format version 2, but this release reads version 1"):
        read_json(path, 1)
