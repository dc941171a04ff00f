"""One device, eight devices and two processes give the same output. Processes meet on loopback only."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from parsing_samples import make_preset, random_sentences, write_gold

import zsp_jax
from zsp_jax import Parser
from zsp_jax.cli.main import main

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tiny_bert, tmp_path_factory):
    """More than two windows of sentences, and what one device makes of them."""
    folder = tmp_path_factory.mktemp("hosts")
    make_preset(tiny_bert, "vote").save(folder / "preset.json")
    write_gold(folder / "gold.trees", random_sentences(2200, 8))
    for command in (parse(folder, "one.jsonl"), evaluate(folder, "one.json")):
        assert main(command) == 0
    return folder


def parse(folder, output):
    return [
        "parse",
        str(folder / "gold.trees"),
        "--preset",
        str(folder / "preset.json"),
        "-o",
        str(folder / output),
    ]


def evaluate(folder, output):
    return ["evaluate", *parse(folder, output)[1:], "--json"]


def run(commands, devices=1):
    """Each command's status and standard error."""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    options = {
        "env": environment,
        "cwd": Path(zsp_jax.__file__).parents[1],
        "stderr": subprocess.PIPE,
        "text": True,
    }
    processes = [
        subprocess.Popen([sys.executable, "-m", "zsp_jax", *command], **options) for command in commands
    ]
    try:
        errors = [process.communicate(timeout=600)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [process.returncode for process in processes], errors


def on_two_hosts(command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        flags = ["--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--processes", "2"]
    return run([[*command, *flags, "--process-id", str(number)] for number in range(2)])


def test_eight_devices_give_one_devices_trees_and_scores(folder):
    statuses, errors = run([parse(folder, "eight.jsonl"), evaluate(folder, "eight.json")], devices=8)
    assert statuses == [0, 0], errors
    assert (folder / "eight.jsonl").read_text() == (folder / "one.jsonl").read_text()
    assert (folder / "eight.json").read_text() == (folder / "one.json").read_text()


def test_two_processes_finish_a_stopped_run_with_one_hosts_output(folder, monkeypatch):
    def interrupted(parser, sentences, parse_all=Parser.parse_all):
        yield next(parse_all(parser, sentences))
        raise KeyboardInterrupt

    monkeypatch.setattr(Parser, "parse_all", interrupted)
    assert main(parse(folder, "two.jsonl")) == 130
    statuses, errors = on_two_hosts(parse(folder, "two.jsonl"))
    assert statuses == [0, 0] and "resumed after 1 sentences" in errors[0], errors
    assert (folder / "two.jsonl").read_text() == (folder / "one.jsonl").read_text()


def test_two_processes_give_one_hosts_scores(folder):
    statuses, errors = on_two_hosts(evaluate(folder, "two.json"))
    assert statuses == [0, 0], errors
    assert json.loads((folder / "two.json").read_text()) == json.loads((folder / "one.json").read_text())


def test_an_error_on_process_0_ends_the_other(folder):
    statuses, errors = on_two_hosts(
        ["parse", str(folder / "absent.txt"), "--preset", str(folder / "preset.json")]
    )
    assert statuses == [1, 1] and "no such file" in errors[0] and "process 0 stopped" in errors[1]
    assert all(f"process 0, on the host {socket.gethostname()}," in error for error in errors)
