"""A span parser as a preset keeps it: its network, its names, and how its encoder differs from the model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from zsp_jax.errors import ZspError
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.parsing.decoding import Decoding
from zsp_jax.parsing.ensembles import member_weights
from zsp_jax.parsing.inputs.loading import Model
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.preset import Preset
from zsp_jax.parsing.schemes import Scheme
from zsp_jax.parsing.span_parser.decoding import PRIOR, SpanParser
from zsp_jax.parsing.span_parser.network import SpanConfig
from zsp_jax.parsing.tree_building import TreeBuilder

Chain = tuple[str, ...]  # a unary chain's labels, parent first

_ENCODER = "encoder/"


class Vocabulary(NamedTuple):
    """The names of the network's classes: labels, tags, kinds of tree and function tags."""

    labels: list[Chain]
    tags: list[str]
    schemes: list[Scheme]
    functions: list[Chain]  # for each label of a chain, a suffix such as "-SBJ"; those missing are ""

    @property
    def sizes(self) -> list[int]:
        """How many classes each field has."""
        return [len(self.labels), len(self.tags), len(self.schemes), len(self.functions)]


class StoredParser(NamedTuple):
    """A span parser's config, class names and weights, with its encoder's changes for `apply_changes`."""

    config: SpanConfig
    vocabulary: Vocabulary
    params: Params
    encoder_changes: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, preset: Preset) -> "StoredParser":
        """Read a preset, and check that its settings fit its weights."""
        own, changes = {}, {}
        for name, tensor in preset.tensors.items():
            if name.startswith(_ENCODER):
                changes[name.removeprefix(_ENCODER)] = tensor
            else:
                own[name] = tensor.astype(np.float32)
        try:
            settings = preset.settings
            inputs = tuple((layers, width) for layers, width in settings["network"]["inputs"])
            config = SpanConfig(**settings["network"] | {"inputs": inputs})
            labels, functions = (
                [tuple(chain) for chain in settings.get(key, ())] for key in ("labels", "functions")
            )
            vocabulary = Vocabulary(labels, settings["tags"], settings["schemes"], functions)
            classifiers = ("labels/output/bias", "tags/bias", "scheme/embedding", "functions/output/bias")
            is_whole = [len(own.get(name, ())) for name in classifiers] == vocabulary.sizes
            is_whole &= settings["scheme"] in vocabulary.schemes
        except (KeyError, TypeError, ValueError):
            is_whole = False
        if not is_whole:
            raise ZspError(
                f"{preset.name or 'the preset'}: its settings are damaged, or do not fit its weights"
            )
        return cls(config, vocabulary, unflatten_dict(own, sep="/"), changes)

    def settings(self) -> dict[str, Any]:
        """Give the config and the class names as JSON, for a preset's `settings`."""
        labels, tags, schemes, functions = self.vocabulary
        return {
            "scheme": schemes[0],
            "schemes": schemes,
            "network": asdict(self.config) | {"inputs": [list(sizes) for sizes in self.config.inputs]},
            "tags": tags,
            "labels": [list(chain) for chain in labels],
            "functions": [list(chain) for chain in functions],
        }

    def tensors(self) -> dict[str, np.ndarray]:
        """Give the weights by name. The network's are in half precision, which halves the file."""
        own = {
            name: np.asarray(weight, np.float16)
            for name, weight in flatten_dict(self.params, sep="/").items()
        }
        return own | {_ENCODER + name: tensor for name, tensor in self.encoder_changes.items()}


def load_span_parser(
    preset: Preset, ensemble: Ensemble, decoding: Decoding, models: Sequence[Model]
) -> tuple[SpanParser, Params, TreeBuilder, list[Model]]:
    """Read a preset into its parser, that parser's weights, its names, and its models as they were tuned."""
    config, vocabulary, params, changes = StoredParser.of(preset)
    first, *others = models
    if changes and isinstance(first, LoadedModel):
        first = first.with_params(apply_changes(first.params, changes))
    if prior := member_weights(preset):
        params = params | {PRIOR: prior}
    parser = SpanParser(config, ensemble, vocabulary.schemes.index(preset.settings["scheme"]), decoding)
    return (
        parser,
        params,
        TreeBuilder(vocabulary.labels, vocabulary.tags, vocabulary.functions),
        [first, *others],
    )


def apply_changes(params: Params, changes: Mapping[str, np.ndarray]) -> Params:
    """Merge a tuned encoder's changes into its model's weights, so that they cost nothing in parsing.

    Under a weight's path, `down` and `up` are the factors of a low-rank change, and `difference` is a
    whole one, in multiples of `step` if that is given. A weight that the model lacks starts from zero.
    """
    weights = flatten_dict(params, sep="/")
    for path in {name.rpartition("/")[0] for name in changes}:
        part = {name: changes.get(f"{path}/{name}") for name in ("down", "up", "difference", "step")}
        down, up, difference, step = (None if x is None else x.astype(np.float32) for x in part.values())
        change: Any = 0 if difference is None else difference * (1 if step is None else step)
        if down is not None and up is not None:
            change = change + down @ up
        old = weights.get(path, np.zeros_like(change))
        if old.shape != change.shape:
            raise ZspError(f"the model's weight {path} is not of the shape that the parser was trained with")
        merged = (np.asarray(old, np.float32) + change).astype(old.dtype)
        weights[path] = jax.device_put(merged, getattr(old, "sharding", None))
    return unflatten_dict(weights, sep="/")
