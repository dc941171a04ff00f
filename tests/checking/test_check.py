"""`zsp check`, on tiny shapes. Run as a script, this file is the command on a bare machine."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from zsp_jax.errors import ZspError

# The requirements that a stock CUDA image lacks, by the names under which they are imported.
ABSENT = [
    *("tensorflow_datasets", "array_record", "importlib_resources", "tensorboardX"),
    *("icu4py", "sentencex", "langcodes", "pycld2", "spellchecker", "pysubs2", "selectolax"),
    *("lark", "wcwidth"),
]
RELEASE = Path(__file__).parents[1] / "release" / "ba5feb3"


def tiny_workload(_=None):
    """The shape of the frozen release's model, which its presets read."""
    from zsp_jax.checking.workload import Workload

    presets = str(RELEASE / "fit.json"), str(RELEASE / "probe.json")
    sizes = {"compared_sentences": 4, "long_row_tokens": 300, "parsed_sentences": 4, "trained_sentences": 4}
    return Workload(width=8, layers=2, heads=2, vocab_size=600, presets=presets, seconds=0, **sizes)


def check_on_a_bare_machine():
    sys.modules.update(dict.fromkeys(ABSENT))
    from zsp_jax.checking import run, worker
    from zsp_jax.cli.main import main

    run.workload_for, run.DTYPES = tiny_workload, ("float32",)
    worker._answer_in_new_process = worker._answer  # one process, so that JAX is imported once
    return main(["check", "--json"])


@pytest.mark.slow
def test_every_part_runs_on_two_devices_without_the_packages_for_text_and_corpora():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["ok"] and report["machine"]["devices"] == 2

    trees = [(f"trees of {preset}", "float32") for preset in tiny_workload().presets]
    names = "attention weights", "blocked attention", "a training step"
    parts = [*trees, *((name, dtype) for name in names for dtype in ("float32", "bfloat16"))]
    compared = {(found["name"], found["dtype"], found["device"]): found for found in report["comparisons"]}
    assert compared.keys() == {(*part, device) for part in parts for device in (0, 1)}
    assert all(compared[name, "bfloat16", 1]["difference"] > 1e-4 for name in names)  # rounding is seen

    timed = [(speed["work"], speed["side"], speed["devices"]) for speed in report["speeds"]]
    sides = ("zsp", 2), ("PyTorch", 1)
    assert timed == [(work, *side) for work in ("parsing", "training") for side in sides]
    for speed in report["speeds"]:
        assert 18 < speed["tokens_per_second"] / speed["sentences_per_second"] < 50
        assert 0 < speed["mfu"] < 1 and speed["peak_bytes"] > 10**7


def test_a_kernel_that_mixes_documents_is_caught(monkeypatch):
    from zsp_jax.checking import agreement
    from zsp_jax.models import attention

    def faulty(query, key, value, segments, *others, sound=attention.blocked_attention):
        return sound(query, key, value, 0 * segments + 1, *others)

    monkeypatch.setattr(attention, "blocked_attention", faulty)
    monkeypatch.setattr(agreement, "DTYPES", ["float32"])
    (comparison,) = agreement._compare_long_row(tiny_workload())
    assert not comparison.agrees


@pytest.fixture
def check(monkeypatch, capsys):
    """Runs the command on a made-up machine with two GPUs, where some parts give other `findings`."""
    from zsp_jax.checking.results import Comparison, Machine, Timing
    from zsp_jax.cli.main import main

    usual = {
        "machine:describe_machine": Machine("gpu", "Card", 2, 8e10, "Chip", 16, True, 2e12, {"jax": "1"}, []),
        "agreement": [Comparison("sums", "float32", device, 1e-6, 1e-4) for device in (0, 1)],
        "speed": Timing(
            2, sentences=100, tokens=3000, flops=1e12, seconds=2, compile_seconds=7, peak_bytes=3e9
        ),
        "pytorch": Timing(
            1, sentences=50, tokens=1500, flops=5e11, seconds=4, compile_seconds=0, peak_bytes=1e9
        ),
    }

    def run(findings, *options):
        def find(function, *_, **__):
            function = function.removeprefix("zsp_jax.checking.")
            known = usual | findings
            found = known.get(function) or known[function.partition(":")[0]]
            if isinstance(found, ZspError):
                raise found
            return found

        monkeypatch.setattr("zsp_jax.checking.run.run_apart", find)
        status = main(["check", *options])
        return status, *(" ".join(text.split()) for text in capsys.readouterr())

    return run


def test_each_side_is_measured_against_its_own_devices(check):
    status, printed, _ = check({})
    assert status == 0 and printed.endswith("This machine works.")
    assert "parsing bfloat16 zsp 2 50.0 1,500 25% 7 s 3.0 GB" in printed
    assert "training float32 PyTorch 1 12.5 375 12% 0 s 1.0 GB" in printed


def test_a_device_that_gives_nan_fails_the_check_and_is_named(check):
    from zsp_jax.checking.results import Comparison

    wrong = [Comparison("trees", "float32", *found, 0.03) for found in enumerate([0.0, float("nan")])]
    status, printed, _ = check({"agreement:compare_trees": wrong})
    assert status == 1 and "WRONG on device 1 " in printed and printed.endswith("FAILS the check.")
    status, printed, _ = check({"agreement:compare_trees": wrong}, "--json")
    assert status == 1 and "NaN" not in printed and not json.loads(printed)["ok"]


def test_a_part_that_fails_leaves_the_others_and_only_ours_fails_the_check(check):
    status, printed, _ = check({"speed:time_parsing": ZspError("out of memory")})
    assert status == 1 and "FAILED timing parsing in float32: out of memory" in printed
    assert "training float32 zsp" in printed
    status, printed, _ = check({"pytorch": ZspError("no CUDA")})
    assert status == 0 and "timing parsing in float32 with PyTorch: no CUDA" in printed
    status, printed, error = check({"machine:describe_machine": ZspError("no driver")})
    assert status == 1 and not printed and error.endswith("JAX does not start on this machine: no driver")


def test_a_part_has_a_process_of_its_own_whose_end_is_explained():
    from zsp_jax.checking.worker import run_apart

    assert run_apart("os:getppid") == os.getpid()
    with pytest.raises(ZspError, match="^ValueError: invalid literal"):
        run_apart("builtins:int", "x")
    with pytest.raises(ZspError, match="ended by SIGKILL, probably for want of memory"):
        run_apart("signal:raise_signal", signal.SIGKILL)


if __name__ == "__main__":
    sys.exit(check_on_a_bare_machine())
