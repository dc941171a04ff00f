"""Process-wide settings. Commands make them; importing the library never does."""

import argparse
import ctypes
import os
import platform
from importlib.util import find_spec
from pathlib import Path

from zsp_jax.models.config import DTYPES


def add_dtype_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--dtype",
        choices=DTYPES,
        default="float32",
        help="of the model's weights and activations; bfloat16 is faster on accelerators (default: float32)",
    )


def use_compilation_cache() -> None:
    """Keep compiled programs between runs, unless JAX_COMPILATION_CACHE_DIR already names a place."""
    import jax

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "zsp-jax" / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def keep_freed_memory() -> None:
    """Have glibc reuse a step's scratch memory. Faulting it in anew costs a CPU a third of each step.

    It must be called before JAX starts its threads.
    """
    if platform.libc_ver()[0] != "glibc" or find_spec("libtpu") or find_spec("jax_plugins"):
        return
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for setting, value in ((trim_threshold, -1), (mmap_max, 0), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(setting, value)
