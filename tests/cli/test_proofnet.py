import json
import shutil

import jax
import numpy as np
import pytest
from alpino_examples import TYPABLE, alpino_xml
from safetensors.numpy import load_file, save_file
from tiny_models import write_tiny_bert

from zsp_jax.cli.main import main
from zsp_jax.errors import InputError
from zsp_jax.typelogic import read_samples
from zsp_jax.typelogic.neural.config import load_config
from zsp_jax.typelogic.neural.parser import ProofNetParser
from zsp_jax.typelogic.samples import split_samples, without_repeats

NETWORK = """
[network]
width = 32
heads = 2
cross_width = 32
feed_forward = 32
decoder_layers = 1
linker_layers = 1
"""


@pytest.fixture(scope="module", autouse=True)
def quick_compilation():
    """These models are so small that optimising them takes longer than running them."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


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
    assert (
        "over 25 symbols" in table and "constrained+exact+beam2" in table and "an anchored network" in table
    )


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
    settings = 'extends = "tuned"\nencoder_layers = 2\nfrozen_blocks = '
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

    assert train(folder, "upper", settings + "0", folder / "all.jsonl") == 1
    assert "cannot resume, because frozen_blocks" in capsys.readouterr().err
    assert train(folder, "upper", settings + "2", folder / "all.jsonl") == 1
    assert "leaves none of the 2 blocks" in capsys.readouterr().err


def test_a_folder_with_the_users_own_split_is_refused(folder, capsys):
    before = (folder / "dev.jsonl").read_bytes()
    assert main(["proofnet", "train", str(folder / "all.jsonl"), "--model", "unread", "-o", str(folder)]) == 1
    assert "dev.jsonl: the run's own split would replace this" in capsys.readouterr().err
    assert (folder / "dev.jsonl").read_bytes() == before


def test_parse_never_replaces_a_file_of_its_input_folder(tmp_path, capsys):
    (tmp_path / "a.txt").write_text("Luns slaapt.")
    command = ["proofnet", "parse", str(tmp_path), "--model", "unread", "--overwrite"]
    assert main([*command, "-o", str(tmp_path / "a.txt")]) == 1
    assert "already an input" in capsys.readouterr().err
    assert (tmp_path / "a.txt").read_text() == "Luns slaapt."


def test_splits_keep_a_sentences_parts_together(folder):
    samples = list(read_samples([folder / "all.jsonl"]))
    ids = [{sample.id for sample in part} for part in split_samples(samples * 2).values()]
    assert all(ids) and sum(map(len, ids)) == len(samples)
    assert without_repeats(samples, samples[:3]) == samples[3:]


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
