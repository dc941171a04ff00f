"""A run knows its own settings."""

import json
import shutil
from dataclasses import replace

import optax
import pytest
from training_samples import CONFIG

from zsp_jax.cli.main import main
from zsp_jax.errors import ZspError
from zsp_jax.files.buckets import locate
from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.pretraining.run import Pretraining, pretrain
from zsp_jax.training.settings import (
    resolve_settings,
    saved_settings,
    shared_settings,
    stored_settings,
    write_description,
)


def started(folder, config):
    (folder / "checkpoints" / "5").mkdir(parents=True)
    write_description(locate(folder), {"identity": {}, "settings": stored_settings(config, folder)})
    return folder


def resolve(run, name, **flags):
    config = PretrainConfig.load(name) if name else PretrainConfig()
    return resolve_settings(run, config, flags, name, PretrainConfig.updated)


def test_omitted_settings_come_from_the_run_and_conflicting_ones_are_refused(tmp_path):
    own = PretrainConfig.load("tiny").updated({"learning_rate": 2e-4, "mask_rate": 0.4, "width": 32})
    run, file = started(tmp_path / "run", own), tmp_path / "mine.toml"
    file.write_text('extends = "tiny"\nmask_rate = 0.4\n')
    for name in ("tiny", None, file):
        assert resolve(run, name) == resolve(run, name, learning_rate=2e-4) == own
    assert resolve(run, "tiny", epochs=3, remat=True) == replace(own, steps=0, epochs=3, remat=True)

    with pytest.raises(ZspError, match="learning_rate was 0.0002 and is now 0.003"):
        resolve(run, "tiny", learning_rate=3e-3)
    with pytest.raises(ZspError, match="width was 32 and is now 192"):
        resolve(run, "small")
    file.write_text('extends = "tiny"\nmask_rate = 0.2\n')
    with pytest.raises(ZspError, match="mask_rate was 0.4 and is now 0.2"):
        resolve(run, file)


def test_paths_move_with_the_project_and_are_not_shared(tmp_path):
    model = tmp_path / "project" / "models" / "first"
    model.mkdir(parents=True)
    run = started(tmp_path / "project" / "run", PretrainConfig(start_from=str(model)))
    stored = json.loads((run / "run.json").read_text())["settings"]
    assert str(tmp_path) not in str(stored)
    assert shared_settings(stored, PretrainConfig)["start_from"] == "first"
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    assert resolve(moved / "run", None).start_from == str(moved / "models" / "first")


def test_a_finished_run_answers_only_for_its_own_settings(pretrained, corpus, tmp_path, capsys):
    run = shutil.copytree(pretrained[0], tmp_path / "run")
    command = ["pretrain", "--data", str(corpus), "-o", str(run)]
    assert main(command) == 0 and "resumed from step 20" in capsys.readouterr().err
    assert main([*command, "--learning-rate", "0.5"]) == 1
    assert "and is now 0.5" in capsys.readouterr().err


def test_another_run_or_a_strangers_folder_is_written_only_when_asked(pretrained, corpus, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ZspError, match="not empty"):
        pretrain(corpus, CONFIG, tmp_path)
    run, other = shutil.copytree(pretrained[0], tmp_path / "run"), replace(CONFIG, seed=1)
    with pytest.raises(ZeroDivisionError):
        pretrain(corpus, other, run, overwrite=True, on_record=lambda record: 1 / 0)
    assert (run / "metrics.jsonl").read_text() == (pretrained[0] / "metrics.jsonl").read_text()
    assert saved_settings(run, PretrainConfig)["seed"] == 0


def test_only_a_default_warm_up_shrinks_to_fit_the_run(corpus):
    short = replace(CONFIG, steps=50, warmup_steps=None)
    assert Pretraining(corpus, short).config.warmup_steps == 5
    assert Pretraining(corpus, replace(short, longest_warmup=3)).config.warmup_steps == 3
    assert Pretraining(corpus, replace(short, warmup_steps=40)).config.warmup_steps == 40


def test_a_changed_task_keeps_its_weights_and_claims_only_what_it_uses(corpus):
    tagbert = Pretraining(corpus, replace(CONFIG, tag_weight=0.25))
    task = replace(tagbert.task, weights={"position": 0.5}, optimizer=optax.lion(0.1))
    assert task.weight_of(["word", "tag", "position"]) == {"word": 1, "tag": 0.25, "position": 0.5}
    used = task.used_settings(replace(tagbert.schedule, steps=7))
    assert (used["steps"], used["position_weight"], used["custom_optimizer"]) == (7, 0.5, True)
    assert "learning_rate" not in used and "learning_rate" in tagbert.task.used_settings(tagbert.schedule)
