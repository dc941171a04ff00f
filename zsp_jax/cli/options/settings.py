"""The option that sets any field of a trainer's config."""

import argparse
import tomllib
from typing import Any


def add_set_option(parser: argparse._ActionsContainer) -> None:
    """Add `--set KEY=VALUE`, which gathers pairs in `args.set`. A value is TOML, or else a plain string."""
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="set any other field of the config; may be repeated",
    )


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    try:
        return name.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name.strip(), value
