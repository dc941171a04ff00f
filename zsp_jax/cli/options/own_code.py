"""A user's own adapters and span scores, named as module:name. Only a flag imports code, never a preset."""

import argparse
import os
import pkgutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from zsp_jax.errors import ZspError
from zsp_jax.parsing.preset import Preset, names_code

_ADAPTER_PARTS = ("layers", "heads", "fits", "attention")


def add_own_code_options(parser: argparse.ArgumentParser) -> None:
    """Add `--model` and `--score`, for a command that loads a preset."""
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        metavar="NAME|DIR",
        help="read this model instead of the preset's, such as another checkpoint; "
        "or MODULE:NAME, to import an adapter that the preset names. May be repeated",
    )
    parser.add_argument(
        "--score",
        action="append",
        default=[],
        metavar="MODULE:NAME",
        help="import this span score of your own, which the preset names; may be repeated",
    )


def with_other_models(preset: Preset, args: argparse.Namespace) -> Preset:
    """Put the models that `--model` names in the place of the preset's own, in order."""
    from zsp_jax.parsing.inputs.loading import full_name

    others = [full_name(name) for name in args.model if not names_code(name)]
    own = [name for name in preset.models if not names_code(name)]
    if not others:
        return preset
    if len(others) != len(own):
        raise ZspError(f"{preset.name} reads {len(own)} models ({', '.join(own)}): give one --model for each")
    replacements = dict(zip(own, others, strict=True))
    return replace(
        preset, models=tuple(replacements.get(name, name) for name in preset.models), fingerprints={}
    )


def own_code_for(preset: Preset, args: argparse.Namespace) -> dict[str, Any]:
    """Import the adapters and scores that the flags name, as the `models` and `scores` of `Parser.load`."""
    for name in args.score:
        if not names_code(name):
            raise ZspError(f"{name}: here --score takes MODULE:NAME; the preset fixes all other scores")
    used_scores = {member.score for member in preset.members}
    adapters = [name for name in args.model if names_code(name) and name in preset.models]
    return {
        "models": {name: import_adapter(name) for name in adapters},
        "scores": {name: import_score(name) for name in args.score if name in used_scores},
    }


def models_from(names: Sequence[str]) -> dict[str, Any]:
    """Turn `--model` values into `select`'s models: adapters are imported, and the rest stay names."""
    from zsp_jax.parsing.inputs.loading import full_name

    return {full_name(name): import_adapter(name) if names_code(name) else name for name in names}


def scores_from(names: Sequence[str]) -> Sequence[str] | dict[str, Any]:
    """Turn `--score` values into `select`'s scores: names, or functions by name if any is the user's."""
    if not any(map(names_code, names)):
        return names
    from zsp_jax.parsing.charts.span_scores import SPAN_SCORES
    from zsp_jax.tuning.heads.candidates import distinct_scores

    scores = {}
    for name in distinct_scores(names):
        if not names_code(name) and name not in SPAN_SCORES:
            raise ZspError(f"{name} is not a span score; beside your own there are {', '.join(SPAN_SCORES)}")
        scores[name] = import_score(name) if names_code(name) else SPAN_SCORES[name]
    return scores


def import_adapter(name: str) -> Any:
    """Import an adapter, or a class or function that makes one without arguments."""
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
    """Import a span score, and check that it gives a chart under `jit`."""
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
