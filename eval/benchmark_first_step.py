"""How the time to a run's first step, and its scratch space, grow with the corpus. It needs Linux.

    python eval/benchmark_first_step.py aethel/train.tsv.gz aethel/dev.tsv.gz --sentences 200000 2000000

The corpora are those of benchmark_prepare.py. Each is given to `zsp pretrain --config tiny`, planned for
eight epochs, in a new process that is stopped once it has logged a step. Each is started twice, the first
time to fill the compilation cache: compiling takes no longer for a large corpus, and would hide what does.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmark_prepare import children_seconds, write_corpus

ZSP = [sys.executable, "-m", "zsp_jax"]
POLL_SECONDS = 0.05


class Start(NamedTuple):
    seconds: float
    processor_seconds: float
    scratch_bytes: int  # at the most
    memory_bytes: int


def prepare(args: argparse.Namespace, sentences: int, folder: Path) -> Path:
    corpus = folder / f"corpus-{sentences}"
    if not (corpus / "corpus.json").exists():
        text = folder / "text.tsv"
        write_corpus(args.train, sentences, False, text)
        command = ["prepare", "--train", text, "--dev", args.dev, "--vocab-size", 8000, "-o", corpus]
        subprocess.run([*ZSP, *map(str, command)], stdout=subprocess.DEVNULL, check=True)
        text.unlink()
    return corpus


def scratch_bytes(process: int, scratch: Path) -> int:
    """Count the files in `scratch`, and the nameless ones there that the process holds open."""
    total = 0
    for file in [*scratch.rglob("*"), *Path(f"/proc/{process}/fd").iterdir()]:
        with suppress(OSError):  # it has gone meanwhile
            is_nameless = file.is_symlink() and os.readlink(file).startswith(str(scratch))
            if is_nameless or (file.is_file() and not file.is_symlink()):
                total += file.stat().st_size
    return total


def peak_memory_bytes(process: int) -> int:
    return 1024 * int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0])


def first_step(corpus: Path, compiled: Path) -> Start:
    with tempfile.TemporaryDirectory() as folder:
        run, scratch = Path(folder, "run"), Path(folder, "scratch")
        scratch.mkdir()
        places = {"TMPDIR": scratch, "XDG_CACHE_HOME": scratch, "JAX_COMPILATION_CACHE_DIR": compiled}
        environment = os.environ | {name: str(place) for name, place in places.items()}
        environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        options = ["--config", "tiny", "--epochs", "8", "--set", "log_every=1"]
        command = [*ZSP, "pretrain", "--data", str(corpus), *options, "-o", str(run)]

        began, used_before, most = time.perf_counter(), children_seconds(), 0
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
            metrics = run / "metrics.jsonl"
            while not (metrics.exists() and '"word_loss"' in metrics.read_text()):
                if process.poll() is not None:
                    sys.exit(f"this failed: {' '.join(command)}")
                most = max(most, scratch_bytes(process.pid, scratch))
                time.sleep(POLL_SECONDS)
            seconds, memory = time.perf_counter() - began, peak_memory_bytes(process.pid)
            process.kill()
    return Start(seconds, children_seconds() - used_before, most, memory)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", type=Path)
    parser.add_argument("dev", type=Path)
    parser.add_argument("--sentences", type=int, nargs="+", default=[200_000, 2_000_000], metavar="N")
    parser.add_argument("--corpora", type=Path, metavar="DIR", help="keep the prepared corpora here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.corpora or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for sentences in args.sentences:
            corpus = prepare(args, sentences, folder)
            first_step(corpus, folder / "compiled")
            start = first_step(corpus, folder / "compiled")
            print(
                f"{sentences:,} sentences: first step after {start.seconds:.1f} s "
                f"({start.processor_seconds:.1f} processor seconds), "
                f"{start.scratch_bytes / 1e6:.1f} MB of scratch space, "
                f"{start.memory_bytes / 1e6:.0f} MB of memory"
            )


if __name__ == "__main__":
    main()
