"""The table of parsing methods. Each is one module with the three names of `protocol.Method`.

The table holds what commands and presets must know of a method without importing JAX.
"""

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from zsp_jax.files.settings import check_choice

if TYPE_CHECKING:
    from zsp_jax.parsing.methods.protocol import Method


@dataclass(frozen=True)
class MethodInfo:
    module: str
    supervision: str  # shown wherever a preset is named
    top_k: int | None = None  # how many members it keeps by default; None if it keeps all
    weighs_members: bool = False  # its presets store a weight for each member
    extra_scores: tuple[str, ...] = ()  # scores that it understands beside the span scores
    uses_distances: bool = False  # it decodes syntactic distances, so COO and the right bias apply
    max_tuning_words: int = 128  # tuning holds thousands of charts of a sentence at once
    labelled: bool = False  # it gives labels and tags, and parses punctuation as words
    keeps_tensors: bool = False  # its presets have a safetensors file beside them
    accepts: tuple[str, ...] = ()  # which of `Tuning`'s optional fields it heeds, such as `partial`


_TOP_DOWN = tuple(f"topdown-{distance}" for distance in ("hellinger", "jsd", "cos", "l1", "l2"))

METHODS = {
    "paper": MethodInfo(
        f"{__name__}.paper",
        "training-free",
        top_k=20,
        extra_scores=_TOP_DOWN,
        uses_distances=True,
        max_tuning_words=512,
    ),
    "vote": MethodInfo(f"{__name__}.vote", "training-free", top_k=40, accepts=("graded", "objectors")),
    "fit": MethodInfo(f"{__name__}.fit", "few-shot supervised", weighs_members=True, accepts=("partial",)),
    "probe": MethodInfo(
        f"{__name__}.probe",
        "supervised",
        top_k=480,
        weighs_members=True,
        extra_scores=("states",),
        labelled=True,
        keeps_tensors=True,
        accepts=("partial", "dev", "start_from"),
    ),
}
DEFAULT_METHOD = "vote"
DISTANCE_METHOD = "paper"  # what --distance, --coo and --right-bias imply


def method_info(name: str) -> MethodInfo:
    return METHODS[check_choice("the method", name, tuple(METHODS))]


def load_method(name: str) -> "Method":
    return cast("Method", importlib.import_module(method_info(name).module))
