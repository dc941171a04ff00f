"""Real processes on this machine. They find each other on the loopback address, and nowhere else.

Stand-ins for `srun` and `gcloud` start some of them from the recipes in train/.
"""

import fcntl
import os
import shutil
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
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.training.storage.checkpoints import Checkpoints
from zsp_jax.training.storage.logs import read_metrics

pytestmark = pytest.mark.slow
PATIENCE = 600
STEPS = 200
ROOT = Path(zsp_jax.__file__).parents[1]
STAND_INS = Path(__file__).with_name("stand_ins")
PYTHONPATH = f"{ROOT}{os.pathsep}{STAND_INS}"


@pytest.fixture
def start():
    started = []

    def start(*arguments, devices=1):
        environment = os.environ | {
            "PYTHONPATH": PYTHONPATH,
            "JAX_PLATFORMS": "cpu",
            "JAX_NUM_CPU_DEVICES": str(devices),
        }
        command = [sys.executable, "-m", "zsp_jax", "pretrain", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, env=environment, cwd=ROOT, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def loopback_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def cluster(processes):
    """Each process's options. With a coordinator named, cluster detection is off."""
    address = loopback_address()
    shared = ["--coordinator", address, "--bind-address", address, "--processes", processes]
    return [[*shared, "--process-id", rank] for rank in range(processes)]


def recipe_environment(folder, hosts):
    """The stand-ins keep each host's files, process id and output in `folder`."""
    folder.mkdir(exist_ok=True)
    return os.environ | {
        "PATH": f"{STAND_INS}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": PYTHONPATH,
        "JAX_NUM_CPU_DEVICES": "1",
        "STAND_IN_PYTHON": sys.executable,
        "STAND_IN_FOLDER": str(folder),
        "STAND_IN_HOSTS": str(hosts),
        "STAND_IN_ADDRESS": loopback_address(),
    }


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
    changes["layers"] = 1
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
    assert main(["pretrain", *options, "--set", "sharding=none", "-o", str(run)]) == 0
    assert f"resumed from step {stopped}\n" in capsys.readouterr().err
    np.testing.assert_allclose(losses(run), expected, rtol=1e-4)


def test_four_devices_give_the_losses_of_one_and_one_resumes_them(steady, start, tmp_path, capsys):
    options, expected = steady
    process = start(*options, "--set", "sharding=optimizer", "-o", tmp_path, devices=4)
    wait_for(lambda: len(losses(tmp_path)) >= 5, process)
    process.send_signal(signal.SIGTERM)
    assert "stopped at step" in output(process, 1)
    finish_here(options, tmp_path, expected, capsys)


def test_a_run_survives_a_second_start_sigterm_and_kill_9_on_two_and_four_processes(
    corpus, steady, start, tmp_path
):
    options, expected = steady
    run, config = tmp_path / "run", tmp_path / "config.toml"
    config.write_text(Path(options[-1]).read_text() + "evaluate_every = 50\nsharding = 'full'\n")

    # On Slurm. Starting the same command again is refused, and SIGTERM to one process stops both.
    slurm = recipe_environment(tmp_path / "slurm", hosts=2)
    batch = ["bash", ROOT / "train" / "slurm_gpus.sbatch", corpus, run, config]
    job = subprocess.Popen(batch, env=slurm, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    try:
        wait_for(lambda: len(losses(run)) >= 5, job)
        tasks = [int((tmp_path / "slurm" / f"{rank}.pid").read_text()) for rank in range(2)]
        os.kill(tasks[0], signal.SIGSTOP)  # holds the run, so that it cannot end in the meantime
        again = subprocess.run(batch, env=slurm, capture_output=True, text=True, timeout=PATIENCE)
        os.kill(tasks[1], signal.SIGTERM)
        os.kill(tasks[0], signal.SIGCONT)
        printed = output(job, 1)
    finally:
        job.terminate()
    assert again.returncode == 1 and again.stderr.count("is already running on this machine") == 2
    stopped = last_checkpoint(run)[0]
    assert printed.count(f"stopped at step {stopped} ") == 2 and "training on 2 x cpu on 2 hosts" in printed

    # One of four is killed. The others say so and end, long before JAX's own time limits.
    processes = [start("--data", corpus, "--config", config, *own, "-o", run) for own in cluster(4)]
    wait_for(lambda: len(losses(run)) > stopped + 2, processes[0])
    processes[1].kill()
    killed_at = time.monotonic()
    for process in (processes[0], *processes[2:]):
        assert "lost contact with another process" in output(process, 1)
    assert time.monotonic() - killed_at < 60

    # A pod of two finishes. Equal losses at every step show that no sentence was repeated or skipped.
    started = start_pod(tmp_path / "pod", corpus, run, config, watch=PATIENCE)
    assert started.returncode == 0, started.stderr
    log = (tmp_path / "pod" / "0" / "zsp-pod" / "zsp.log").read_text()
    assert f"resumed from step {stopped}\n" in log and "on 2 hosts" in log
    np.testing.assert_allclose(losses(run), expected, rtol=1e-4)
    assert 0 < read_metrics(locate(run))[49]["dev_tag_accuracy"] < 100


def start_pod(folder, *arguments, watch):
    wheel = folder.with_name("zsp_jax-0-py3-none-any.whl")
    wheel.touch()
    environment = recipe_environment(folder, hosts=2) | {
        "ZSP_WHEEL": str(wheel),
        "ZSP_WATCH_SECONDS": str(watch),
    }
    command = [ROOT / "train" / "tpu_pod.sh", "my-tpu", "my-zone", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=2 * PATIENCE)


def test_the_pod_recipe_shows_the_log_of_a_run_that_fails_and_leaves_a_live_one_alone(tmp_path):
    (tmp_path / "bad.toml").write_text("layer = 3")
    arguments = (tmp_path / "pod", "a corpus", "a run", tmp_path / "bad.toml")
    failed = start_pod(*arguments, watch=PATIENCE)
    assert failed.returncode == 1 and failed.stderr.count("did you mean layers?") == 2

    with open(tmp_path / "pod" / "1" / "zsp-pod" / "running.lock") as live_run:
        fcntl.flock(live_run, fcntl.LOCK_EX)
        refused = start_pod(*arguments, watch=PATIENCE)
    assert refused.returncode == 1 and "is already training" in refused.stderr
    assert (tmp_path / "pod" / "0" / "zsp-pod" / "zsp.log").read_text().count("did you mean") == 1


def test_two_processes_without_a_shared_folder_fail_before_the_first_step(steady, start, tmp_path):
    processes = [start(*steady[0], *own, "-o", tmp_path / str(own[-1])) for own in cluster(2)]
    for process in processes:
        assert "all processes must share the run folder" in output(process, 1)
    assert not list(tmp_path.glob("*/metrics.jsonl"))


def test_two_processes_with_sharded_weights_resume_to_identical_ones_after_kill_9_and_export(
    corpus, start, tmp_path
):
    changes = {"architecture": "modernbert", "layers": 1, "sharding": "full", "clip_norm": 0.5}
    config = write_config(tmp_path / "config.toml", steps=60, keep_checkpoints=9, **changes)
    run, model = tmp_path / "run", tmp_path / "model"
    options = ["--data", corpus, "--config", config, "-o", run, "--set", "remat=true", "--export", model]
    processes = [start(*options, *own) for own in cluster(2)]
    wait_for((run / "checkpoints" / "20").exists, processes[0])
    for process in processes:
        process.kill()  # both at once, or the second would notice and end by itself
    for process in processes:
        output(process, -signal.SIGKILL)

    # The last checkpoint is taken away, so that the resumed run has to arrive at the same one.
    killed, expected = last_checkpoint(run)
    shutil.rmtree(run / "checkpoints" / str(killed))
    printed = [output(process, 0) for process in [start(*options, *own) for own in cluster(2)]]
    assert f"resumed from step {killed - 10}\n" in printed[0]
    with closing(Checkpoints(locate(run), read_only=True)) as checkpoints:
        jax.tree.map(np.testing.assert_array_equal, checkpoints.restore(killed, "params"), expected)
    jax.tree.map(np.testing.assert_array_equal, load_model(model).params, last_checkpoint(run)[1]["encoder"])
