"""The fuzzing harness's readers, on seeded mutations: each gives a sound result or an InputError."""

import random

import pytest

from eval.fuzz_readers import TARGETS, check


@pytest.mark.parametrize("name", TARGETS)
def test_a_damaged_file_is_read_or_refused(name, tmp_path):
    target, draw = TARGETS[name], random.Random(0)
    outcomes = set()
    for _ in range(250):
        data = bytearray(draw.choice(target.seeds).encode())
        for _ in range(draw.randint(0, 3)):
            at, source = draw.randrange(len(data) + 1), draw.randrange(len(data) + 1)
            data[at : at + draw.choice([0, 1, 1, 9])] = data[source : source + draw.choice([0, 1, 1, 9])]
        outcomes.add(check(target, draw.randbytes(1) + data, tmp_path / "input"))
    assert outcomes == {True, False}
