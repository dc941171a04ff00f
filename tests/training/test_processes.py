"""Real processes on this machine. They find each other on the loopback address, and nowhere else."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import jax
import numpy as np
import pytest
from training_samples import write_config

import zsp_jax
from zsp_jax.cli.main import main
from zsp_jax.files.buckets import locate
from zsp_jax.training.checkpoints import Checkpoints
from zsp_jax.training.logs import read_metrics

pytestmark = pytest.mark.slow
PATIENCE = 600
STEPS = 300


@pytest.fixture
def start():
    started = []

    def start(*arguments, devices=1):
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        command = [sys.executable, "-m", "zsp_jax", "pretrain", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(
            subprocess.Popen(command, env=environment, cwd=Path(zsp_jax.__file__).parents[1], **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def cluster():
    """Each of two processes' options. With a coordinator named, cluster detection is off."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    return [["--coordinator", address, "--processes", 2, "--process-id", rank] for rank in range(2)]


def wait_for(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.01)


def output(process, status):
    printed = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == status and "Traceback" not in printed, printed
    return printed


def last_checkpoint(run):
    with closing(Checkpoints(locate(run), read_only=True)) as checkpoints:
        step = checkpoints.steps()[-1]
        return step, checkpoints.restore(step, "params")


def losses(run):
    return [(record["step"], record["word_loss"], record["tag_loss"]) for record in read_metrics(locate(run))]


@pytest.fixture(scope="module")
def steady(corpus, tmp_path_factory):
    """The options of a run without dropout, and its losses on one device.

    The rate is low, so that rounding differences do not grow.
    """
    folder = tmp_path_factory.mktemp("steady")
    changes = {"dropout": 0, "attention_dropout": 0, "learning_rate": 3e-4, "checkpoint_every": 1000}
    options = [
        "--data",
        str(corpus),
        "--config",
        str(write_config(folder / "c.toml", steps=STEPS, **changes)),
    ]
    assert main(["pretrain", *options, "-o", str(folder / "run")]) == 0
    return options, losses(folder / "run")


def finish_here(options, run, expected, capsys):
    """Equal losses at every step also show that no sentence was repeated or skipped."""
    stopped, _ = last_checkpoint(run)
    assert 5 <= stopped < STEPS
    assert main(["pretrain", *options, "-o", str(run)]) == 0
    assert f"resumed from step {stopped}\n" in capsys.readouterr().err
    np.testing.assert_allclose(losses(run), expected, rtol=1e-4)


def test_four_devices_give_the_losses_of_one_and_one_resumes_them(steady, start, tmp_path, capsys):
    options, expected = steady
    process = start(*options, "-o", tmp_path, devices=4)
    wait_for(lambda: len(losses(tmp_path)) >= 5, process)
    process.send_signal(signal.SIGTERM)
    assert "stopped at step" in output(process, 1)
    finish_here(options, tmp_path, expected, capsys)


def test_two_processes_give_the_losses_of_one_and_stop_together(steady, start, tmp_path, capsys):
    options, expected = steady
    processes = [
        start(*options, *own, "--set", "evaluate_every=3", "-o", tmp_path, devices=2) for own in cluster()
    ]
    wait_for(lambda: len(losses(tmp_path)) >= 5, processes[0])
    processes[1].send_signal(signal.SIGTERM)
    printed = [output(process, 1) for process in processes]
    assert all(f"stopped at step {last_checkpoint(tmp_path)[0]} " in text for text in printed)
    assert 0 < read_metrics(locate(tmp_path))[2]["dev_tag_accuracy"] < 100
    finish_here(options, tmp_path, expected, capsys)


def test_two_processes_without_a_shared_folder_fail_before_the_first_step(steady, start, tmp_path):
    processes = [start(*steady[0], *own, "-o", tmp_path / str(own[-1])) for own in cluster()]
    for process in processes:
        assert "all processes must share the run folder" in output(process, 1)
    assert not list(tmp_path.glob("*/metrics.jsonl"))


def test_weights_are_bit_identical_after_kill_9_and_resume(corpus, start, tmp_path, capsys):
    config = write_config(tmp_path / "config.toml", steps=60)
    options = ["--data", str(corpus), "--config", str(config)]
    assert main(["pretrain", *options, "-o", str(tmp_path / "whole")]) == 0
    process = start(*options, "-o", tmp_path / "killed")
    wait_for((tmp_path / "killed" / "checkpoints" / "10").exists, process)
    process.kill()
    output(process, -signal.SIGKILL)
    killed, _ = last_checkpoint(tmp_path / "killed")
    assert main(["pretrain", *options, "-o", str(tmp_path / "killed")]) == 0
    assert killed < 60 and f"resumed from step {killed}\n" in capsys.readouterr().err
    jax.tree.map(
        np.testing.assert_array_equal, *(last_checkpoint(tmp_path / run) for run in ("whole", "killed"))
    )
