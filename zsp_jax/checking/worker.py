"""Run one part of the check in a process of its own.

Each part then has its own peak memory and its own compilation, JAX and PyTorch never share a GPU, and a
driver that crashes or hangs is a finding like any other.
"""

import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from zsp_jax.checking.workload import Workload
from zsp_jax.errors import ZspError

_PART_SECONDS = 600
_SHOWN_CHARACTERS = 400


def run_apart(function: str, *arguments: Any, workload: Workload | None = None) -> Any:
    """Call a function, named as "module:name", in a new process. Any failure is raised as `ZspError`.

    A `workload` is its first argument. Arguments and result travel as JSON, so a tuple comes back as a list.
    """
    call = {"function": function, "arguments": arguments, "workload": workload and asdict(workload)}
    answer = json.loads(_answer_in_new_process(json.dumps(call)))
    if "error" in answer:
        raise ZspError(answer["error"])
    return answer["result"]


def _answer_in_new_process(call: str) -> str:
    environment = {
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1",
        **os.environ,
    }
    # The child must find this copy of the package, and no module that happens to lie in the working folder.
    environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")  # since drivers write to standard output
        command = [sys.executable, "-P", "-m", __name__, call, str(answer)]
        try:
            done = subprocess.run(command, env=environment, capture_output=True, timeout=_PART_SECONDS)
        except subprocess.TimeoutExpired:
            raise ZspError(f"it had not finished after {_PART_SECONDS} seconds") from None
        if not answer.exists():
            raise ZspError(_cause_of_death(done))
        return answer.read_text()


def _cause_of_death(done: subprocess.CompletedProcess[bytes]) -> str:
    last_words = done.stderr.decode(errors="replace").strip()[-_SHOWN_CHARACTERS:]
    if done.returncode >= 0:
        return f"its process ended with status {done.returncode}. {last_words}".strip()
    advice = ", probably for want of memory" if -done.returncode == signal.SIGKILL else ""
    return f"its process was ended by {signal.Signals(-done.returncode).name}{advice}. {last_words}".strip()


def _answer(request: str) -> str:
    call = json.loads(request)
    module, _, name = call["function"].partition(":")
    first = [Workload(**call["workload"])] if call["workload"] else []
    try:
        function = getattr(importlib.import_module(module), name)
        return json.dumps({"result": function(*first, *call["arguments"])})
    except Exception as error:  # whatever goes wrong on a new machine is what the user wants to hear of
        kind = "" if isinstance(error, ZspError) else f"{type(error).__name__}: "
        return json.dumps({"error": f"{kind}{str(error).strip()[:_SHOWN_CHARACTERS]}"})


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(_answer(sys.argv[1]))
