"""Process-wide settings. Commands make them; importing the library never does."""

import os
from pathlib import Path


def use_compilation_cache() -> None:
    """Keep compiled programs between runs, unless JAX_COMPILATION_CACHE_DIR already names a place."""
    import jax

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "zsp-jax" / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
