"""Every released name, parameter and flag is still there, in its place and with its default."""

import json
from pathlib import Path

import pytest
from release.interface import describe_interface

RELEASES = sorted(Path(__file__).parent.glob("*/interface.json"))


@pytest.fixture(scope="module")
def today():
    return json.loads(json.dumps(describe_interface()))


@pytest.fixture(params=RELEASES, ids=lambda path: path.parent.name)
def released(request):
    return json.loads(request.param.read_text("utf-8"))


def accepts_the_same_calls(old, new):
    """New parameters need defaults and come after the old ones. A required one may gain a default."""

    def kept(before, after):
        return after == before or ("=" not in before and after.startswith(f"{before}="))

    # Flax puts `parent` and `name` after a module's own fields, and documents them as keywords.
    if any(parameter.startswith("parent=<flax") for parameter in old):
        return old[-2:] == new[-2:] and accepts_the_same_calls(old[:-2], new[:-2])
    positional = [parameter for parameter in old if not parameter.startswith("*")]
    named = [parameter for parameter in old if parameter.startswith("*")]
    added = [after for after in new if not any(kept(before, after) for before in old)]
    return (
        len(new) >= len(positional)
        and all(map(kept, positional, new))
        and all(any(kept(before, after) for after in new) for before in named)
        and all("=" in parameter or parameter.startswith("**") for parameter in added)
    )


@pytest.mark.parametrize(
    ("new", "accepted"),
    [
        (["a", "b=1", "c=2", "*k=0", "*m=1"], True),
        (["a=0", "b=1", "*k=0"], True),
        (["b=1", "a", "*k=0"], False),
        (["a", "b=2", "*k=0"], False),
        (["a", "b=1"], False),
        (["a", "b=1", "*k=0", "*m"], False),
    ],
)
def test_the_comparison_notices_breaks(new, accepted):
    assert accepts_the_same_calls(["a", "b=1", "*k=0"], new) == accepted


def test_released_names_take_the_same_calls(released, today):
    assert released["names"].keys() - today["names"].keys() == set()
    broken = {
        name: today["names"][name]
        for name, parameters in released["names"].items()
        if not accepts_the_same_calls(parameters, today["names"][name])
    }
    assert broken == {}


def test_released_flags_keep_their_meaning(released, today):
    assert released["flags"].keys() - today["flags"].keys() == set()
    for name, before in released["flags"].items():
        after = today["flags"][name]
        assert after["default"] == before["default"], name
        assert after["nargs"] == before["nargs"] or (before["nargs"], after["nargs"]) == (None, "+"), name
        assert after["repeats"] >= before["repeats"], name
        assert after["required"] <= before["required"], name
        assert not after["choices"] or set(after["choices"]) >= set(before["choices"] or [None]), name


def test_released_commands_require_no_new_flag(released, today):
    commands = {name.removesuffix(" --help") for name in released["flags"] if name.endswith(" --help")}
    for name, flag in today["flags"].items():
        if flag["required"] and name.partition(" -")[0].partition(" argument")[0] in commands:
            assert name in released["flags"]
