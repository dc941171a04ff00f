"""What a step costs the host when two processes train together on this machine.

    python eval/benchmark_pmap.py

The state has as many arrays as that of `base`, but they are tiny, and so is the loss. The time is that of
the thread that calls pmap, so neither the devices' work nor waiting for the other process counts.
"""

import argparse
import os
import socket
import subprocess
import sys
import time

STEPS = 320


def measure(address: str, process_id: int) -> None:
    import jax
    import numpy as np

    from zsp_jax.models.config import EncoderConfig
    from zsp_jax.pretraining.tagbert import TagBert, initial_params
    from zsp_jax.training import LossSums, Schedule, Task, adamw, devices
    from zsp_jax.training.stepping import STEPS_PER_CALL_ON_SEVERAL_HOSTS, Stepper, initial_state

    devices.join_cluster(address, 2, process_id)
    params = initial_params(TagBert(EncoderConfig(8, 4, 12, 1, 4, 4), tags=4, tag_blocks=(4,)), seed=0)
    batch = [np.ones((1, 1, 1), np.float32)] * 7  # as many arrays as tagBERT's

    def objective(params: dict, batch: list, key: jax.Array) -> dict[str, LossSums]:
        sums = LossSums((params["word_classifier"]["bias"] * batch[0]).sum(), 0, 1)
        return {"word": sums, "tag": sums}

    task = Task(objective, params, adamw(1e-3), lambda step: batch, identity={})
    for steps_per_call in (1, STEPS_PER_CALL_ON_SEVERAL_HOSTS):
        stepper = Stepper(task, steps_per_call)
        state, frozen = devices.replicate(initial_state(task, seed=0))
        seconds = []
        for call in stepper.calls(Schedule(STEPS, log_every=STEPS), start=0):
            start = time.thread_time()
            state, outcome = stepper.program(state, frozen, *stepper.arguments(call))
            devices.to_host(outcome)
            seconds.append((time.thread_time() - start) / steps_per_call)
        if process_id == 0:
            arrays = len(jax.tree.leaves(state))
            print(
                f"{arrays} arrays, {steps_per_call} step(s) a call: {1e3 * np.median(seconds):.2f} ms a step"
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    if worker := parser.parse_args().worker:
        measure(worker[0], int(worker[1]))
        return
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}
    command = [sys.executable, __file__, "--worker", address]
    workers = [subprocess.Popen([*command, str(number)], env=environment) for number in range(2)]
    sys.exit(max(abs(worker.wait()) for worker in workers))


if __name__ == "__main__":
    main()
