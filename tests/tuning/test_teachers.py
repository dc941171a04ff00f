"""Tuning on raw text, and the warning for a result that its controls match."""

import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from planted_heads import PLANTED, attention_for, write_treebank

from zsp_jax import Parser, PrecomputedAttention, Preset, ZspError, ZspWarning, load_model, select
from zsp_jax.cli.main import main
from zsp_jax.models.random_weights import random_weights
from zsp_jax.parsing.preset import Member
from zsp_jax.parsing.provenance import Teacher, TuningCorpus
from zsp_jax.tuning.heads import controls


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("teachers"), np.random.default_rng(0)
    gold = write_treebank(folder / "dev", 30, 1)
    trees = [sentence.tree for sentence in gold.sentences]
    (folder / "text").write_text("".join(f"{' '.join(tree.words)} .\n\n" for tree in trees))
    planted = {tree.words: attention_for(tree, rng, True) for tree in trees}
    noise = {tree.words: attention_for(tree, rng, False) for tree in trees}
    return gold, folder / "text", planted, noise


def test_a_student_finds_its_own_head_from_the_teachers_trees(world):
    _, text, planted, _ = world
    corpus = TuningCorpus("dev", 7, "")
    preset = Preset("vote", ("a",), (Member(0, *PLANTED, "cohesion"),), tuned_on=(corpus,), name="wise")
    teacher = Parser.load(preset, models={"a": PrecomputedAttention(planted)})
    upside_down = PrecomputedAttention({words: layers[::-1] for words, layers in planted.items()})
    student = select(text, {"b": upside_down}, scores=["cohesion"], top_k=1, teacher=teacher)
    assert student.members == (Member(0, 1, PLANTED[1], "cohesion"),) and student.held_out_f1 == 100
    assert (student.gold_trees, student.supervision) == (0, "training-free")
    assert student.describe_trees() == "30 trees model-labelled by wise, which rests on 7 gold trees"


@pytest.mark.parametrize(
    ("method", "teachers", "expected"),
    [
        ("vote", "training-free", "training-free"),
        ("fit", "training-free", "trained without trees"),
        ("fit", "few-shot supervised", "few-shot supervised"),
        ("vote", "supervised", "supervised"),
    ],
)
def test_a_student_inherits_supervision(method, teachers, expected, tmp_path):
    corpus = TuningCorpus("text", 9, "", teacher=Teacher("wise", teachers, 5))
    weights = (1.0,) * (method == "fit")
    student = Preset(method, ("m",), (Member(0, 1, 1, "cohesion"),), weights=weights, tuned_on=(corpus,))
    student.save(tmp_path / "student.json")
    assert Preset.load(tmp_path / "student.json") == student
    assert student.supervision == student.as_teacher().supervision == expected
    assert student.as_teacher().gold_trees == 5


def taught_by(*teachers, gold=(), name=""):
    corpora = [TuningCorpus("text", 9, "ab", teacher=teacher) for teacher in teachers]
    corpora += [TuningCorpus(corpus, trees, sha256=corpus) for corpus, trees in gold]
    return Preset("vote", ("m",), (Member(0, 1, 1, "cohesion"),), tuned_on=tuple(corpora), name=name)


def test_unrelated_teachers_add_up_their_gold_trees_even_if_they_have_equally_many(tmp_path):
    teachers = [taught_by(gold=[(corpus, 5)]).as_teacher() for corpus in ("news", "law")]
    taught_by(*teachers).save(tmp_path / "student.json")
    assert Preset.load(tmp_path / "student.json").as_teacher().gold_trees == 10


def test_a_damaged_record_of_a_teachers_corpora_is_refused(tmp_path):
    path = tmp_path / "student.json"
    taught_by(taught_by(gold=[("news", 5)]).as_teacher()).save(path)
    path.write_text(path.read_text().replace('{"news":5}', '"news"'))
    with pytest.raises(ZspError, match="not a valid preset: the teacher's gold corpora"):
        Preset.load(path)


def test_a_treebank_that_a_student_shares_with_its_teacher_counts_once():
    teacher = taught_by(gold=[("news", 5), ("law", 7)]).as_teacher()
    assert taught_by(teacher, gold=[("news", 4), ("talk", 100)]).as_teacher().gold_trees == 112


@pytest.mark.parametrize(
    ("student", "teacher"), [("en-parser-fast", "en-parser"), ("en-self-trained", "en-vote-best")]
)
def test_a_shipped_student_rests_on_its_teachers_gold_trees_and_no_more(student, teacher):
    assert Preset.load(student).as_teacher().gold_trees == Preset.load(teacher).gold_trees


def test_fellow_teachers_count_their_text_and_their_gold_trees_once():
    wise = Teacher("wise", gold_trees=5)
    fellows = [taught_by(wise, name=f"runs/{run}/preset.json").as_teacher() for run in ("one", "two")]
    assert taught_by(*fellows).as_teacher().gold_trees == 5
    assert taught_by(*fellows).describe_trees() == (
        "9 trees model-labelled by one, which rests on 5 gold trees,"
        " together with two, which rests on 5 gold trees"
    )


def test_the_command_tunes_on_text_and_says_so(tiny_bert, text_preset, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text("The dog sees the cat. Stop! The old ferry, the cat leaves.")
    command = ["select", "text", "--model", str(tiny_bert), "--layers", "1", "--score", "cohesion"]
    assert main([*command, "--teacher", text_preset, "--punctuation", "context", "-o", "student.json"]) == 0
    output, errors = capsys.readouterr()
    assert f"2 trees model-labelled by {Path(text_preset).parent.name}," in output
    assert "against the teacher's trees" in output
    assert "left out: 1 sentences under two words" in errors
    assert main(["presets", "student.json"]) == 0
    assert "text, 2 model-labelled trees" in capsys.readouterr().out

    (tmp_path / "empty").write_text("...")
    for flags, message in [
        (["text", "--teacher", text_preset, "-o", text_preset], "would overwrite"),
        (["empty", "--teacher", "consensus", "-o", "new.json"], "empty: found no sentence"),
        (["text", "--language", "en", "-o", "new.json"], "needs a --teacher"),
    ]:
        assert main(["select", *flags, "--model", str(tiny_bert)]) == 1
        assert message in capsys.readouterr().err


def test_only_a_result_that_its_control_matches_is_warned_of(world):
    gold, _, planted, noise = world
    with pytest.warns(ZspWarning, match="does not clearly beat its control"):
        select(gold, {"noise": PrecomputedAttention(noise)}, scores=["cohesion"], top_k=1)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ZspWarning)
        preset = select(gold, {"planted": PrecomputedAttention(planted)}, scores=["cohesion"], top_k=1)
    assert preset.held_out_f1 > max(preset.card["controls"].values())


def test_a_result_near_the_baselines_is_tuned_again_with_random_weights(world, tiny_bert, monkeypatch):
    monkeypatch.setattr(controls, "baseline_f1", lambda gold: {"nothing": 0.0})
    monkeypatch.setattr(controls, "_OUT_OF_REACH", 100)
    model, settings = load_model(tiny_bert, 1), {"scores": ["cohesion"], "top_k": 1}
    model = model.with_params(jax.tree.map(lambda weight: 10 * weight, model.params))  # unlike random ones
    untrained = model.with_params(random_weights(model.params))
    expected = select(world[0], {"untrained": untrained}, controls=False, **settings).held_out_f1
    with warnings.catch_warnings(action="ignore", category=ZspWarning):
        preset = select(world[0], {"own": model}, **settings)
    assert preset.card["controls"]["random weights"] == expected != preset.held_out_f1
