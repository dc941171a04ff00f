import json

import pytest

from zsp_jax.cli.main import main
from zsp_jax.parsing.parser import Parser

_load, _loaded = Parser.load, {}


def _load_once(preset, **settings):
    key = (preset.sha256, repr(settings))
    if key not in _loaded:
        _loaded[key] = _load(preset, **settings)
    return _loaded[key]


@pytest.fixture
def parse(text_preset, capsys, monkeypatch):
    """Run `zsp parse` and return what it printed. Runs share a parser, so that each shape compiles once."""
    monkeypatch.setattr(Parser, "load", _load_once)

    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(["parse", "--preset", text_preset, *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


@pytest.fixture
def records(parse, tmp_path):
    """The JSON records for a file with this content."""

    def run(content, kind="tokens", *arguments):
        path = tmp_path / "input"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        printed = parse(path, "--input", kind, "--format", "jsonl", *arguments).out
        return [json.loads(line) for line in printed.splitlines()]

    return run
