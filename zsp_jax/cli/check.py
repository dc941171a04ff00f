"""zsp check: find out whether this machine works, and how fast it is."""

import argparse
import json
import sys

from zsp_jax.files.terminal import write_safely


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of tables")


def run(args: argparse.Namespace) -> int:
    """Run the check and print its report. The status is 1 if the machine fails."""
    from zsp_jax.checking.run import check_machine

    report = check_machine(on_part=lambda description: print(description, file=sys.stderr, flush=True))
    write_safely(sys.stdout, f"{json.dumps(report.to_dict()) if args.json else report}\n")
    return 0 if report.ok else 1
