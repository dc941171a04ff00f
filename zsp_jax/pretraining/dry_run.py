"""What a pretraining run would cost, from compiling its real step and timing a few."""

import time

import jax
import numpy as np

from zsp_jax.files.buckets import bucket_errors
from zsp_jax.files.reading import StrPath
from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.pretraining.corpus.storage import PreparedCorpus
from zsp_jax.pretraining.run import pretraining_task
from zsp_jax.training import devices
from zsp_jax.training.logs import duration
from zsp_jax.training.loop import initial_state, step_function

_TIMED_STEPS = 2


@bucket_errors()
def dry_run(data: StrPath, config: PretrainConfig) -> str:
    """A report to print. Nothing is written."""
    corpus = PreparedCorpus(data)
    task, schedule = pretraining_task(corpus, config, output="")
    state, frozen = initial_state(task, config.seed)
    stored = sum(leaf.nbytes for leaf in jax.tree.leaves(state))
    state, batch, zero = devices.replicate(state), task.batch_at(0), devices.per_device(0)
    take_step = step_function(task)
    memory = take_step.lower(state, frozen, batch, zero, zero).compile().memory_analysis()
    seconds, losses = [], []
    for step in range(1 + _TIMED_STEPS):
        batch, start = task.batch_at(step), time.perf_counter()
        state, outcome = jax.block_until_ready(take_step(state, frozen, batch, zero + step + 1, zero))
        seconds.append(time.perf_counter() - start)
        losses.append({name: t.loss / max(t.count, 1) for name, t in devices.to_host(outcome.sums).items()})

    sizes = {name: sum(leaf.size for leaf in jax.tree.leaves(part)) for name, part in task.params.items()}
    *_, microbatches, rows, tokens = batch.rows.ids.shape
    epochs = schedule.steps * config.batch_size / corpus.info.sentences["train"]
    pace = min(seconds[1:])
    lines = {
        "parameters": f"{sum(sizes.values()):,} ("
        + ", ".join(f"{name.replace('_', ' ')} {size:,}" for name, size in sizes.items())
        + ")",
        "devices": f"{jax.device_count()} x {jax.devices()[0].device_kind} on {jax.process_count()} host(s)",
        "on each": f"{microbatches} microbatch(es) of {rows} rows of {tokens} tokens, "
        f"{np.mean(batch.rows.segments == 0):.0%} padding",
        "memory on each": f"{(stored + memory.temp_size_in_bytes) / 1e9:.2f} GB, "
        f"of which {stored / 1e9:.2f} GB is weights and optimiser (the size of a checkpoint)",
        "steps": f"{schedule.steps:,} of {config.batch_size} sentences ({epochs:.1f} epochs)",
        "first losses": "; ".join(
            ", ".join(f"{name} {x:.2f}" for name, x in step.items()) for step in losses
        ),
        "expected duration": f"{duration(schedule.steps * pace)}, at {pace:.3g} s a step",
    }
    return "\n".join(f"{name:<18} {value}" for name, value in lines.items())
