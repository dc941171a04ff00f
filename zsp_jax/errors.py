"""The errors that users are meant to read."""

from os import PathLike


class ZspError(Exception):
    """An error that the user can mend. The command line prints it without a traceback."""


class InputError(ZspError):
    """An error in an input file.

    Args:
        path: The file.
        line: The line's number, from 1, or None if the error is in no one line.
        cause: What is wrong. All three are kept as attributes.
    """

    def __init__(self, path: str | PathLike[str], line: int | None, cause: str) -> None:
        # All three go to the base class so that the error survives pickling between processes.
        super().__init__(str(path), line, cause)
        self.path, self.line, self.cause = str(path), line, cause

    def __str__(self) -> str:
        place = self.path if self.line is None else f"{self.path}:{self.line}"
        return f"{place}: {self.cause}"


class ZspWarning(UserWarning):
    """A warning of something that the user should know, although the work goes on."""
