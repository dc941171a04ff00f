"""The study runner on a toy treebank, with a model adapter and a span score of its own."""

import csv
import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from zsp_jax.evaluation.results import evaluate
from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.preset import Preset

STUDY = Path(__file__).parents[2] / "eval" / "study"

PLAN = """
title = "Toy"
top_k = 2
k_sweep = [1, 3]
pooled_languages = ["en", "fr"]
scores = { inside = "own.py:inside" }
methods = { Top-down = ["topdown-hellinger"], Pair = ["pair-hellinger", "inside"] }
models.mBERT = { name = "own.py:Toy" }
languages.en = { dev = "en", test = "en", corpus = "Toy English", licence = "CC0" }
languages.fr = { dev = "fr", test = "fr", corpus = "Toy French" }
"""
OWN = '''
import zlib
from pathlib import Path

import numpy as np

from zsp_jax.parsing.charts.span_sums import inside_sums


def inside(attention, length):
    return inside_sums(attention)


class Toy:
    """Random heads, except that in head 1 of layer 2 words with the same first letter see each other."""

    layers, heads = 2, 2

    def fits(self, sentences):
        return [len(words) < 8 for words in sentences]

    def attention(self, sentences, heads):
        with open(Path(__file__).with_name("calls"), "a") as calls:
            calls.write("x")
        return [np.stack([self.head(words, head) for head in heads], dtype="f") for words in sentences]

    def head(self, words, head):
        noise = np.random.default_rng([zlib.crc32(" ".join(words).encode()), *head]).random((len(words),) * 2)
        alike = np.array([[a[0] == b[0] for a in words] for b in words])
        weights = noise + 100 * alike * (head == (2, 1))
        return weights / weights.sum(1, keepdims=True)
'''


def toy_tree(name, left, right):
    noun, verb = (
        " ".join(f"(NN {first}{name}{at})" for at in range(size))
        for first, size in (("n", left), ("v", right))
    )
    return f"(S (NP {noun}) (VP {verb}))\n"


def rows(path):
    with open(path) as stream:
        return list(csv.DictReader(stream))


@pytest.fixture(scope="module")
def study():
    before = set(sys.modules)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(STUDY)
        yield importlib.import_module("run")
    for name in {path.stem for path in STUDY.glob("*.py")} - before:
        sys.modules.pop(name, None)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN)
    (tmp_path / "own.py").write_text(OWN)
    for language in ("en", "fr"):
        (tmp_path / language).mkdir()
        for split in ("dev", "test"):
            trees = (toy_tree(language + split, left, right) for left in (2, 3) for right in (2, 3, 4))
            (tmp_path / language / f"{split}.mrg").write_text("".join(trees))
    return tmp_path


def run(study, folder, *options):
    return study.main([str(folder / "plan.toml"), "--data", str(folder), "-o", str(folder / "out"), *options])


@pytest.mark.slow
def test_a_shared_and_resumed_study_agrees_with_the_parser(study, folder):
    plan = study.read_plan(folder / "plan.toml", folder)
    cache, jobs = study.HeadCache(plan, folder / "out" / "cache"), study.all_jobs(plan)
    with FileLock(cache.path(jobs[2], "topdown-hellinger").with_suffix(".lock")):
        assert run(study, folder, "--share", "1/2", "--no-report") == study.UNFINISHED
    assert [bool(cache.missing(job)) for job in jobs] == [False, True, True, True]
    assert run(study, folder, "--no-report") == 0

    # Another K needs no model, and every pass was made once, for all three scores.
    (folder / "plan.toml").write_text(PLAN.replace("top_k = 2", "top_k = 3"))
    assert run(study, folder, "--presets", "mBERT", "Pair") == 0
    assert (folder / "calls").read_text() == "xxxx"

    table = {row["row"]: row for row in rows(folder / "out" / "table3.csv")}
    assert table["mBERT, Pair"]["fr (published)"] == "35.9"
    assert float(table["Right-branching"]["fr"]) == pytest.approx(
        evaluate(folder / "fr", baseline="right").sentence_f1, abs=1e-3
    )
    best_head = rows(folder / "out" / "figure1.csv")[0]["Top-down, K=1"]
    assert best_head == table["Best binary tree"]["en"]

    own = {
        "models": {"own.py:Toy": plan.function("own.py:Toy")()},
        "scores": {"inside": plan.function("own.py:inside")},
    }
    parser = Parser.load(folder / "out" / "presets" / "en-paper.json", **own)
    transfer = rows(folder / "out" / "table3-transfer.csv")[1]
    assert evaluate(folder / "fr", parser=parser).sentence_f1 == pytest.approx(
        float(transfer["fr"]), abs=1e-3
    )
    pooled = Preset.load(folder / "out" / "presets" / "multi-paper.json")
    assert [(corpus.name, corpus.trees) for corpus in pooled.tuned_on] == [
        ("Toy English", 6),
        ("Toy French", 6),
    ]
    assert "heads-mbert-pair.png" in (folder / "out" / "study.md").read_text()
    assert (folder / "out" / "heads-mbert-pair.png").stat().st_size > 1000

    (folder / "fr" / "dev.mrg").write_text(toy_tree("changed", 2, 2))
    assert run(study, folder, "--minutes", "0", "--no-report") == study.UNFINISHED


def test_a_sentence_too_long_for_the_model_is_split_between_its_pieces_first(study, folder):
    (folder / "en" / "dev.mrg").write_text(toy_tree("long", 3, 7))
    plan = study.read_plan(folder / "plan.toml", folder)
    cache, job = study.HeadCache(plan, folder / "cache"), study.all_jobs(plan)[0]
    with pytest.warns(UserWarning, match="in pieces"):
        cache.fill([job], np.inf)
    (distances,) = cache.read(job, "pair-hellinger").distances
    assert distances.shape == (6, 9) and (distances.argmax(1) == 4).all()


def test_a_model_that_does_not_load_leaves_its_cells_empty(study, folder, capsys):
    (folder / "plan.toml").write_text(PLAN.replace("own.py:Toy", "./absent"))
    (folder / "fr" / "dev.mrg").unlink()
    assert run(study, folder, "--language", "en") == study.UNFINISHED
    assert "mBERT failed" in capsys.readouterr().err
    assert {row["row"]: row["en"] for row in rows(folder / "out" / "table3.csv")}["mBERT, Pair"] == ""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("top_k", "topk", "topk"),
        ("pair-hel", "pear-hel", "pear-hellinger"),
        ('licence = "CC0"', "reading.leafs = 1", "not leafs"),
        ('"fr"]', '"de"]', "no [languages.de]"),
        ('title = "Toy"', "title", "line 2"),
    ],
)
def test_a_wrong_plan_is_refused(study, folder, capsys, old, new, message):
    (folder / "plan.toml").write_text(PLAN.replace(old, new))
    assert run(study, folder) == 1
    assert message in capsys.readouterr().err


def test_the_papers_plan_reads_folders_laid_out_as_distributed(study, tmp_path):
    plan = study.read_plan(STUDY / "paper.toml", tmp_path)
    for code, language in plan.languages.items():
        for split, section in (("dev", 22), ("test", 23)):
            name = (
                f"wsj/{section}/wsj_{section}00.mrg"
                if code == "en"
                else f"gold/ptb/{split}/{split}.X.gold.ptb"
            )
            path = tmp_path / language.dev / name
            path.parent.mkdir(parents=True)
            path.write_text(f"( (S (NN {split}) (VBZ is) (. .)) )")
    assert plan.gold["en", "test"].sentences[0].words == ("test", "is")
    assert plan.gold["sv", "dev"].sentences[0].words == ("dev", "is", ".")
    assert len(study.all_jobs(study.read_plan(STUDY / "panel.toml", tmp_path))) == 48
