"""Selection must find heads that were planted, and its estimate must be honest when there are none."""

import itertools
import json

import jax
import numpy as np
import pytest
from planted_heads import PLANTED, attention_for, random_spans, write_treebank

from zsp_jax import (
    Options,
    Parser,
    PrecomputedAttention,
    Tree,
    ZspError,
    ZspWarning,
    evaluate,
    select,
)
from zsp_jax.arrays import SPAN_SCORES
from zsp_jax.cli.main import main
from zsp_jax.parsing.charts.f1 import span_counts, span_masks
from zsp_jax.parsing.ensembles import grades
from zsp_jax.parsing.preset import Preset
from zsp_jax.trees.scoring import count_matches, scored_spans
from zsp_jax.tuning.heads import fit, paper, vote

ONLY_THOROUGH = ("inflow", "outflow", "left-edge", "right-edge")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("world"), np.random.default_rng(0)
    dev, test = write_treebank(folder / "dev", 40, 1), write_treebank(folder / "test", 60, 2)
    trees = [sentence.tree for sentence in dev.sentences + test.sentences]
    models = {
        name: PrecomputedAttention(
            {tree.words: attention_for(tree, rng, name == "planted") for tree in trees}
        )
        for name in ("noise", "planted")
    }
    return dev, test, models


@pytest.mark.parametrize(("method", "top_k"), [("paper", 1), ("vote", 3), ("fit", None)])
def test_selection_finds_the_planted_head_among_two_models(world, method, top_k, tmp_path):
    dev, test, models = world
    scores = None if method == "paper" else ["cohesion", "root-inflow", "pair-hellinger"]
    preset = select(dev, models, method, top_k=top_k, scores=scores)
    if method != "fit":
        assert preset.models == ("planted",)
        assert {member[1:3] for member in preset.members} <= {PLANTED, (PLANTED[0], 0)}
    preset.save(tmp_path / "preset.json")
    assert Preset.load(tmp_path / "preset.json") == preset
    assert (preset.gold_trees, sum(preset.has_seen(s.words for s in dev.sentences + test.sentences))) == (
        40,
        40,
    )

    parser = Parser.load(tmp_path / "preset.json", models=models)
    result = evaluate(test, parser=parser)
    assert result.sentence_f1 > evaluate(test, baseline="random").sentence_f1 + 30
    assert preset.held_out_f1 == pytest.approx(result.sentence_f1, abs=8)
    if method == "fit":
        right, wrong = [], []
        for tree, sentence in zip(parser.parse_gold(test.sentences), test.sentences, strict=True):
            for span, confidence in zip(tree.spans[1:], tree.confidence[1:], strict=True):
                (right if span in sentence.tree.spans else wrong).append(confidence)
        assert np.mean(right) > np.mean(wrong) + 0.1


def test_the_estimate_is_not_fooled_by_noise(world):
    dev, test, models = world
    noise = {"noise": models["noise"]}
    preset = select(dev, noise, "fit", scores=["first-last", "before-after", "first-after", "lookback"])
    parser = Parser.load(preset, models=noise)
    with pytest.warns(ZspWarning, match="tuned on"):
        seen = evaluate(dev, parser=parser).sentence_f1
    assert preset.held_out_f1 < seen - 5
    assert preset.held_out_f1 == pytest.approx(evaluate(test, parser=parser).sentence_f1, abs=12)


def test_a_dead_head_does_not_pass_for_a_right_branching_parser():
    gold = [Tree.from_spans(list("abcdef"), [(start, 6) for start in range(5)])]
    dead, imperfect = np.zeros(5), np.array([5, 4, 3, 1, 2])
    f1 = paper.member_f1([np.array([dead, imperfect], np.float32)], gold, Options())
    assert f1.tolist() == [[0, 75]]


def test_the_paper_chooses_k_and_the_distance_on_dev(world):
    """One head is planted, so the smallest ensemble dilutes it least."""
    dev, _, models = world
    scores = ["pair-hellinger", "pair-jsd"]
    preset = select(dev, {"planted": models["planted"]}, "paper", scores=scores, top_k="auto", controls=False)
    assert len(preset.members) == 5 and len({member.score for member in preset.members}) == 1


def test_the_command_chooses_among_hidden_states_and_attention(world, tiny_bert, tmp_path, capsys):
    command = ["select", str(world[0].files[0]), "--model", str(tiny_bert), "--layers", "1", "--no-controls"]
    command += ["--score", "topdown", "--no-special-tokens", "--max-words", "8"]
    assert main([*command, "--distance", "auto", "--top-k", "auto", "-o", str(tmp_path / "auto.json")]) == 0
    preset = Preset.load(tmp_path / "auto.json")
    (score,) = {member.score for member in preset.members}
    assert f"the top {len(preset.members)}, with {score}" in capsys.readouterr().out
    assert not preset.options.special_tokens


def test_what_cannot_be_done_as_the_paper_does_is_refused(world):
    dev, _, models = world
    with pytest.raises(ZspError, match="noise runs through an adapter"):
        select(dev, models, "paper", options=Options(special_tokens=False))
    with pytest.raises(ZspError, match="only the paper's method"):
        select(dev, models, "vote", top_k="auto")


def test_the_vote_search_matches_enumeration():
    rng = np.random.default_rng(0)
    gold = [Tree.from_spans(list("abcdefg"), random_spans(rng, 0, 7)) for _ in range(30)]
    trees = [
        np.array(
            [
                sorted(random_spans(rng, 0, 7)) if rng.random() < noise else tree.spans
                for noise in np.linspace(0.3, 1, 8)
            ]
        )
        for tree in gold
    ]
    spans = [(start, end) for start in range(7) for end in range(start + 2, 8) if end - start < 7]
    truth = [span in tree.spans for tree in gold for span in spans]

    def correlation(chosen):
        votes = [(found[list(chosen)] == span).all(-1).sum() for found in trees for span in spans]
        return np.corrcoef(votes, truth)[0, 1]

    best = max(itertools.combinations(range(8), 3), key=correlation)
    assert np.flatnonzero(vote.choose_sides(vote.agreement(trees, gold), 3)).tolist() == list(best)


@pytest.mark.parametrize("graded", [False, True])
def test_an_objector_is_a_member_that_is_reliably_wrong(world, graded, tmp_path):
    dev, test, models = world
    scores = {"contrary": lambda attention, length: -SPAN_SCORES["cohesion"](attention, length)}
    settings = {"scores": scores, "top_k": 1, "graded": graded, "objectors": True, "controls": False}
    select(dev, {"planted": models["planted"]}, **settings).save(tmp_path / "preset.json")
    preset = Preset.load(tmp_path / "preset.json")
    assert (preset.members[0][1:3], preset.settings["objectors"], preset.weights) == (PLANTED, [0], ())
    parser = Parser.load(preset, models=models, scores=scores)
    f1 = evaluate(test, parser=parser).sentence_f1
    assert f1 > evaluate(test, baseline="random").sentence_f1 + (30 if graded else 5)
    assert preset.held_out_f1 == pytest.approx(f1, abs=10)


def test_grades_match_a_plain_loop():
    chart = np.random.default_rng(0).normal(size=(9, 9)).astype(np.float32)
    spans = [(start, end) for start in range(5) for end in range(start + 2, 6)]
    values = np.array([chart[span] for span in spans])
    odds = np.exp((values - values.mean()) / values.std()) / [end - start for start, end in spans]
    found = np.asarray(jax.jit(grades)(chart[..., None], 5))[..., 0]
    np.testing.assert_allclose([found[span] for span in spans], odds / (1 + odds), atol=1e-3)


def test_device_counts_match_the_plain_scorer():
    rng = np.random.default_rng(0)

    def some_spans(length):
        tree = Tree.from_spans(
            ["x"] * length, (s for s in random_spans(rng, 0, length) if rng.random() < 0.7)
        )
        return scored_spans(tree)

    lengths = rng.integers(2, 17, 100)
    predicted, gold = zip(*[(some_spans(n), some_spans(n)) for n in lengths], strict=True)
    places = np.zeros((100, 16, 2), int)
    for row, spans in zip(places, predicted, strict=True):
        row[: len(spans)] = np.reshape(sorted(spans), (-1, 2))
    counts = jax.vmap(span_counts)(*places.transpose(2, 0, 1), span_masks(gold, 16), lengths)
    assert list(map(tuple, counts.tolist())) == list(map(count_matches, predicted, gold))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "best"}, "paper, vote, fit"),
        ({"method": "vote", "scores": ["topdown-cos"]}, "no score 'topdown-cos'"),
        ({"method": "paper", "scores": ["topdown-cos"]}, "need hidden states"),
        ({"method": "fit", "top_k": 5}, "`top_k` does not apply"),
        ({"top_k": 0}, "1 or more"),
        ({"options": Options(coo=True)}, "the paper's method"),
    ],
)
def test_settings_that_cannot_work_are_refused(world, settings, message):
    with pytest.raises(ZspError, match=message):
        select(world[0], world[2], **settings)


def test_the_command_tunes_on_two_treebanks_with_context(tiny_bert, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_text("(S (NP (DT The) (NN dog)) (VP (VBZ sees) (NP (DT the) (NN cat))) (. .))\n")
    long = f"(S {'(NN sea) ' * 60})"
    (tmp_path / "b").write_text(f"(S (NP (JJ old) (NN ferry)) (, ,) (VBZ leaves))\n{long}\n")
    arguments = ["select", "a", "b", "--model", str(tiny_bert), "--punctuation", "context", "--layers", "2"]
    assert main([*arguments, "--top-k", "5", "-o", "preset.json"]) == 0
    output, errors = capsys.readouterr()
    assert "vote (training-free), 5 members, 2 gold trees" in output and "held-out" in output
    assert "b: not tuning on 1 sentences" in errors

    assert main(["presets", "preset.json", "--json"]) == 0
    (details,) = json.loads(capsys.readouterr().out)
    assert [corpus["name"] for corpus in details["tuned_on"]] == ["a", "b"]
    assert details["punctuation"] == "context"
    assert max(member.layer for member in Preset.load("preset.json").members) <= 2

    assert main([*arguments, "-o", "a"]) == 1
    assert "would overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--method paper --distance jsd --score characteristic", {"characteristic-jsd"}),
        ("--distance cos", {"topdown-cos"}),
        ("--score topdown --coo --right-bias 1.5", {"topdown-hellinger"}),
        ("--method fit --thorough --layers 1", {*fit.SCORES, *vote.SCORES, "pair-hellinger", *ONLY_THOROUGH}),
        ("--method vote --distance hellinger", "applies only"),
        ("--score pair --distance l1", "only --score topdown"),
        ("--max-words 2", "nothing to tune on"),
    ],
)
def test_the_commands_flags_choose_the_scores(tiny_bert, tmp_path, capsys, flags, expected):
    (tmp_path / "dev").write_text("(S (NP (DT The) (NN dog)) (VBZ sees))\n(NP (JJ old) (NN ferry))\n")
    status = main(["select", str(tmp_path / "dev"), "--model", str(tiny_bert), *flags.split(), "-o", "-"])
    output, errors = capsys.readouterr()
    if isinstance(expected, str):
        assert status == 1 and expected in errors
    else:
        assert {member[3] for member in json.loads(output)["members"]} == expected
