"""The errors that users are meant to read."""

from os import PathLike


class ZspError(Exception):
    """A problem the user can mend. The command line prints it without a traceback."""


class InputError(ZspError):
    """Bad input, located by file and, where there is one, line."""

    def __init__(self, path: str | PathLike[str], line: int | None, cause: str) -> None:
        # All three go to the base class so that the error survives pickling between processes.
        super().__init__(str(path), line, cause)
        self.path, self.line, self.cause = str(path), line, cause

    def __str__(self) -> str:
        place = self.path if self.line is None else f"{self.path}:{self.line}"
        return f"{place}: {self.cause}"


class ZspWarning(UserWarning):
    """Something the user should know, although the work goes on."""
