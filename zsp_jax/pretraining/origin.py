"""What a run starts from: nothing, a published model, an export, or a checkpoint of an earlier phase."""

import json
import re
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.files.buckets import locate
from zsp_jax.files.versioned import read_json
from zsp_jax.models.finite import check_finite_weights
from zsp_jax.models.huggingface import export
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.pretraining.architecture import ModelSettings, run_model_settings
from zsp_jax.pretraining.corpus.storage import vocabulary_sha256
from zsp_jax.pretraining.saved import read_checkpoint
from zsp_jax.training.settings import read_description

_TAG_OUTPUT = "tag_classifier/output/"
_BLOCK_WEIGHTS = "tag_classifier/block_weights"


@dataclass(frozen=True)
class Origin:
    """A model's description, and whichever of its weights exist already."""

    settings: ModelSettings
    params: Params = field(default_factory=dict)
    tags: Sequence[str] = ()  # the classes of its tag classifier
    tag_blocks: Sequence[int] = ()
    adam: optax.ScaleByAdamState | None = None
    steps: int = 0  # that earlier phases have taken

    def carried_into(self, fresh: Params, tags: Sequence[str], tag_blocks: Sequence[int]) -> Params:
        """Replace the `fresh` weights by those that exist. A tag keeps its weights if it keeps its name."""
        if "tag_classifier" in fresh and self.tags and jax.process_index() == 0:
            kept = len(set(tags[1:]) & set(self.tags))  # the first is UNK
            print(
                f"the supertag classifier knows {kept:,} of {len(tags) - 1:,} tags already", file=sys.stderr
            )
        return self._overlay(self.params, fresh, tags, tag_blocks)

    def carried_optimizer(self, fresh: Any, tags: Sequence[str], tag_blocks: Sequence[int]) -> Any:
        """Put the earlier phase's moments into a fresh optimiser's state. Its schedule starts anew."""

        def is_adam(part: Any) -> bool:
            return isinstance(part, optax.ScaleByAdamState)

        def carry(part: Any) -> Any:
            if self.adam is None or not is_adam(part):
                return part
            mu = self._overlay(self.adam.mu, part.mu, tags, tag_blocks)
            nu = self._overlay(self.adam.nu, part.nu, tags, tag_blocks)
            return optax.ScaleByAdamState(self.adam.count, mu, nu)

        return jax.tree.map(carry, fresh, is_leaf=is_adam)

    def _overlay(self, earlier: Any, fresh: Any, tags: Sequence[str], tag_blocks: Sequence[int]) -> Params:
        old, new = flatten_dict(earlier, sep="/"), flatten_dict(fresh, sep="/")
        old_number = {tag: number for number, tag in enumerate(self.tags)}
        shared = [number for number, tag in enumerate(tags) if tag in old_number]
        for path in old.keys() & new.keys():
            if path.startswith(_TAG_OUTPUT):
                new[path] = np.array(new[path])
                new[path][..., shared] = old[path][..., [old_number[tags[number]] for number in shared]]
            elif path != _BLOCK_WEIGHTS or list(tag_blocks) == list(self.tag_blocks):
                new[path] = old[path]
        return unflatten_dict(new, sep="/")


def load_origin(name: str, vocabulary: str, pad_id: int) -> Origin:
    """Load a model by name or folder, a run's last checkpoint, or RUN/checkpoints/STEP.

    It must have the `vocabulary` of that SHA-256.
    """
    checkpoint = re.fullmatch(r"(.+)/checkpoints/(\d+)/?", name)
    run, step = (checkpoint[1], int(checkpoint[2])) if checkpoint else (name, None)
    if read_description(locate(run)):
        return _earlier_phase(run, step, vocabulary, pad_id)
    return _published(name, vocabulary)


def _earlier_phase(run: str, step: int | None, vocabulary: str, pad_id: int) -> Origin:
    saved = read_checkpoint(run, step, with_optimizer=True)
    identity = saved.meta["identity"]
    if identity["vocabulary"]["sha256"] != vocabulary:
        raise _other_vocabulary(run, f"{run.rstrip('/')}/tokenizer")
    settings = run_model_settings(locate(run), identity, pad_id)
    tags = identity["tags"] if identity["tag_blocks"] else ()
    steps = identity.get("earlier_steps", 0) + saved.step
    return Origin(settings, saved.params, tags, identity["tag_blocks"], saved.adam, steps)


def _published(name: str, vocabulary: str) -> Origin:
    source = load_model(name)
    export.check_exportable(source.config, source.folder)
    check_finite_weights(source.params, name)
    params = {"encoder": jax.device_get(source.params)}
    word_classifier = export.read_word_classifier(source.folder)
    if vocabulary_sha256(source.tokenizer) != vocabulary:
        raise _other_vocabulary(name, name)
    if word_classifier:
        params["word_classifier"] = word_classifier
    else:
        message = (
            f"{name} has no masked-word classifier, so a random one is trained. "
            "The word loss starts high, and a short warm-up may harm the encoder"
        )
        warnings.warn(message, ZspWarning, stacklevel=2)
    settings = json.loads((source.folder / "config.json").read_bytes())
    if not (source.folder / export.SUPERTAG_FOLDER).exists():
        return Origin(settings, params)
    tagger = read_json(locate(source.folder / export.TAGGER_FILE), export.TAGGER_VERSION)
    params["tag_classifier"] = export.read_tag_classifier(
        source.folder / export.SUPERTAG_FOLDER, len(tagger["tags"]), source.config.width
    )
    return Origin(settings, params, tagger["tags"], tagger["blocks"])


def _other_vocabulary(name: str, tokenizer: str) -> ZspError:
    return ZspError(
        f"the corpus has another vocabulary than {name}; prepare it with the tokenizer {tokenizer}"
    )
