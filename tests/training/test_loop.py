import json
import os
import resource
import signal
import time
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.files.buckets import locate
from zsp_jax.training import (
    LossSums,
    Schedule,
    Stopped,
    Task,
    Work,
    adamw,
    cross_entropy,
    hardware,
    linear_schedule,
    train,
)
from zsp_jax.training.storage.checkpoints import Checkpoints


def squared_error(params, batch, key):
    noise = 0.01 * jax.random.normal(key, batch["y"].shape)
    error = batch["x"] @ params["layer"]["kernel"] + params["offset"]["bias"] + noise - batch["y"]
    return {"fit": LossSums((error**2).sum(), (abs(error) < 0.5).sum(), jnp.asarray(error.size))}


def batch_at(step):
    x = np.random.default_rng(step).normal(size=(1, 2, 8, 3)).astype(np.float32)
    return {"x": x, "y": x @ np.array([[1], [-2], [3]], np.float32)}


def regression(**changes):
    params = {"layer": {"kernel": np.zeros((3, 1), np.float32)}, "offset": {"bias": np.ones(1, np.float32)}}
    return replace(Task(squared_error, params, adamw(0.2), batch_at, {"data": "lines"}), **changes)


def records(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def steps_saved(run):
    return sorted(int(path.name) for path in (run / "checkpoints").iterdir() if path.name.isdigit())


def test_it_learns_logs_and_prunes(tmp_path):
    trained = train(regression(), Schedule(90, log_every=40, checkpoint_every=30), tmp_path)
    np.testing.assert_allclose(trained.params["layer"]["kernel"][:, 0], [1, -2, 3], atol=0.1)
    assert [record["step"] for record in records(tmp_path)] == [30, 40, 60, 80, 90]
    assert steps_saved(tmp_path) == [60, 90]
    (events,) = (tmp_path / "tensorboard").iterdir()
    assert b"fit_accuracy" in events.read_bytes()


def test_the_step_is_compiled_once(tmp_path, caplog):
    """If the state were placed otherwise than `pmap` returns it, the second step would compile again."""
    with jax.log_compiles():
        train(regression(), Schedule(3), tmp_path)
    compiled = [message for message in caplog.messages if message.startswith("Compiling")]
    assert sum("float32[1,2,8,3]" in message for message in compiled) == 1  # the batch's shape


def test_a_run_can_be_watched(tmp_path, capsys):
    def slow_batch_at(step):
        time.sleep(0.05)
        return batch_at(step)

    rate, seen = linear_schedule(0.2, 4, 12), []
    task = regression(batch_at=slow_batch_at, learning_rate=rate, work_at=lambda step: Work(16, 1e6))
    train(task, Schedule(24, log_every=4), tmp_path, on_record=seen.append, profile_steps=2)
    assert seen == records(tmp_path) and [record["learning_rate"] for record in seen[:2]] == [0.2, 0.125]
    last = seen[-1]
    assert last["tokens_per_second"] == pytest.approx(16 / last["seconds_per_step"], rel=1e-5)
    assert last["mfu"] == pytest.approx(1e6 / last["seconds_per_step"] / hardware.peak_flops(), rel=1e-5)
    assert 0 < last["input_wait_per_step"] < last["seconds_per_step"]
    assert list(tmp_path.glob("profile/**/*.xplane.pb")) and "training on 1 x cpu" in capsys.readouterr().err


def test_several_steps_a_call_are_the_same_steps(tmp_path):
    """Calls end at the logs, and where the batches change their shape."""

    def growing(step):
        return jax.tree.map(lambda x: x[:, :, : 4 if step < 9 else 8], batch_at(step))

    for size in (1, 4):
        train(regression(batch_at=growing), Schedule(15, 7, steps_per_call=size), tmp_path / str(size))
    for single, several in zip(records(tmp_path / "1"), records(tmp_path / "4"), strict=True):
        for name in ("step", "fit_loss", "fit_accuracy", "gradient_norm"):
            assert several[name] == pytest.approx(single[name], rel=1e-5)


def test_permanent_checkpoints_outlive_the_setting_that_made_them(tmp_path):
    train(regression(), Schedule(12, checkpoint_every=4, keep_checkpoints=1, keep_every=5), tmp_path)
    train(regression(), Schedule(20, checkpoint_every=4, keep_checkpoints=1), tmp_path)
    assert steps_saved(tmp_path) == [5, 10, 20]


@pytest.mark.parametrize("files", ["params/**/d/*", "optimizer/**/d/*", "meta/metadata", "**/*"])
def test_a_damaged_checkpoint_is_set_aside_for_the_one_before(files, tmp_path):
    schedule = Schedule(8, checkpoint_every=4)
    whole = train(regression(), schedule, tmp_path)
    for path in filter(Path.is_file, (tmp_path / "checkpoints" / "8").glob(files)):
        path.write_bytes(path.read_bytes().replace(b"lines", b"vines") if "meta" in files else b"torn")
    with pytest.warns(ZspWarning, match="set aside .* goes on from step 4"):
        resumed = train(regression(), schedule, tmp_path)
    jax.tree.map(np.testing.assert_array_equal, resumed.params, whole.params)
    assert steps_saved(tmp_path) == [4, 8] and len(list(tmp_path.glob("damaged-checkpoints/8-*"))) == 1


def test_a_run_whose_only_checkpoint_is_damaged_is_left_as_it_is(tmp_path):
    train(regression(), Schedule(2), tmp_path)
    (tmp_path / "checkpoints" / "2" / "meta" / "metadata").write_text("{")
    with pytest.raises(ZspError, match="No earlier checkpoint"):
        train(regression(), Schedule(4), tmp_path)
    assert steps_saved(tmp_path) == [2]


def test_sigterm_saves_and_the_resumed_run_is_the_same(tmp_path, capsys):
    def terminate_at_ten(step):
        if step == 10:
            os.kill(os.getpid(), signal.SIGTERM)
        return batch_at(step)

    whole = train(regression(), Schedule(30), tmp_path / "whole")
    with pytest.raises(Stopped, match="same command resumes"):
        train(regression(batch_at=terminate_at_ten), Schedule(30), tmp_path / "cut")
    (stopped,) = steps_saved(tmp_path / "cut")
    assert stopped < 30
    half_written = tmp_path / "cut" / "checkpoints" / "29.orbax-checkpoint-tmp"
    (half_written / "params").mkdir(parents=True)
    with open(tmp_path / "cut" / "metrics.jsonl", "a") as stream:
        stream.write('{"step": 29}\n{"ste')

    resumed = train(regression(), Schedule(30), tmp_path / "cut")
    assert f"resumed from step {stopped}\n" in capsys.readouterr().err
    jax.tree.map(np.testing.assert_array_equal, resumed.params, whole.params)
    assert [record["step"] for record in records(tmp_path / "cut")] == [stopped, 30]


def test_frozen_parameters_stay_and_the_best_on_dev_is_kept_across_a_resume(tmp_path):
    scores, seen = iter([1, 5, 2, 3]), []

    def evaluate(params):
        seen.append(params)
        return {"score": next(scores)}

    task = regression(is_frozen=lambda path: path == "offset/bias", evaluate=evaluate, select="score")
    train(task, Schedule(6, evaluate_every=2), tmp_path)
    trained = train(task, Schedule(8, evaluate_every=2), tmp_path)
    assert (trained.step, trained.dev) == (4, {"score": 5})
    jax.tree.map(np.testing.assert_array_equal, trained.params, seen[1])
    assert seen[-1]["offset"]["bias"] == 1


def test_another_identity_setting_or_optimiser_is_refused(tmp_path):
    train(regression(settings={"rate": 1}), Schedule(2), tmp_path)
    with pytest.raises(ZspError, match="data was lines and is now curves"):
        train(regression(identity={"data": "curves"}), Schedule(4), tmp_path)
    for steps in (2, 4):  # finished or not
        with pytest.raises(ZspError, match="rate was 1 and is now 2"):
            train(regression(settings={"rate": 2}), Schedule(steps), tmp_path)
    with pytest.raises(ZspError, match="the optimiser differs"):
        train(regression(optimizer=optax.lion(0.1)), Schedule(4), tmp_path)


def test_a_run_that_is_older_than_a_field_has_its_default(tmp_path):
    train(regression(identity={"model": {"width": 3}}), Schedule(2), tmp_path)
    newer = regression(defaults={"model": {"gated": False}, "noise": 0})
    with pytest.raises(ZspError, match="model.gated was False and is now True"):
        train(replace(newer, identity={"model": {"width": 3, "gated": True}}), Schedule(2), tmp_path)
    newer = replace(newer, identity={"model": {"width": 3, "gated": False}})
    with pytest.raises(ZspError, match="noise was 0 and is now 1"):
        train(replace(newer, settings={"noise": 1}), Schedule(2), tmp_path)
    assert train(replace(newer, settings={"noise": 0}), Schedule(2), tmp_path).step == 2


def test_a_weight_for_no_term_is_refused(tmp_path):
    with pytest.raises(ZspError, match="weights names 'fitt', but the loss's terms are fit"):
        train(regression(weights={"fitt": 2}), Schedule(2), tmp_path)


def test_a_folder_in_use_is_refused(tmp_path):
    second = regression(on_start=lambda: train(regression(), Schedule(2), tmp_path))
    with pytest.raises(ZspError, match="another run is writing"):
        train(second, Schedule(2), tmp_path)


def test_other_peoples_files_are_not_overwritten(tmp_path):
    (tmp_path / "metrics.jsonl").write_text("mine")
    with pytest.raises(ZspError, match="would overwrite its metrics.jsonl"):
        train(regression(), Schedule(2), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("steps_per_call", [1, 4])
def test_a_non_finite_loss_stops_the_run_and_spares_the_checkpoint(steps_per_call, tmp_path):
    def poisoned(step):
        return jax.tree.map(lambda x: x * (np.nan if step == 6 else 1), batch_at(step))

    schedule = Schedule(12, checkpoint_every=4, keep_checkpoints=1, steps_per_call=steps_per_call)
    with pytest.raises(ZspError, match="not finite at step 7"):
        train(regression(batch_at=poisoned), schedule, tmp_path)
    assert steps_saved(tmp_path) == [4]
    assert np.isfinite(train(regression(), Schedule(12), tmp_path).params["layer"]["kernel"]).all()


def test_a_full_disk_stops_the_run_and_spares_the_checkpoint(tmp_path, capsys):
    ballast = np.random.default_rng(0).normal(size=2_000_000).astype(np.float32)
    task = regression()
    task = replace(task, params={**task.params, "ballast": {"bias": ballast}})
    schedule = Schedule(12, checkpoint_every=4, keep_checkpoints=1)
    train(task, replace(schedule, steps=4), tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000, limits[1]))
    try:
        with pytest.raises(ZspError, match="could not write a checkpoint"):
            train(task, schedule, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert steps_saved(tmp_path) == [4]
    assert train(task, schedule, tmp_path).step == 12
    assert "resumed from step 4" in capsys.readouterr().err


def test_a_failed_save_is_reported_by_the_next_check_not_the_next_save(tmp_path):
    ballast = {"bias": np.random.default_rng(0).normal(size=2_000_000).astype(np.float32)}
    checkpoints, deadline = Checkpoints(locate(tmp_path)), time.monotonic() + 60
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000, limits[1]))
    try:
        checkpoints.save(1, {"params": ballast}, {})
        with pytest.raises(ZspError, match="could not write a checkpoint"):
            while time.monotonic() < deadline:
                time.sleep(0.2)
                checkpoints.check()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_cross_entropy_equals_optax_and_skips_padding():
    logits = jax.random.normal(jax.random.key(0), (6, 5)) * 30
    labels = jnp.array([1, -1, 4, 0, -1, int(logits[5].argmax())])
    real = np.asarray(labels) >= 0

    def reference(logits):
        return optax.softmax_cross_entropy_with_integer_labels(logits[real], labels[real]).sum()

    sums = cross_entropy(logits, labels)
    assert sums.loss == pytest.approx(float(reference(logits)), rel=1e-6)
    assert (sums.correct, sums.count) == ((logits.argmax(-1) == labels).sum(), 4)
    gradient = jax.grad(lambda logits: cross_entropy(logits, labels).loss)(logits)
    np.testing.assert_allclose(gradient, jax.grad(reference)(logits), atol=1e-6)


def test_the_schedule_rises_then_falls_to_zero():
    rates = [float(linear_schedule(1.0, 4, 8)(step)) for step in range(9)]
    assert rates == pytest.approx([0.25, 0.5, 0.75, 1, 1, 0.75, 0.5, 0.25, 0])
