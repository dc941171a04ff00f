"""What `zsp parse` and `zsp evaluate` share: the options of a parser, and parsing on several hosts."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from zsp_jax.cli.options.hosts import add_cluster_options, training_process
from zsp_jax.cli.options.own_code import add_own_code_options, own_code_for, with_other_models
from zsp_jax.cli.options.runtime import add_dtype_option, use_compilation_cache
from zsp_jax.parsing.preset import Preset

if TYPE_CHECKING:
    from zsp_jax.parsing.parser import Parser


def add_parser_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that say how a preset is loaded."""
    add_dtype_option(parser)
    parser.add_argument(
        "--binary", action="store_true", help="with a labelled preset, keep the full binary tree"
    )
    parser.add_argument(
        "--function-tags", action="store_true", help="with a preset that has learnt them, write NP-SBJ for NP"
    )
    parser.add_argument(
        "--scheme",
        choices=("constituency", "dependency"),
        help="with a labelled preset that knows both: give a treebank's phrases, or the spans of "
        "dependency subtrees",
    )
    add_own_code_options(parser)
    add_cluster_options(parser)


def run_on_hosts(args: argparse.Namespace, command: Callable[[argparse.Namespace], None]) -> None:
    """Process 0 runs `command`. Any others parse what it sends them."""
    if not _names_hosts(args):
        command(args)
        return
    with training_process(args):
        import jax

        from zsp_jax.parsing.batching import hosts
        from zsp_jax.parsing.parser import Parser

        if jax.process_index() > 0:
            hosts.serve(args.preset, partial(_load, args, Parser.load))
            return
        with hosts.leading():
            command(args)


def load_parser(args: argparse.Namespace, preset: Preset, **settings: Any) -> "Parser":
    """Load the parser that the options describe. On several hosts, it shares its work out."""
    if not _names_hosts(args):
        use_compilation_cache()
    from zsp_jax.parsing.batching.hosts import LeadingParser
    from zsp_jax.parsing.parser import Parser

    load = LeadingParser.load if _names_hosts(args) else Parser.load
    return _load(
        args, load, preset, dtype=args.dtype, binary=args.binary, function_tags=args.function_tags, **settings
    )


def _load(
    args: argparse.Namespace, load: Callable[..., "Parser"], preset: Preset, **settings: Any
) -> "Parser":
    preset = with_other_models(preset, args)
    return load(preset, **own_code_for(preset, args), **settings)


def _names_hosts(args: argparse.Namespace) -> bool:
    named = (args.coordinator, args.processes, args.process_id)
    return args.distributed or any(value is not None for value in named)
