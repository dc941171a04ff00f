"""Time our own parsing and pretraining on all of this host's devices."""

from collections import deque

import jax

from zsp_jax.checking.random_models import random_parser, tagbert, training_batch, training_task
from zsp_jax.checking.results import Timing, process_peak_bytes, time_runs
from zsp_jax.checking.workload import (
    Workload,
    made_up_sentences,
    made_up_tokens,
    parsing_flops,
    training_flops,
)
from zsp_jax.models.config import DType
from zsp_jax.training.optimizer import adamw
from zsp_jax.training.stepping import Stepper, initial_state, to_devices
from zsp_jax.training.task import Schedule


def time_parsing(workload: Workload, dtype: DType) -> Timing:
    """Time `Parser.parse_all` from words to trees, the host's work included."""
    devices = jax.local_device_count()
    count = workload.parsed_sentences * devices
    parser, sentences = random_parser(workload, workload.presets[0], dtype), made_up_sentences(count)
    seconds = time_runs(lambda: deque(parser.parse_all(sentences), maxlen=0), workload.seconds)
    tokens = made_up_tokens(count)
    return Timing(devices, count, len(tokens.ids), parsing_flops(workload, tokens), *seconds, _peak_bytes())


def time_training(workload: Workload, dtype: DType) -> Timing:
    """Time the steps of tagBERT's `pmap`, with dropout and AdamW, on a batch that is made beforehand."""
    sentences = made_up_tokens(workload.trained_sentences)
    model = tagbert(workload.training_config, workload.tag_block, dtype)
    task = training_task(model, training_batch(sentences), adamw(1e-5, weight_decay=0.01))
    stepper, (state, frozen) = Stepper(task), initial_state(task, seed=0)
    state = to_devices(task, state)
    calls = list(stepper.calls(Schedule(workload.steps_at_once), start=0))

    def run() -> None:
        nonlocal state
        for call in calls:
            state, outcome = stepper.program(state, frozen, *stepper.arguments(call))
        jax.block_until_ready((state, outcome))

    seconds = time_runs(run, workload.seconds)
    devices = jax.local_device_count()
    batches = devices * len(calls)
    work = (
        batches * len(sentences),
        batches * len(sentences.ids),
        batches * training_flops(workload, sentences),
    )
    return Timing(devices, *work, *seconds, _peak_bytes())


def _peak_bytes() -> int:
    peaks = [(device.memory_stats() or {}).get("peak_bytes_in_use", 0) for device in jax.local_devices()]
    return max(peaks) or process_peak_bytes()
