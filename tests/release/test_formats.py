"""What a release stored opens whole today, and gives the results that the release gave."""

import json
import shutil
from pathlib import Path

import pytest

from zsp_jax import Preset
from zsp_jax.cli.main import main

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/interface.json"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name, autouse=True)
def inside_a_copy(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "examples"))


def zsp(command):
    assert main(command.split()) == 0


def records(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def assert_same_trees(path, expected):
    for ours, theirs in zip(records(path), records(expected), strict=True):
        assert ours.pop("confidence") == pytest.approx(theirs.pop("confidence"), abs=2e-4)
        assert ours == theirs


def assert_same_losses(run):
    for ours, theirs in zip(records(f"{run}/metrics.jsonl"), records("expected/metrics.jsonl"), strict=True):
        figures = {name: value for name, value in theirs.items() if name.endswith(("step", "loss"))}
        del figures["seconds_per_step"]
        assert {name: ours[name] for name in figures} == pytest.approx(figures, rel=1e-4)


@pytest.mark.parametrize("method", ["paper", "vote", "fit"])
def test_a_preset_gives_the_same_trees(method):
    zsp(f"parse text.txt --input tokens --preset {method}.json -o trees.jsonl")
    assert_same_trees("trees.jsonl", f"expected/{method}.jsonl")


@pytest.mark.parametrize("method", ["paper", "vote", "fit"])
def test_a_preset_is_saved_again_as_it_was(method):
    Preset.load(f"{method}.json").save("again.json")
    assert Path("again.json").read_bytes() == Path(f"{method}.json").read_bytes()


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
