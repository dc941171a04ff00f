"""The manual's examples run, its links lead somewhere, and its API list is the package's."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import zsp_jax
from zsp_jax import arrays, training, typelogic
from zsp_jax.cli.main import main
from zsp_jax.parsing import ensembles, preset
from zsp_jax.tuning import selection

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "train" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """(the comment above it, the code) of each Python block that is meant to run."""
    blocks = re.findall(r"(?:<!-- ([^\n]*) -->\n)?```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return [(comment, code) for comment, code in blocks if comment != "not run"]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    """Offline: where a page asks for it, a tiny labelled preset stands in for a shipped one."""
    for module, table in ((preset, "METHODS"), (ensembles, "METHODS"), (selection, "TUNERS")):
        monkeypatch.setattr(module, table, dict(getattr(module, table)))
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for comment, code in examples(page):
        if comment == "with a tiny model":
            code = re.sub(r'"en-(probe|parser)"', repr(request.getfixturevalue("tiny_probe")), code)
        exec(compile(code, page.name, "exec"), names)


@pytest.mark.slow
def test_the_readme_tour_runs(tiny_bert, tmp_path, monkeypatch, capsys):
    """Offline: a tiny model stands in for XLM-R, and a preset over it for the shipped ones."""
    monkeypatch.chdir(tmp_path)
    stand_in = {"version": 1, "method": "vote", "models": [str(tiny_bert)], "members": [[0, 1, 1, "inflow"]]}
    Path("default.json").write_text(json.dumps(stand_in))
    tour = re.search(r"## Try it\n+```sh\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    tour = tour.replace("\\\n", "").replace("FacebookAI/xlm-roberta-base", str(tiny_bert))
    printed = {}
    for _, command, *arguments in filter(None, (shlex.split(line, True) for line in tour.splitlines())):
        if command == "parse" and ("--preset" not in arguments or "en-probe" in arguments):
            arguments += ["--preset", "default.json"]
        assert main([command, *arguments]) == 0, capsys.readouterr().err
        printed[command] = capsys.readouterr().out
    assert "Anna\tB-PER" in printed["tag"] and "Lima\tB-LOC" in printed["tag"]
    assert printed["parse"].startswith("(X ") and "<svg" in Path("trees.html").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(
        r"\]\((?!https?:|#)([^)#\s]+)",
        re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL),
    )
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("module", [zsp_jax, arrays, training, typelogic])
def test_the_api_page_lists_exactly_the_public_names(module):
    section = (
        (ROOT / "docs" / "api.md").read_text("utf-8").split(f"## `{module.__name__}`\n")[1].split("\n## ")[0]
    )
    listed = [
        name
        for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
        for name in re.findall(r"\w+", cell)
    ]
    assert sorted(listed) == sorted(module.__all__)
    assert all(getattr(module, name) is not None for name in listed)


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        (
            "from zsp_jax.cli.main import COMMANDS; import importlib;"
            "[importlib.import_module(f'zsp_jax.cli.{name}') for name in COMMANDS]",
            {"jax", "transformers"},
        ),
        (
            "from zsp_jax import Parser, evaluate",
            {"torch", "tensorflow_datasets", "orbax.checkpoint", "zsp_jax.training", "zsp_jax.typelogic"},
        ),
    ],
    ids=["help", "parsing"],
)
def test_imports_stay_light(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT).stdout.split()
    assert unwanted.isdisjoint(imported)
