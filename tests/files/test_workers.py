import signal
import subprocess
import sys

import psutil
import pytest

from zsp_jax.errors import ZspError
from zsp_jax.files.workers import worker_pool

# A command that has a draft open and two workers busy for ten minutes.
BUSY_COMMAND = """
import sys, time
from zsp_jax.cli import main, samples
from zsp_jax.files.workers import worker_pool
from zsp_jax.files.writing import write_whole

def run(args):
    with write_whole(args.output), worker_pool(2) as run:
        results = run(time.sleep, [0, 600, 600])
        next(results)
        print("busy", flush=True)
        next(results)

samples.run = run
sys.exit(main.main(["samples", "-o", sys.argv[1]]))
"""


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status", "drafts"), [(signal.SIGTERM, 143, 0), (signal.SIGKILL, -9, 1)])
def test_workers_end_with_their_parent(tmp_path, number, status, drafts):
    command = [sys.executable, "-c", BUSY_COMMAND, tmp_path / "out"]
    parent = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert parent.stdout.readline() == "busy\n"
    children = psutil.Process(parent.pid).children()
    parent.send_signal(number)
    _, errors = parent.communicate(timeout=60)  # the pipes close when the last child has let go of them
    psutil.wait_procs(children, timeout=0.5)
    assert len(children) >= 2 and not any(map(is_alive, children))
    assert (parent.returncode, len(list(tmp_path.iterdir()))) == (status, drafts)
    assert "Traceback" not in errors


def test_the_number_of_workers_has_a_range():
    with pytest.raises(ZspError, match="from 1 to 1,024"), worker_pool(10**9):
        pass
