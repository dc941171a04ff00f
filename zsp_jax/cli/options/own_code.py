"""A user's own adapters and span scores, named as module:name. Only a flag imports code, never a preset."""

import argparse
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import Any

from zsp_jax.errors import ZspError
from zsp_jax.parsing.preset import Preset, names_code

_ADAPTER_PARTS = ("layers", "heads", "fits", "attention")


def add_own_code_options(parser: argparse.ArgumentParser) -> None:
    for flag, kind in (("--model", "adapter"), ("--score", "span score")):
        parser.add_argument(
            flag,
            action="append",
            default=[],
            metavar="MODULE:NAME",
            help=f"import this {kind} of your own, which the preset names; may be repeated",
        )


def own_code_for(preset: Preset, args: argparse.Namespace) -> dict[str, Any]:
    """The `models` and `scores` of `Parser.load`."""
    for name in [*args.model, *args.score]:
        if not names_code(name):
            raise ZspError(f"{name}: here --model and --score take MODULE:NAME; the preset fixes all else")
    used_scores = {member.score for member in preset.members}
    return {
        "models": {name: import_adapter(name) for name in args.model if name in preset.models},
        "scores": {name: import_score(name) for name in args.score if name in used_scores},
    }


def models_from(names: Sequence[str]) -> dict[str, Any]:
    """For `select`: adapters imported, and other models left as names."""
    from zsp_jax.parsing.pipeline.opening import stored_name

    return {stored_name(name): import_adapter(name) if names_code(name) else name for name in names}


def scores_from(names: Sequence[str]) -> Sequence[str] | dict[str, Any]:
    """For `select`: the names as they are, or functions by name if any is the user's own."""
    if not any(map(names_code, names)):
        return names
    from zsp_jax.parsing.charts.span_scores import SPAN_SCORES
    from zsp_jax.parsing.tuning.candidates import distinct_scores

    scores = {}
    for name in distinct_scores(names):
        if not names_code(name) and name not in SPAN_SCORES:
            raise ZspError(f"{name} is not a span score; beside your own there are {', '.join(SPAN_SCORES)}")
        scores[name] = import_score(name) if names_code(name) else SPAN_SCORES[name]
    return scores


def import_adapter(name: str) -> Any:
    """An adapter, or a class or function that makes one without arguments."""
    adapter = _import(name)
    if isinstance(adapter, type) or (callable(adapter) and not hasattr(adapter, "attention")):
        try:
            adapter = adapter()
        except Exception as error:  # the user's code may raise anything
            raise ZspError(f"calling {name}() failed: {type(error).__name__}: {error}") from None
    if missing := [part for part in _ADAPTER_PARTS if not hasattr(adapter, part)]:
        raise ZspError(f"{name} is not a model adapter: it has no {', '.join(missing)}")
    return adapter


def import_score(name: str) -> Any:
    import jax
    import numpy as np

    score, words = _import(name), 4
    try:
        shape = jax.eval_shape(score, np.zeros((words, words), np.float32), np.int32(words)).shape
    except Exception as error:  # the user's code may raise anything
        reason = str(error).partition("\n")[0]
        raise ZspError(
            f"{name}(attention, length) fails under jit: {type(error).__name__}: {reason}"
        ) from None
    if shape != (words + 1, words + 1):
        raise ZspError(f"{name} gives the shape {shape} for {words} words, but a chart has one more each way")
    return score


def _import(name: str) -> Any:
    if os.getcwd() not in sys.path:  # last, so that a file here hides no installed module
        sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # the user's code may raise anything
        raise ZspError(f"importing {name} failed: {type(error).__name__}: {error}") from None
