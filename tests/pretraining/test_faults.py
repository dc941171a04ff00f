"""Runs that go wrong lose nothing, and say why in one line."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from training_samples import CONFIG

import zsp_jax
from zsp_jax.cli.main import main
from zsp_jax.errors import ZspError
from zsp_jax.files.buckets import locate
from zsp_jax.files.outputs.folders import locked_folder
from zsp_jax.pretraining.corpus import records
from zsp_jax.pretraining.corpus.preparation import PrepareOptions, prepare
from zsp_jax.pretraining.corpus.steps import destination
from zsp_jax.pretraining.corpus.storage import PreparedCorpus
from zsp_jax.pretraining.export import check_export_folder, export_run
from zsp_jax.pretraining.run import Pretraining
from zsp_jax.tagging.tagger import Tagger

RELEASE = Path(__file__).parents[1] / "release" / "1c70fc6"
OPTIONS = PrepareOptions(vocab_size=200)


@pytest.fixture
def run(pretrained, tmp_path):
    return shutil.copytree(pretrained[0], tmp_path / "run")


def refusal(capsys, *arguments):
    assert main([str(argument) for argument in arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_export_refuses_altered_weights_and_names_a_whole_checkpoint(run, tmp_path, capsys):
    largest = max(
        (run / "checkpoints" / "20" / "params").glob("**/d/*"), key=lambda path: path.stat().st_size
    )
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content)
    assert "step 10 is whole" in refusal(capsys, "export", run, "-o", tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_another_export_is_replaced_only_when_asked(run, exported, tmp_path, capsys):
    model = shutil.copytree(exported, tmp_path / "model")
    assert export_run(run, model) == 20  # the same run, moved
    assert "finished model" in refusal(capsys, "export", run, "--step", 10, "-o", model)
    description = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(description | {"id": "a twin with the same settings"}))
    assert "--overwrite" in refusal(capsys, "export", run, "-o", model)
    assert main(["export", str(run), "-o", str(model), "--overwrite"]) == 0


def test_an_export_that_would_be_refused_is_refused_before_training(pretrained, exported, tmp_path):
    old = shutil.copytree(RELEASE / "model", tmp_path / "old")
    check_export_folder(exported, pretrained[0], CONFIG)
    longer = replace(CONFIG, steps=30)
    for model, run, config in (
        (exported, pretrained[0], longer),
        (exported, "new", CONFIG),
        (old, "new", CONFIG),
    ):
        with pytest.raises(ZspError, match="another run or step"):
            check_export_folder(model, run, config)
    with pytest.raises(ZspError, match="no record"):
        export_run(pretrained[0], old)


def test_a_default_does_not_lower_the_number_of_kept_checkpoints(corpus, run):
    description = json.loads((run / "run.json").read_text())
    description["settings"]["keep_checkpoints"] = 10
    (run / "run.json").write_text(json.dumps(description))
    assert Pretraining(corpus, CONFIG, run).schedule.keep_checkpoints == 10
    assert Pretraining(corpus, replace(CONFIG, keep_checkpoints=3), run).schedule.keep_checkpoints == 3


@pytest.mark.parametrize("files", ["*-train.array*", "*-dev.array*", "tokenizer/tokenizer.json"])
def test_another_corpuss_files_are_noticed_before_the_first_step(files, corpus, tmp_path):
    mixed = shutil.copytree(corpus, tmp_path / "corpus")
    (foreign,) = (RELEASE / "corpus").glob(files)
    shutil.copy(foreign, mixed / foreign.relative_to(RELEASE / "corpus"))
    with pytest.raises(ZspError, match="the corpus is damaged"):
        Pretraining(mixed, CONFIG)


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("model.safetensors", "bert.encoder.layer.0.output.dense.weight"),
        ("supertag_classifier/model.safetensors", "classifier.bias"),
    ],
)
def test_a_tagger_with_a_nan_weight_is_refused(file, name, exported, tmp_path):
    model = shutil.copytree(exported, tmp_path / "model")
    tensors = load_file(model / file)
    tensors[name].flat[1] = np.nan
    save_file(tensors, model / file)
    with pytest.raises(ZspError, match="hold NaN"):
        Tagger.load(model)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pretrain --batch-size 1000000000", "batch_size must be above 0 and at most 1,048,576"),
        ("pretrain --set width=4000000000", "width must be above 0 and at most"),
        (f"pretrain --seed {10**23}", "seed must be at least 0 and at most"),
        ("pretrain --set width=32768 --set feed_forward=262144 --set layers=16", "needs [0-9,]+ GB"),
        ("finetune --seeds 1000000000", "seeds must be above 0 and at most 1,000"),
        ("finetune --epochs 1e308", "epochs must be above 0 and at most"),
        (f"prepare --vocab-size {10**11}", "vocab_size must be above 0 and at most"),
    ],
)
def test_an_enormous_option_is_refused_with_its_range(command, message, corpus, tagged, tmp_path, capsys):
    files = ["--train", tagged / "train.tsv", "--dev", tagged / "dev.tsv"]
    required = {
        "pretrain": ["--data", corpus, "--config", "tiny", "--set", "layers=2"],
        "finetune": [*files, "--test", tagged / "test.tsv", "--model", "none", "--task", "supertag"],
        "prepare": files,
    }
    name, *options = command.split()
    assert re.search(message, refusal(capsys, name, *required[name], *options, "-o", tmp_path / "out"))
    assert not (tmp_path / "out").exists()


def test_prepare_is_kept_out_of_a_folder_in_use_and_clears_a_killed_ones_draft(tagged, tmp_path):
    files = [tagged / "test.tsv"], [tagged / "dev.tsv"]
    with locked_folder(tmp_path), pytest.raises(ZspError, match="another command is writing"):
        prepare(*files, tmp_path, OPTIONS)
    (tmp_path / ".draft-killed" / "new").mkdir(parents=True)
    prepare(*files, tmp_path, OPTIONS)
    assert not list(tmp_path.glob(".draft*"))


def test_an_enormous_word_is_counted_and_an_odd_file_name_escaped(tagged, tmp_path):
    odd = tmp_path / os.fsdecode(b"caf\xe9.tsv")
    odd.write_text((tagged / "test.tsv").read_text() + f"Anna\tx\tO\tNP\n{'q' * 500_000}\tx\tO\tN\n")
    prepared = prepare([odd], [tagged / "dev.tsv"], tmp_path / "data", OPTIONS)
    assert prepared.counts["long_words"] == 1 and prepared.counts["kept"] == 41
    assert "##qq" not in PreparedCorpus(tmp_path / "data").tokenizer().get_vocab()
    assert json.loads((tmp_path / "data" / "report.json").read_text())["train"] == ["caf\\xe9.tsv"]
    with pytest.raises(ZspError, match="must be UTF-8"):
        prepare([odd], [tagged / "dev.tsv"], odd.with_suffix(""), OPTIONS)


def test_a_bucket_is_probed_first_and_a_failed_upload_keeps_the_corpus(tagged, bucket, tmp_path, monkeypatch):
    def refuse(*arguments, **named):
        raise PermissionError("not allowed")

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(destination, "copy_corpus", refuse)
    with pytest.raises(ZspError, match="the upload failed .* is kept in"):
        prepare([tagged / "test.tsv"], [tagged / "dev.tsv"], f"{bucket}/data", OPTIONS)
    (kept,) = tmp_path.glob("zsp-corpus-*")
    assert len(PreparedCorpus(kept).read("train")) == 40

    monkeypatch.setattr(type(locate(bucket)), "write_text", refuse)
    with pytest.raises(PermissionError):
        prepare([tagged / "test.tsv"], [], f"{bucket}/data", OPTIONS)


def test_a_missing_array_record_is_named_at_once(corpus, monkeypatch):
    monkeypatch.setattr(records, "find_spec", lambda name: None)
    with pytest.raises(ZspError, match="needs the array_record package"):
        PreparedCorpus(corpus)
    with pytest.raises(ZspError, match="needs the array_record package"):
        prepare(["never opened"], [], "never made", OPTIONS)


def test_the_library_leaves_its_callers_logging_alone(run, tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger("absl"), "level", logging.WARNING)
    export_run(run, tmp_path / "model")
    assert logging.getLogger("absl").level == logging.WARNING


def test_a_tokenizer_that_does_not_fit_on_the_disk_is_one_line(run, tmp_path, monkeypatch, capsys):
    def fill_up(*arguments):
        raise Exception("No space left on device (os error 28)")

    monkeypatch.setattr("transformers.PreTrainedTokenizerBase.save_pretrained", fill_up)
    assert str(tmp_path / "model") in refusal(capsys, "export", run, "-o", tmp_path / "model")


@pytest.mark.slow
def test_a_checkpoint_that_does_not_fit_is_one_message(tmp_path):
    """In a process of its own, since pytest catches what would be printed."""
    script = """
import resource, sys, time
import numpy as np
from zsp_jax.cli.options.hosts import quiet_libraries
from zsp_jax.errors import ZspError
from zsp_jax.files.buckets import locate
from zsp_jax.files.outputs.folders import locked_folder
from zsp_jax.training.storage.checkpoints import Checkpoints

quiet_libraries()
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
checkpoints = Checkpoints(locate(sys.argv[1]))
checkpoints.save(1, {"params": {f"w{n}": np.random.rand(10_000) for n in range(60)}}, {})
try:
    checkpoints.close()
except ZspError as error:
    time.sleep(0.5)
    sys.exit(str(error))
"""
    root = Path(zsp_jax.__file__).parents[1]
    ended = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, cwd=root)
    (line,) = ended.stderr.splitlines()
    assert line.startswith("could not write a checkpoint")
