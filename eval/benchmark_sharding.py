"""What each way of sharding leaves on a device, and whether all take the same steps.

    python eval/benchmark_sharding.py

Eight CPU devices stand in for the chips, and the corpus is that of `zsp samples`. Nothing is timed.
"""

import argparse
import io
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import jax
import numpy as np

from zsp_jax import PrepareOptions, PretrainConfig, Pretraining, prepare
from zsp_jax.cli.main import main as zsp
from zsp_jax.cli.options.runtime import use_compilation_cache
from zsp_jax.pretraining.tagbert import parameter_shapes
from zsp_jax.training import Schedule, Task, devices
from zsp_jax.training.choices import StateSharding
from zsp_jax.training.stepping import Stepper, device_shapes, initial_state, to_devices
from zsp_jax.training.storage.logs import averages

MODES = get_args(StateSharding)
MODERNBERT_VOCABULARY = 50_368


def size_in_bytes(tree: Any) -> int:
    """Add up arrays, or their shapes."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def train_briefly(task: Task, steps: int) -> tuple[np.ndarray, int]:
    """Return each step's losses, and the bytes of state that the first device holds after the last."""
    state, frozen = initial_state(task, seed=0)
    state, stepper, losses = to_devices(task, state), Stepper(task), []
    for call in stepper.calls(Schedule(steps), start=0):
        state, outcome = stepper.program(state, frozen, *stepper.arguments(call))
        metrics = averages(devices.to_host(outcome.sums))
        losses.append([metrics["word_loss"], metrics["tag_loss"]])
    return np.array(losses), size_in_bytes(jax.tree.map(lambda array: array.addressable_data(0), state))


def compare_modes(corpus: Path, steps: int) -> None:
    """Train modern-tiny in each mode, without dropout."""
    config = PretrainConfig.load("modern-tiny").updated({"dropout": 0, "steps": steps})
    task = Pretraining(corpus, config).task
    results = {mode: train_briefly(replace(task, sharding=mode), steps) for mode in MODES}
    expected, whole = results["none"]
    print(
        f"modern-tiny, {steps} steps; the loss falls from {expected[0].sum():.2f} to {expected[-1].sum():.2f}"
    )
    for mode, (losses, held) in results.items():
        difference = np.abs(losses - expected).max()
        print(
            f"  {mode:<10} holds {held / whole:.3f} of the state; losses differ by at most {difference:.1e}"
        )


def count_base_state(corpus: Path) -> None:
    """Count the state of modern-base from its shapes, with ModernBERT's vocabulary."""
    task = Pretraining(corpus, PretrainConfig.load("modern-tiny")).task
    model = Pretraining(corpus, PretrainConfig.load("modern-base")).model
    model = model.clone(config=replace(model.config, vocab_size=MODERNBERT_VOCABULARY))
    task = replace(task, params=parameter_shapes(model))
    held = {
        mode: size_in_bytes(device_shapes(replace(task, sharding=mode), jax.device_count())) for mode in MODES
    }
    print("modern-base, from its shapes")
    for mode, size in held.items():
        print(f"  {mode:<10} holds {size / held['none']:.3f} of the state, {size / 1e9:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--devices", type=int, default=8)
    parser.add_argument("--steps", type=int, default=50)
    args = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", args.devices)
    use_compilation_cache()
    with tempfile.TemporaryDirectory() as scratch:
        samples, corpus = Path(scratch, "samples"), Path(scratch, "corpus")
        with redirect_stdout(io.StringIO()):
            zsp(["samples", "-o", str(samples)])
        prepare([samples / "train.tsv"], [samples / "dev.tsv"], corpus, PrepareOptions(vocab_size=300))
        print(f"On each of {jax.device_count()} devices")
        compare_modes(corpus, args.steps)
        count_base_state(corpus)


if __name__ == "__main__":
    main()
