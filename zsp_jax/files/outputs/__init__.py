"""The guards around what is written for users: files, folders and unfinished parses."""

from zsp_jax.files.outputs.claims import (
    Output,
    Paths,
    check_not_read_later,
    check_outputs,
    claim,
    has_content,
)

__all__ = ["Output", "Paths", "check_not_read_later", "check_outputs", "claim", "has_content"]
