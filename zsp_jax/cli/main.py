"""Choose a command, run it, and turn errors into a message and an exit status.

A command's module has `add_arguments(parser)` and `run(args)`, and imports JAX only inside `run`.
"""

import argparse
import importlib
import io
import logging
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from zsp_jax import __version__
from zsp_jax.cli.help import COMMANDS, HelpParser, list_commands
from zsp_jax.errors import ZspError
from zsp_jax.files.terminal import spell_out_controls

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv`, or else the command line, names, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # words must survive any locale
    args = _parse_arguments(sys.argv[1:] if argv is None else argv)
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    try:
        with warnings.catch_warnings(), _showing_notes(), _cleaning_up_on_signals(args):
            warnings.showwarning = _show_warning
            status = args.run(args) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader left, as `head` does. Without this, Python complains again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ZspError, OSError) as error:
        _report(f"error: {_naming_flags(str(error), args)}")
        return 1
    except MemoryError:
        _report("error: there is not enough memory for this input and these options")
        return 1
    except _Terminated as stop:
        _report("terminated")
        return 128 + stop.args[0]
    except KeyboardInterrupt:
        _report("interrupted")
        return 130


class _NoteHandler(logging.Handler):
    """Prints each note once, since every file of a folder may give the same one."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        note = record.getMessage()
        if note not in self._shown:
            self._shown.add(note)
            print(spell_out_controls(note), file=sys.stderr)


@contextmanager
def _showing_notes() -> Iterator[None]:
    """The library logs what it has chosen or left out. A command shows that on standard error."""
    logger = logging.getLogger("zsp_jax")
    handler, level = _NoteHandler(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class _Terminated(KeyboardInterrupt):
    """A signal, whose number is the argument, asked the process to end."""


@contextmanager
def _cleaning_up_on_signals(args: argparse.Namespace) -> Iterator[None]:
    """Let SIGTERM and SIGHUP unwind as Ctrl-C does, so that drafts are removed. A second one kills."""

    def unwind(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        raise _Terminated(number)

    # A process that waits for other hosts runs no Python, and so would not hear a handled signal.
    joins_hosts = getattr(args, "distributed", False) or getattr(args, "coordinator", None)
    handled = []
    if threading.current_thread() is threading.main_thread() and not joins_hosts:
        handled = [number for number in _ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


def command_parsers() -> Iterator[argparse.ArgumentParser]:
    """Yield the argument parser of `zsp`, and then of every command and subcommand, for the reference."""

    def with_descendants(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
        yield parser
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                for child in action.choices.values():
                    yield from with_descendants(child)

    return with_descendants(_argument_parser(COMMANDS))


def _parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    return _argument_parser(argv[:1]).parse_args(argv)


def _argument_parser(loaded: Collection[str]) -> argparse.ArgumentParser:
    """Only the commands in `loaded` are imported and given their options, so that `zsp` starts quickly."""
    parser = argparse.ArgumentParser(
        prog="zsp",
        usage="zsp COMMAND ...",
        description=list_commands(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"zsp-jax {__version__}")
    commands = parser.add_subparsers(
        prog="zsp", metavar="COMMAND", required=True, help=argparse.SUPPRESS, parser_class=HelpParser
    )
    for name, command in COMMANDS.items():
        options = commands.add_parser(name, description=command.summary, allow_abbrev=False)
        if name in loaded:
            module = importlib.import_module(f"zsp_jax.cli.{name}")
            module.add_arguments(options)
            options.set_defaults(run=module.run, command=name)
    return parser


def _naming_flags(message: str, args: argparse.Namespace) -> str:
    """Replace the arguments that a library message names, as in encoder=DIR or `top_k`, with their flags."""

    def as_flag(found: re.Match[str]) -> str:
        argument = found["assigned"] or found["quoted"]
        value = "" if found["value"] in (None, "True") else f" {found['value']}"
        for name in (argument, argument.removesuffix("s")):  # a flag that repeats is in the singular
            if hasattr(args, name):
                return f"--{name.replace('_', '-')}{value}"
        return found[0]

    return re.sub(r"(?<= )(?P<assigned>\w+)=(?P<value>True|[A-Z]{3,})\b|`(?P<quoted>\w+)`", as_flag, message)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    _report(f"warning: {message}")


def _report(message: str) -> None:
    """Messages quote users' files, whose control characters must not steer the terminal."""
    print(f"zsp: {spell_out_controls(message)}", file=sys.stderr)
