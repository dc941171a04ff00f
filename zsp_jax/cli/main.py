"""Choose a command, run it, and turn errors into a message and an exit status.

A command's module has `add_arguments(parser)` and `run(args)`, and imports JAX only inside `run`.
"""

import argparse
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from zsp_jax import __version__
from zsp_jax.errors import ZspError

COMMANDS = {
    "parse": "turn text into trees",
    "select": "tune a preset on gold trees",
    "evaluate": "score a preset, predictions or a baseline against gold trees",
    "presets": "list the shipped presets",
    "samples": "write synthetic samples for trying the commands",
    "prepare": "turn tagged sentences into a pretraining corpus",
    "pretrain": "pretrain tagBERT, or resume a run",
    "export": "write a run as a folder that transformers loads",
    "finetune": "fine-tune an encoder as a tagger",
    "tag": "label text with a tagger",
    "extract": "extract supertags and axiom links from Alpino treebanks",
    "proofnet": "train, evaluate or run the proof-net parser",
}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # words must survive any locale
    args = _parse_arguments(sys.argv[1:] if argv is None else argv)
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = args.run(args) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader left, as `head` does. Without this, Python complains again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ZspError, OSError) as error:
        print(f"zsp: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("zsp: interrupted", file=sys.stderr)
        return 130


def _parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="zsp", description="Syntax in language models, with JAX.")
    parser.add_argument("--version", action="version", version=f"zsp-jax {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if argv and argv[0] == name:
            module = importlib.import_module(f"zsp_jax.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(argv)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"zsp: warning: {message}", file=sys.stderr)
