"""The folder in which zsp keeps what it can make again, and its record of the files that it wrote."""

import os
from contextlib import suppress
from pathlib import Path


def cache_folder() -> Path:
    """Return the user's cache folder, made private, since it holds copies of corpora."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "zsp-jax"
    with suppress(OSError):  # whoever writes there finds out, and most can do without
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
    return folder
