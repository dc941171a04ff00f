"""What a release stored opens whole today, and gives the results that the release gave."""

import json
import shutil
from pathlib import Path

import pytest

from zsp_jax import Preset
from zsp_jax.cli.main import main

HERE = Path(__file__).parent
# Each release's presets. ba5feb3 added format 2 (probe) and format 3 (pinned and taught).
PRESETS = {"1c70fc6": ["paper", "vote", "fit"], "ba5feb3": ["fit", "probe", "pinned", "taught"]}
each_preset = pytest.mark.parametrize(
    ("release", "name"),
    [(release, name) for release in PRESETS for name in PRESETS[release]],
    indirect=["release"],
)

# The releases took Hellinger distances as the root of a difference of numbers near 1. The tiny models' heads
# attend almost evenly, so those distances kept few digits, and 1c70fc6's fit weighs them by up to 18.
# The frozen confidences are therefore only this near to the true ones. The trees must be the same.
CONFIDENCE_TOLERANCE = 2e-3


@pytest.fixture(params=PRESETS, autouse=True)
def release(request, tmp_path, monkeypatch):
    """Work inside a copy of one release's examples."""
    monkeypatch.chdir(shutil.copytree(HERE / request.param, tmp_path / "examples"))


def zsp(command):
    assert main(command.split()) == 0


def records(path):
    """A file's JSON lines, without the numbers' last digits, in which Python versions' sums differ."""
    lines = Path(path).read_text("utf-8").splitlines()
    return [json.loads(line, parse_float=lambda number: round(float(number), 9)) for line in lines]


def assert_same_trees(path, expected, tolerance=CONFIDENCE_TOLERANCE):
    for ours, theirs in zip(records(path), records(expected), strict=True):
        assert ours.pop("confidence") == pytest.approx(theirs.pop("confidence"), abs=tolerance)
        assert {name: ours[name] for name in theirs} == theirs  # later releases may add fields


def assert_same_losses(run):
    for ours, theirs in zip(records(f"{run}/metrics.jsonl"), records("expected/metrics.jsonl"), strict=True):
        figures = {name: value for name, value in theirs.items() if name == "step" or name.endswith("loss")}
        assert {name: ours[name] for name in figures} == pytest.approx(figures, rel=1e-4)


@each_preset
def test_a_preset_gives_the_same_trees(name):
    zsp(f"parse text.txt --input tokens --preset {name}.json -o trees.jsonl")
    # Where members vote, rounding may decide a near-tie in one member's tree, and so move one vote.
    preset = Preset.load(f"{name}.json")
    one_vote = 1 / len(preset.members) if preset.method in ("paper", "vote") else 0
    assert_same_trees("trees.jsonl", f"expected/{name}.jsonl", CONFIDENCE_TOLERANCE + one_vote)


@pytest.mark.parametrize("release", ["ba5feb3"], indirect=True)
def test_a_probe_keeps_its_second_scheme():
    zsp("parse text.txt --input tokens --preset probe.json --scheme dependency -o trees.jsonl")
    assert_same_trees("trees.jsonl", "expected/probe-dependency.jsonl")


@pytest.mark.parametrize("release", ["ba5feb3"], indirect=True)
def test_a_preset_keeps_its_commits_and_its_teacher():
    assert Preset.load("pinned.json").revisions == {"model": "0123abcd" * 5}
    (corpus,) = Preset.load("taught.json").tuned_on
    assert (corpus.teacher.name, corpus.teacher.gold_trees) == ("fit.json", 20)
    assert corpus.teacher.sha256 == Preset.load("fit.json").sha256


@each_preset
def test_saving_a_preset_again_loses_nothing(name):
    preset = Preset.load(f"{name}.json")
    preset.save("again.json")
    again = Preset.load("again.json")
    assert again == preset and again.sha256 == preset.sha256


def test_an_unfinished_parse_carries_on(capsys):
    zsp("parse text.txt --input tokens --preset fit.json -o unfinished.jsonl")
    assert "resumed after 5 sentences" in capsys.readouterr().err
    assert_same_trees("unfinished.jsonl", "expected/fit.jsonl")
    assert not list(Path().glob("*.partial*"))


def test_an_evaluation_result_comes_out_again_with_every_field():
    zsp("evaluate gold.trees --preset fit.json --json -o again.json --per-sentence again.jsonl")
    (ours,), (theirs,) = records("again.json"), records("evaluation.json")
    del theirs["versions"]
    assert {name: ours[name] for name in theirs} == theirs
    assert records("again.jsonl") == records("evaluation.jsonl")


def test_an_evaluations_sentences_are_read_as_predictions():
    zsp("evaluate gold.trees --predicted evaluation.jsonl --json -o again.json")
    assert records("again.json")[0]["sentence_f1"] == records("evaluation.json")[0]["sentence_f1"]


def test_a_corpus_trains_to_the_same_losses():
    zsp("pretrain --data corpus --config pretrain.toml -o fresh")
    assert_same_losses("fresh")


def test_a_stopped_run_resumes_and_exports(capsys):
    zsp("pretrain --data corpus --config pretrain.toml -o run")
    assert "resumed from step 10" in capsys.readouterr().err
    assert_same_losses("run")
    zsp("export run -o exported")
    zsp("tag text.txt --input tokens --model exported -o tags.tsv")
    assert Path("tags.tsv").read_text() == Path("expected/model.tsv").read_text()


@pytest.mark.parametrize("model", ["model", "tagger"])
def test_an_exported_model_and_a_tagger_give_the_same_tags(model):
    zsp(f"tag text.txt --input tokens --model {model} -o tags.tsv")
    assert Path("tags.tsv").read_text() == Path(f"expected/{model}.tsv").read_text()


def test_a_proof_net_parser_gives_the_same_nets():
    zsp("proofnet parse nets.jsonl --model proofnet -o parsed.jsonl")
    assert records("parsed.jsonl") == records("expected/proofnet.jsonl")
    assert "ok" in {record["status"] for record in records("parsed.jsonl")}
