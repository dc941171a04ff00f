"""The manual's examples run, its links lead somewhere, and its API list is the package's."""

import csv
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pytest

import zsp_jax
from zsp_jax import arrays, training, typelogic
from zsp_jax.cli.main import main
from zsp_jax.parsing import ensembles, preset
from zsp_jax.tuning import selection

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "train" / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIALS = ROOT / "docs" / "tutorials"
# The synthetic grammar's tags, and the Penn Treebank's that `zsp stats` asks for.
PENN_TAGS = {
    "ADJ": "JJ",
    "ADP": "IN",
    "ADV": "RB",
    "DET": "DT",
    "NOUN": "NN",
    "PRON": "WDT",
    "PROPN": "NNP",
    "PUNCT": ".",
    "SCONJ": "CC",
    "VERB": "VBZ",
}


def examples(page, language="python"):
    """(the comment above it, the code) of each block in that language that is meant to run."""
    block = rf"(?:<!-- ([^\n]*) -->\n)?```{language}\n(.*?)```"
    blocks = re.findall(block, page.read_text("utf-8"), re.DOTALL)
    return [(comment, code) for comment, code in blocks if comment != "not run"]


@pytest.fixture
def run_python(tmp_path, monkeypatch, request):
    """Run a page's Python and return its variables. A tiny preset stands in where the page asks."""
    monkeypatch.chdir(tmp_path)

    def run(page):
        names = {"__name__": "example"}
        for comment, code in examples(page):
            if comment == "with a tiny model":
                code = re.sub(r'"en-(probe|parser)"', repr(request.getfixturevalue("tiny_probe")), code)
            exec(compile(code, page.name, "exec"), names)
        return names

    return run


@pytest.fixture
def run_commands(tmp_path, monkeypatch, capsys):
    """Run a tutorial's commands as in a fresh clone, and return what each kind of command printed."""
    monkeypatch.chdir(tmp_path)
    for folder in ("docs", "train"):
        Path(folder).symlink_to(ROOT / folder)

    def run(name, stand_ins):
        printed = defaultdict(list)
        script = "".join(code for _, code in examples(TUTORIALS / name, "sh")).replace("\\\n", "")
        for program, command, *arguments in map(shlex.split, script.splitlines()):
            assert program == "zsp"
            arguments = [str(stand_ins.get(argument, argument)) for argument in arguments]
            assert main([command, *arguments]) == 0, capsys.readouterr().err
            printed[command].append(capsys.readouterr().out)
        return printed

    return run


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.parent != TUTORIALS],
    ids=lambda page: page.name,
)
def test_examples_run(page, run_python, monkeypatch):
    for module, table in ((preset, "METHODS"), (ensembles, "METHODS"), (selection, "TUNERS")):
        monkeypatch.setattr(module, table, dict(getattr(module, table)))
    run_python(page)


@pytest.mark.slow
def test_the_tutorial_on_finding_syntax(run_commands, tiny_bert):
    printed = run_commands("find-syntax.md", {"FacebookAI/roberta-base": tiny_bert})
    # The baselines need no model, so they are those that the tutorial shows.
    assert re.search(r"right-branching +42\.9", printed["heads"][0])
    assert "against baseline right, which scores 44.1" in printed["evaluate"][0]
    assert re.search(r"oracle +81\.2", printed["evaluate"][0])
    assert "cohesion" in Path("heads.html").read_text("utf-8")
    assert "┌" in printed["parse"][0] and "harbour" in printed["parse"][0]


@pytest.mark.slow
def test_the_tutorial_on_pretraining(run_commands):
    printed = run_commands("pretrain.md", {})
    supertags, entities = printed["tag"]
    assert "sees\t(S\\NP)/NP" in supertags
    assert "Anna\tB-PER" in entities and "Lima\tB-LOC" in entities
    plan = printed["pretrain"][-1].splitlines()
    _, shown = examples(TUTORIALS / "pretrain.md", "text")[-1]
    assert [line for line in shown.splitlines() if line not in plan] == []


def test_the_tutorial_on_jax(run_python):
    names = run_python(TUTORIALS / "jax-program.md")
    assert names["losses"][-1] < names["losses"][0]
    assert names["after"][0, 1, 3] > names["before"][0, 1, 3]


def test_the_tutorial_on_findings(run_commands, tiny_probe):
    probe = zsp_jax.Preset.load(tiny_probe)
    tags = [PENN_TAGS[tag] for tag in probe.settings["tags"]]
    replace(probe, settings={**probe.settings, "tags": tags}).save("penn.json")
    printed = run_commands("findings.md", {"en-parser": "penn.json"})
    assert re.search(r"report +8 .*\nstory +11 ", printed["search"][1])  # the genres' sentences
    assert re.search(r"documents +4 +4\n", printed["stats"][0])
    with open("measures.csv", encoding="utf-8-sig", newline="") as stream:
        assert [row["genre"] for row in csv.DictReader(stream)] == 4 * ["report"] + 4 * ["story"]


@pytest.mark.hub
def test_make_demo_prints_the_trees_of_the_readme():
    programs = Path(sys.executable).parent
    command = ["make", "--no-print-directory", "--old-file=.venv/installed", "demo", f"BIN={programs}"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT).stdout
    _, shown = examples(ROOT / "README.md", "text")[0]
    assert printed.strip() == shown.strip()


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
