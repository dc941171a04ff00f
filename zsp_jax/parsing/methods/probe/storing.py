"""A trained probe as a preset keeps it, and as a new set of labels takes it over."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from zsp_jax.errors import ZspError
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.parsing.methods.probe.examples import Example, Vocabulary, chains, plain_tags
from zsp_jax.parsing.methods.probe.network import ProbeConfig
from zsp_jax.parsing.preset import Preset

Name = TypeVar("Name")


class StoredProbe(NamedTuple):
    config: ProbeConfig
    vocabulary: Vocabulary
    params: Params

    @classmethod
    def of(cls, preset: Preset) -> "StoredProbe":
        try:
            settings = preset.settings
            inputs = tuple((layers, width) for layers, width in settings["network"]["inputs"])
            config = ProbeConfig(**settings["network"] | {"inputs": inputs})
            vocabulary = Vocabulary(
                [tuple(chain) for chain in settings["labels"]], settings["tags"], settings["schemes"]
            )
            tensors = {name: tensor.astype(np.float32) for name, tensor in preset.tensors.items()}
            classes = [len(tensors[name]) for name in ("labels/output/bias", "tags/bias", "scheme/embedding")]
            is_whole = (
                classes == [len(names) for names in vocabulary] and settings["scheme"] in vocabulary.schemes
            )
        except (KeyError, TypeError, ValueError):
            is_whole = False
        if not is_whole:
            raise ZspError(
                f"{preset.name or 'the preset'}: its settings are damaged, or do not fit its weights"
            )
        return cls(config, vocabulary, unflatten_dict(tensors, sep="/"))

    def settings(self) -> dict[str, Any]:
        network = asdict(self.config) | {"inputs": [list(sizes) for sizes in self.config.inputs]}
        labels, tags, schemes = self.vocabulary
        return {
            "scheme": schemes[0],
            "schemes": schemes,
            "network": network,
            "tags": tags,
            "labels": [list(chain) for chain in labels],
        }

    def tensors(self) -> dict[str, np.ndarray]:
        """In half precision, which halves the file."""
        return {
            name: np.asarray(weight, np.float16)
            for name, weight in flatten_dict(self.params, sep="/").items()
        }

    def adapted_to(self, examples: Sequence[Example]) -> "StoredProbe":
        """With classes for these examples' labels and tags. Those that it knows keep their weights."""
        labels, tags = Counter[tuple[str, ...]](), Counter[str]()
        for example in examples:
            labels.update(chains(example.tree).values())
            tags.update(plain_tags(example.tree))
        old, own = self.vocabulary, Vocabulary.of(examples)
        new = Vocabulary(
            _merged(old.labels, own.labels, labels), _merged(old.tags, own.tags, tags), own.schemes
        )

        params = flatten_dict(self.params, sep="/")
        for layer, before, after in (("labels/output", old.labels, new.labels), ("tags", old.tags, new.tags)):
            for leaf in (f"{layer}/kernel", f"{layer}/bias"):
                params[leaf] = _reordered(params[leaf], before, after)
        params["scheme/embedding"] = _reordered(params["scheme/embedding"].T, old.schemes, new.schemes).T
        config = replace(self.config, labels=len(new.labels), tags=len(new.tags), schemes=len(new.schemes))
        return StoredProbe(config, new, unflatten_dict(params, sep="/"))


def _merged(old: list[Name], own: list[Name], counts: Counter[Name]) -> list[Name]:
    """A few trees lack many labels, so the old ones stay; unless the trees have a label set of their own."""
    known = sum(count for name, count in counts.items() if name in old)
    return list(dict.fromkeys(old + own)) if known > 0.8 * counts.total() else own


def _reordered(weights: np.ndarray, before: Sequence[Any], after: Sequence[Any]) -> np.ndarray:
    """The last axis, with zeros for the new classes."""
    padded = np.concatenate([weights, np.zeros_like(weights[..., :1])], axis=-1)
    return padded[..., [before.index(name) if name in before else -1 for name in after]]
