"""Make writes fail as they do on a full disk."""

import resource
from contextlib import contextmanager


@contextmanager
def file_size_limit(size):
    """Python ignores the signal that goes with the limit, so a write past it raises OSError."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
