"""The head report: its figures against the parser's own, and its page in a browser."""

import json

import numpy as np
import pytest
from browser import needs_browser, read_page
from planted_heads import PLANTED, attention_for, write_treebank

from zsp_jax import Parser, PrecomputedAttention, Preset, evaluate, read_gold, score_heads
from zsp_jax.cli.main import main
from zsp_jax.parsing.preset import Member

SCORES = ["cohesion", "first-last"]
HOSTILE = "</script><img/src=x/onerror=window.hacked=1>"
READER = """
const texts = selector => [...document.querySelectorAll(selector)].map(element => element.textContent);
const click = async element => { element.dispatchEvent(new MouseEvent("click")); await draw(); };
$("score").value = "cohesion";
await draw();
seen.first = $("chosen").textContent;
seen.buttons = texts(".grid button");
await click($("head-0-1-2"));
seen.chosen = $("chosen").textContent;
seen.pressed = [...document.querySelectorAll("[aria-pressed=true]")].map(button => button.id);
seen.words = texts("#predicted .word");
seen.attention = [...document.querySelectorAll("#attention td[title]")].map(cell => Number(cell.title));
const phrases = [...document.querySelectorAll("#predicted .phrase")];
seen.spans = phrases.map(({ dataset }) => [+dataset.start, +dataset.end]);
seen.points = document.querySelectorAll("#scatter circle").length;
await click(document.querySelectorAll("#scatter circle")[4]);
seen.fromPlot = $("chosen").textContent;
seen.hacked = Boolean(window.hacked);
seen.fetched = performance.getEntriesByType("resource").length;
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("heads") / "dev", np.random.default_rng(0)
    write_treebank(path, 20, 1)
    path.write_text(path.read_text().replace("w0)", f"{HOSTILE})") + "(S (X two) (X words))\n")
    gold, models = read_gold(path), {}
    trees = [sentence.tree for sentence in gold.sentences]
    for name in ("planted", HOSTILE):
        attention = {tree.words: attention_for(tree, rng, name == "planted") for tree in trees}
        models[name] = PrecomputedAttention(attention)
    return gold, models, score_heads(gold, models, scores=SCORES)


def parser_of(models, name, layer, head, score):
    return Parser.load(Preset("vote", (name,), (Member(0, layer, head, score),)), models=models)


def test_a_heads_f1_is_that_of_a_parser_of_that_head_alone(world):
    gold, models, report = world
    records = report.to_dict()["heads"]
    assert len(records) == 2 * len(SCORES) * 2 * (4 + 1)
    best = max(records, key=lambda record: record["f1"])
    assert (best["model"], best["layer"], best["head"]) == ("planted", *PLANTED)
    for record in (best, records[-2]):
        parser = parser_of(models, *(record[field] for field in ("model", "layer", "head", "score")))
        assert record["f1"] == pytest.approx(evaluate(gold, parser=parser).sentence_f1)
    assert report.controls["right-branching"] == pytest.approx(evaluate(gold, baseline="right").sentence_f1)
    assert f"{best['f1']:.1f}" in str(report)


@pytest.mark.slow
@needs_browser
def test_a_click_shows_that_heads_attention_and_tree(world, tmp_path):
    _, models, report = world
    report.write_page(tmp_path / "heads.html")
    seen = read_page(tmp_path / "heads.html", READER)
    words = report.examples[0].words
    assert seen["first"].startswith(f"planted: layer {PLANTED[0]}, head {PLANTED[1]},")
    np.testing.assert_allclose(
        np.array(seen["buttons"], int), report.models[0].trained.f1[0].ravel(), atol=0.6
    )
    assert seen["chosen"].startswith("planted: layer 1, head 2,") and seen["pressed"] == ["head-0-1-2"]
    assert seen["words"] == list(words)
    np.testing.assert_allclose(
        seen["attention"], np.ravel(models["planted"].attention([words], [(1, 2)])), atol=0.01
    )
    tree = parser_of(models, "planted", 1, 2, "cohesion").parse(words)
    assert set(map(tuple, seen["spans"])) == set(tree.spans)
    assert seen["points"] == 10 and seen["fromPlot"].startswith("planted: layer 1, head 4,")
    assert not seen["hacked"] and seen["fetched"] == 0


def test_the_command_shows_that_a_causal_mask_alone_is_right_branching(tmp_path, capsys):
    from family_models import write_model

    write_model("gpt2", tmp_path / "gpt2")
    right_branching = "(S (X a) (S (X b) (S (X c) (S (X a) (S (X e) (S (X o) (X s)))))))\n"
    gold, page = tmp_path / "gold", tmp_path / "heads.html"
    gold.write_text("".join(right_branching.replace("a", letter) for letter in "adefhlnr"))
    command = ["heads", str(gold), "--model", str(tmp_path / "gpt2"), "--layers", "1"]
    command += ["--score", "pair-hellinger", "--score", "causal-pair"]
    assert main([*command, "--json", "-o", str(page)]) == 0
    report = json.loads(capsys.readouterr().out)
    best = {}
    for head in report["random_heads"]:
        best[head["score"]] = max(best.get(head["score"], 0), head["f1"])
    assert report["controls"]["right-branching"] == 100
    assert report["controls"]["random weights"] == best["pair-hellinger"] > best["causal-pair"] + 20
    assert "<h1>Attention heads</h1>" in page.read_text()

    assert main([*command, "-o", str(gold)]) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert main([*command, "--score", "best"]) == 1
    assert "unknown span score 'best'" in capsys.readouterr().err
