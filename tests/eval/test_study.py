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
from zsp_jax.parsing.preset import Options, Preset
from zsp_jax.tuning.selection import select

STUDY = Path(__file__).parents[2] / "eval" / "study"

PLAN = """
title = "Toy"
top_k = 2
k_sweep = [1, 3]
previous_work = ["topdown-l2"]
pooled_languages = ["en", "fr"]
scores = { inside = "own.py:inside" }
methods = { Top-down = ["topdown-hellinger", "topdown-cos"], Pair = ["pair-hellinger", "inside"] }
models.mBERT = { name = "own.py:Toy" }
languages.en = { dev = "en", test = "en", corpus = "Toy English", licence = "CC0" }
languages.fr = { dev = "fr", test = "fr", corpus = "Toy French" }
"""
ENGLISH_PLAN = """
title = "Toy"
k_sweep = []
languages.en = { dev = "en", test = "en", corpus = "Toy English" }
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


class Dead(Toy):
    """Head 1 of layer 1 looks only at the first word, so all its distances are 0."""

    def head(self, words, head):
        return np.eye(len(words))[[0] * len(words)] if head == (1, 1) else super().head(words, (1, 2))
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


def measure(study, folder, settings):
    """Run an English plan with these further settings, as far as its scores."""
    (folder / "plan.toml").write_text(ENGLISH_PLAN + settings)
    plan = study.read_plan(folder / "plan.toml", folder)
    cache = study.HeadCache(plan, folder / "cache")
    assert cache.fill(study.all_jobs(plan), np.inf) == []
    measures = study.Measures(cache)
    return measures, sys.modules["tables"].Tables(plan, measures.all_results())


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
    table_2 = {row["row"]: row for row in rows(folder / "out" / "table2.csv")}
    assert (table_2["fr: camembert-base"]["Pair"], table_2["fr: camembert-base"]["Pair (published)"]) == (
        "",
        "32.9",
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


def test_dev_trees_choose_k_and_the_distance_whatever_test_says(study, folder):
    """On dev the planted head is right, and any other dilutes it. On test it is wrong."""
    crossing = (f"(S (NN n{name}) (X (NN nn) (NN vv)) (NN v{name}))" for name in "abcdefgh")
    (folder / "en" / "test.mrg").write_text("\n".join(crossing))
    settings = 'top_k = [6, 1]\nmodels.Toy.name = "own.py:Toy"\nmethods.Pair = ["left-edge", "pair-jsd"]\n'
    measures, tables = measure(study, folder, settings)
    own = tables.own("Toy", "en", "Pair")
    dev_f1 = {
        (score, k): measures.choose(own._replace(only_score=score, k=k)).dev_f1
        for k in (1, 6)
        for score in ("left-edge", "pair-jsd")
    }
    result = tables.results[own]
    assert (result.score, result.members) == max(dev_f1, key=dev_f1.get) == ("pair-jsd", 1)
    assert result.dev_f1 == evaluate(folder / "en" / "dev.mrg", baseline="oracle").sentence_f1
    assert tables.choices().rows == {"Toy, Pair: pair-jsd": [(1, None)]}
    by_distance = tables.distances().rows
    assert by_distance["Toy, Pair: left-edge"][0].ours > by_distance["Toy, Pair: pair-jsd"][0].ours


def test_only_the_authors_protocol_lets_a_dead_head_win(study, folder):
    right_branching = "(S (NN a) (VP (NN b) (VP (NN c) (VP (NN d) (NN e)))))"
    (folder / "en" / "dev.mrg").write_text(right_branching)
    settings = 'top_k = 1\nmodels.Dead.name = "own.py:Dead"\nmethods.Top-down = ["topdown-hellinger"]\n'
    chosen = {}
    for protocol in ("standard", "authors"):
        measures, tables = measure(study, folder, f'{settings}protocol = "{protocol}"')
        choice = measures.choose(tables.own("Dead", "en", "Top-down"))
        chosen[protocol] = (choice.rows.tolist(), choice.dev_f1)
    assert chosen["authors"] == ([1], 100)
    assert chosen["standard"][0] != [1] and chosen["standard"][1] < 100
    assert (folder / "calls").read_text() == "xx"  # the protocol needs no new pass


def test_hidden_states_with_and_without_special_tokens_match_pytorch(study, folder, tiny_bert):
    import torch
    from transformers import AutoModel, AutoTokenizer

    scores = ["topdown-hellinger", "topdown-l2"]
    settings = f"top_k = 2\nprevious_work = {scores}\nmethods.Top-down = {scores}\n"
    measures, tables = measure(study, folder, f"{settings}models.Tiny.name = '{tiny_bert}'")
    gold = measures.plan.gold["en", "dev"]
    model, tokenizer = AutoModel.from_pretrained(tiny_bert), AutoTokenizer.from_pretrained(tiny_bert)
    for method, special_tokens in (("Top-down", True), ("Kim et al. (2020)", False)):
        words = list(gold.sentences[0].words)
        tokens = tokenizer(words, is_split_into_words=True, add_special_tokens=special_tokens)
        with torch.no_grad():
            layers = model(torch.tensor([tokens.input_ids]), output_hidden_states=True).hidden_states
        states, owner = torch.cat(layers[1:]).numpy(), np.array(tokens.word_ids())
        by_word = np.stack([states[:, owner == word].mean(1) for word in range(len(words))], 1)
        found = measures.heads(measures.job(tables.own("Tiny", "en", method), "en", "dev"), "topdown-l2")
        assert found.heads.tolist() == [[1, 0], [2, 0], [3, 0]]
        np.testing.assert_allclose(found.distances[0], np.linalg.norm(np.diff(by_word, axis=1), axis=2), 1e-3)

    # Figure 1's first series is the parser that `select` makes without special tokens.
    options = Options(special_tokens=False)
    preset = select(gold, tiny_bert, "paper", scores=scores, top_k=1, options=options, controls=False)
    figure = tables.figure_1()
    assert figure.columns == ["Kim et al. (2020)", "Top-down, K=1", "Top-down, top K"]
    assert figure.rows["Tiny"][0].ours == pytest.approx(
        evaluate(folder / "en", parser=Parser.load(preset)).sentence_f1
    )
    bars = sys.modules["plots"].english_bars(tables).axes[0].patches
    assert [bar.get_height() for bar in bars] == [figure.rows["Tiny"][column].ours for column in (0, 2)]


def test_tables_2_and_3_have_the_baselines_and_the_monolingual_model_that_is_best_on_dev(study, folder):
    (folder / "en" / "test.mrg").write_text("(S (NN na) (VP (NN nb) (VP (NN nc) (VP (NN va) (NN vb)))))")
    models = "".join(
        f'models.{name} = {{ name = "own.py:{name}", language = "en" }}\n' for name in ("Dead", "Toy")
    )
    settings = f'top_k = 1\nprotocol = "authors"\nmethods.Top-down = ["topdown-hellinger"]\n{models}'
    _, tables = measure(study, folder, settings)
    table_2 = tables.table_2().rows
    assert table_2["en: Right-branching"] == [(100, 39.4)] and table_2["en: Left-branching"] == [(0, 8.7)]
    assert table_2["en: Dead"][0].ours > table_2["en: Toy"][0].ours
    assert tables.table_3().rows["Best monolingual, Top-down"][0] == (table_2["en: Toy"][0].ours, 43.1)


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
        ("top_k = 2", "top_k = []", "positive whole numbers"),
        ("top_k = 2", 'top_k = "auto"', "positive whole numbers"),
        ("top_k = 2", "special_tokens = false", "adapter"),
        ("topdown-l2", "topdown-l3", "topdown-l3"),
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
    assert (
        len(study.all_jobs(study.read_plan(STUDY / "panel.toml", tmp_path))) == 48 + 10
    )  # five models read English twice
