"""Process-wide settings. Commands make them; importing the library never does."""

import argparse
import ctypes
import glob
import os
import platform
import re
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from zsp_jax.files.cache import cache_folder
from zsp_jax.models.config import DTYPES

_DAMAGED_ENTRY = re.compile(r"Error reading persistent compilation cache entry for '([^']+)'")


def add_dtype_option(parser: argparse._ActionsContainer) -> None:
    """Add `--dtype`, the model's precision."""
    parser.add_argument(
        "--dtype",
        choices=DTYPES,
        default="float32",
        help="the precision of the model; bfloat16 is faster on accelerators (default: float32)",
    )


def use_compilation_cache() -> None:
    """Keep compiled programs between runs, unless JAX_COMPILATION_CACHE_DIR already names a place."""
    import jax

    cache = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if cache is None:
        cache = str(cache_folder() / "compiled")
        jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if cache:
        _discard_damaged_entries(Path(cache))


def _discard_damaged_entries(cache: Path) -> None:
    """JAX warns of an entry that it cannot read and compiles anew, but never writes over an entry.

    The warning names only the program, so all of its shapes go. JAX then stores the new one.
    """
    show_warning = warnings.showwarning

    def discard_or_show(message: Warning | str, *details: Any, **named: Any) -> None:
        damaged = _DAMAGED_ENTRY.match(str(message))
        entries = list(cache.glob(f"{glob.escape(damaged[1])}-*-cache")) if damaged else []
        if not entries or not os.access(cache, os.W_OK):
            show_warning(message, *details, **named)
            return
        for entry in entries:
            entry.unlink(missing_ok=True)

    warnings.showwarning = discard_or_show


def keep_freed_memory() -> None:
    """Have glibc reuse a step's scratch memory. Faulting it in anew costs a CPU a third of each step.

    It must be called before JAX starts its threads.
    """
    if platform.libc_ver()[0] != "glibc" or find_spec("libtpu") or find_spec("jax_plugins"):
        return
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for setting, value in ((trim_threshold, -1), (mmap_max, 0), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(setting, value)
