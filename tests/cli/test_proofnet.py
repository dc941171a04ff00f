import json
import os
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from alpino_examples import TYPABLE, alpino_xml
from full_disk import file_size_limit
from safetensors.numpy import load_file, save_file
from tiny_models import write_tiny_bert

from zsp_jax.cli.main import main
from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.typelogic import read_samples
from zsp_jax.typelogic.neural.batches import Example, lay_out
from zsp_jax.typelogic.neural.config import load_config
from zsp_jax.typelogic.neural.evaluation import evaluate, format_report, usable
from zsp_jax.typelogic.neural.parser import ProofNetParser
from zsp_jax.typelogic.neural.task import token_types, type_classes
from zsp_jax.typelogic.neural.training import _choose
from zsp_jax.typelogic.samples import split_samples

NETWORK = """
[network]
width = 32
heads = 2
cross_width = 32
feed_forward = 32
decoder_layers = 1
linker_layers = 1
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A tiny encoder, and the examples five times: as they are, then with the first word changed."""
    folder = tmp_path_factory.mktemp("proofnet")
    write_tiny_bert(folder / "bert")
    copies = [brackets.replace(":0:", f":0:{mark}") for mark in ("", *"abcd") for brackets in TYPABLE]
    for name, chosen in (("all", copies), ("train", copies[:8]), ("dev", copies[8:16])):
        (folder / f"{name}.xml").write_text("".join(map(alpino_xml, chosen)))
        main(["extract", str(folder / f"{name}.xml"), "-o", str(folder / f"{name}.jsonl")])
    return folder


def train(folder, run, settings, *options):
    (folder / f"{run}.toml").write_text(settings + NETWORK)
    paths = ["--model", folder / "bert", "--config", folder / f"{run}.toml", "-o", folder / run]
    return main(["proofnet", "train", *map(str, [*options, *paths])])


def train_quick(folder, samples="train.jsonl"):
    settings = (
        'extends = "quick"\nepochs = 150\nevaluate_every = 150\nwarmup_epochs = 5\nlearning_rate = 0.01'
    )
    return train(folder, "run", settings, folder / samples, "--dev", folder / "dev.jsonl")


@pytest.fixture(scope="module")
def run(folder):
    assert train_quick(folder) == 0
    return str(folder / "run")


@pytest.mark.slow
def test_the_parser_learns_the_worked_examples(folder, run, capsys):
    assert main(["proofnet", "evaluate", str(folder / "train.jsonl"), "--model", run, "--json"]) == 0
    captured = capsys.readouterr()
    report = json.loads(captured.out)
    assert report["trained_on"] == 8 and "trained on 8 of these 8 samples" in captured.err
    assert report["samples"] == 8 and report["gold_frames"]["rowwise"]["links"] == 100
    assert [scores["parses"] for scores in report["settings"].values()] == [100] * 4
    main(
        [
            "proofnet",
            "evaluate",
            str(folder / "train.jsonl"),
            "--model",
            run,
            "--max-symbols",
            "25",
            "--beam",
            "2",
        ]
    )
    table = capsys.readouterr().out
    assert "free+rowwise+beam2: the gold parse is among the candidates in 100.0%" in table
    assert (
        "over 25 symbols" in table and "constrained+exact+beam2" in table and "an anchored network" in table
    )


@pytest.mark.slow
def test_the_score_on_unseen_samples_stands_beside_a_flattered_one(folder, run):
    parser, seen = ProofNetParser.load(run), list(read_samples([folder / "train.jsonl"]))
    unseen = list(read_samples([folder / "dev.jsonl"]))
    with pytest.warns(ZspWarning, match="trained on 3 of these 8"):
        mixed = evaluate(parser, seen[:3] + unseen[3:])
    alone = evaluate(parser, unseen[3:])
    assert mixed["unseen"] == alone["settings"] != mixed["settings"]
    assert "unseen" in format_report(mixed) and "unseen" not in format_report(alone)


@pytest.mark.slow
def test_parse_answers_every_line_in_order(folder, run, capsys):
    lines = ["Luns weigert kleur te bekennen.", "...", "woord " * 200, "Gene Clark maakt prachtige muziek"]
    (folder / "lines.txt").write_text("\n".join(lines))
    command = ["proofnet", "parse", str(folder / "lines.txt"), "--input", "lines", "--model", run]
    assert main([*command, "--format", "jsonl"]) == 0
    records = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [record["status"] for record in records] == ["ok", "no words", "too long for the encoder", "ok"]
    assert records[0]["tokens"][-1] == "." and records[3]["words"][0] == "Gene Clark"
    assert main(command) == 0
    assert capsys.readouterr().out.splitlines()[:2] == [
        "weigert ◇vc(te ◇cmp_body(bekennen ◇obj1(kleur))) ◇su(Luns)",
        "# no words: ...",
    ]


@pytest.mark.slow
def test_a_run_resumes_only_with_its_own_data(folder, run, capsys):
    before = (folder / "run/parser.safetensors").read_bytes()
    assert train_quick(folder) == 0
    assert "resumed from step 150" in capsys.readouterr().err
    assert train_quick(folder, "all.jsonl") == 1
    assert "cannot resume, because data" in capsys.readouterr().err
    assert (folder / "run/parser.safetensors").read_bytes() == before


@pytest.fixture
def project(folder, run, tmp_path, monkeypatch):
    """A moved copy of the finished run, with its encoder and data."""
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "moved"))
    return ["proofnet", "train", "train.jsonl", "--dev", "dev.jsonl", "--model", "bert", "-o", "run"]


@pytest.mark.slow
def test_a_finished_parser_outlasts_other_settings_and_its_checkpoints(project, folder, capsys):
    before = Path("run/parser.json").read_text()
    assert main([*project, "--learning-rate", "0.5"]) == 1
    assert "learning_rate was 0.01 and is now 0.5" in capsys.readouterr().err
    shutil.rmtree("run/checkpoints")
    assert main([*project, "--config", "run.toml", "--epochs", "1"]) == 1
    assert main([*project[:2], "all.jsonl", *project[3:], "--config", "run.toml"]) == 1
    assert main([*project, "-o", "bert"]) == 1
    shorter, other_data, into_model = capsys.readouterr().err.splitlines()
    assert "150 epochs" in shorter and "finished proof-net run" in other_data and "an input" in into_model
    assert Path("run/parser.json").read_text() == before and str(folder) not in before
    assert ProofNetParser.load("run").encoder.folder.resolve() == Path("bert").resolve()
    os.rename("bert", "elsewhere")
    assert main(["proofnet", "evaluate", "dev.jsonl", "--model", "run"]) == 1
    assert "say where it is with --encoder DIR" in capsys.readouterr().err


@pytest.mark.slow
def test_a_cut_cache_is_rebuilt_and_a_full_disk_is_one_line(project, capsys):
    (cache,) = Path("run").glob("states-*.npy")
    assert cache.stat().st_mode & 0o077 == 0
    whole = cache.read_bytes()
    cache.write_bytes(whole[:-10])
    with file_size_limit(len(whole) // 2):
        assert main(project) == 1
    assert cache.name in capsys.readouterr().err.splitlines()[-1]
    assert main(project) == 0  # the settings are the run's own
    assert cache.read_bytes() == whole


def test_a_held_out_sentence_in_other_case_and_marks_is_not_trained_on(folder, tmp_path):
    samples = list(read_samples([folder / "train.jsonl"]))
    net = samples[0].net
    shouted = replace(samples[0], net=replace(net, words=tuple(f"{word.upper()}!" for word in net.words)))
    splits = {"train": samples, "dev": [shouted]}
    golds, _, counts = _choose(splits, load_model(folder / "bert"), load_config("paper"), tmp_path)
    assert len(golds) == 7 and "1 also held out" in counts[0]


@pytest.mark.slow
def test_loading_checks_the_encoder_and_the_files(folder, run, tmp_path):
    with pytest.raises(InputError, match="not the model"):
        ProofNetParser.load(run, write_tiny_bert(tmp_path / "other", seed=1))
    with pytest.raises(InputError, match="no parser.json"):
        ProofNetParser.load(tmp_path)
    shutil.copy(folder / "run/parser.json", tmp_path)
    (tmp_path / "parser.safetensors").write_text("cut")
    with pytest.raises(InputError, match="damaged"):
        ProofNetParser.load(tmp_path)
    weights = load_file(folder / "run/parser.safetensors")
    save_file(weights | {min(weights): weights[min(weights)] * np.nan}, tmp_path / "parser.safetensors")
    with pytest.raises(InputError, match="is not finite"):
        ProofNetParser.load(tmp_path)


@pytest.mark.slow
def test_the_papers_setting_tunes_the_encoder_but_not_its_embeddings(folder):
    assert train(folder, "tuned", "encoder_layers = 1", folder / "all.jsonl", "--epochs", "2") == 0
    saved = load_file(folder / "tuned/parser.safetensors")
    original = load_file(folder / "bert/model.safetensors")["bert.encoder.layer.0.intermediate.dense.weight"]
    tuned = ProofNetParser.load(folder / "tuned").encoder.params["block_0"]["expand"]["kernel"]
    assert 0 < np.abs(tuned - original.T).max() < 0.1
    assert not any(name.startswith("encoder/embeddings") for name in saved)
    splits = split_samples(read_samples([folder / "all.jsonl"]))
    assert list(read_samples([folder / "tuned/test.jsonl"])) == splits["test"] != []


@pytest.mark.slow
def test_the_upper_blocks_alone_are_tuned_in_bfloat16(folder, capsys):
    settings = 'extends = "large"\nencoder_layers = 2\nfrozen_blocks = '
    assert train(folder, "upper", settings + "1", folder / "all.jsonl") == 0
    original = load_file(folder / "bert/model.safetensors")
    blocks = ProofNetParser.load(folder / "upper").encoder.params
    changes = []
    for number in range(2):
        kernel = blocks[f"block_{number}"]["expand"]["kernel"]
        assert kernel.dtype == np.float32
        before = original[f"bert.encoder.layer.{number}.intermediate.dense.weight"]
        changes.append(np.abs(kernel - before.T).max())
    assert changes[0] == 0 < changes[1] < 0.1
    last = json.loads((folder / "upper/metrics.jsonl").read_text().splitlines()[-1])
    assert 0 < last["type_loss"] < np.log(1000)  # where it starts, with 1,000 classes

    assert train(folder, "upper", settings + "0", folder / "all.jsonl") == 1
    assert "cannot resume, because frozen_blocks" in capsys.readouterr().err
    assert train(folder, "none", settings + "2", folder / "all.jsonl") == 1
    assert "leaves none of the 2 blocks" in capsys.readouterr().err


def test_a_folder_with_the_users_own_split_is_refused(folder, capsys):
    before = (folder / "dev.jsonl").read_bytes()
    assert main(["proofnet", "train", str(folder / "all.jsonl"), "--model", "unread", "-o", str(folder)]) == 1
    assert "this folder is not empty" in capsys.readouterr().err
    assert (folder / "dev.jsonl").read_bytes() == before


def test_parse_never_replaces_a_file_of_its_input_folder(tmp_path, capsys):
    (tmp_path / "a.txt").write_text("Luns slaapt.")
    command = ["proofnet", "parse", str(tmp_path), "--model", "unread", "--overwrite"]
    assert main([*command, "-o", str(tmp_path / "a.txt")]) == 1
    assert "already an input" in capsys.readouterr().err
    assert (tmp_path / "a.txt").read_text() == "Luns slaapt."


def test_each_token_is_asked_for_its_own_words_type(folder):
    golds, _ = usable(read_samples([folder / "train.jsonl"]), load_model(folder / "bert"), 100)
    classes = type_classes([gold.frame for gold in golds], 3)
    counts = Counter(type_ for gold in golds for type_ in gold.frame.types)
    assert [int((np.concatenate(classes) == n).sum()) for n in range(3)] == sorted(counts.values())[:-4:-1]
    batch = lay_out([[Example.of(gold.sentence, gold.frame, ()) for gold in golds[:2]]], 2, 256)
    types = token_types(batch, [classes[:2]])
    splitter, expected = load_model(folder / "bert").splitter, []
    for gold, numbers in zip(golds[:2], classes, strict=False):
        pieces = [len(splitter.split([[word]])[0].ids) - 2 for word in gold.frame.words]
        expected += [-1, *np.repeat(numbers, pieces), -1]
    assert types[0, : len(expected)].tolist() == expected and (types.ravel()[len(expected) :] == -1).all()


def test_splits_keep_a_sentences_parts_together(folder):
    samples = list(read_samples([folder / "all.jsonl"]))
    ids = [{sample.id for sample in part} for part in split_samples(samples * 2).values()]
    assert all(ids) and sum(map(len, ids)) == len(samples)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epoch = 3", "unknown setting 'epoch'"),
        ("epochs = 0", "at least 1"),
        ("epochs = 99999999999", "from 1 to 1,000,000"),
        ("learning_rate = inf", "from 0 to"),
        ("[network]\nwidth = 4000000000", "from 1 to 4,096"),
        ("epochs = true", "cannot be True"),
        ("[network]\nheads = 7", "must divide"),
        ('extends = "big"', "one of paper, quick, recurrent"),
        ("epochs =", "Invalid value"),
    ],
)
def test_bad_configs(tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=f"bad.toml: .*{cause}"):
        load_config(tmp_path / "bad.toml")


def test_the_named_configs():
    paper, quick = load_config("paper"), load_config("quick")
    assert (paper.network.width, paper.network.heads, paper.network.decoder_layers) == (256, 8, 3)
    assert (paper.batch_size, paper.frozen_encoder, paper.network.anchored) == (32, False, False)
    assert quick.frozen_encoder and quick.network.anchored and quick.epochs < paper.epochs
