"""The product's own parser and training task, around encoders with random weights."""

import tempfile
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

from zsp_jax.checking.workload import TAGS, Workload, training_labels, write_tokenizer
from zsp_jax.models.config import DType, EncoderConfig
from zsp_jax.models.encoder import Encoder
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.models.random_weights import random_weights
from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.preset import Preset
from zsp_jax.pretraining.stream import TagBertBatch
from zsp_jax.pretraining.tagbert import TagBert, initial_params
from zsp_jax.tokens.packing import round_up
from zsp_jax.tokens.rows import RowShape, pack
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences
from zsp_jax.training.hardware import row_multiple
from zsp_jax.training.task import Task

_ROW_TOKENS = 128
_ATTENTION_LOGITS = 1.5  # their deviation. Fresh weights attend evenly, which hides errors and ties trees.


def random_encoder(config: EncoderConfig) -> Params:
    """Draw an encoder's weights, with heads that attend about as sharply as trained ones."""
    row = np.zeros((1, 1), np.int32)
    shapes = jax.eval_shape(Encoder(config).init, jax.random.key(0), row, row, row)["params"]
    params = random_weights(shapes)
    for layer in range(config.layers):
        for name in ("query", "key"):
            projection = params[f"block_{layer}"]["attention"][name]
            kernel = np.asarray(projection["kernel"])
            projection["kernel"] = kernel * np.float32(
                (_ATTENTION_LOGITS / config.width) ** 0.5 / kernel.std()
            )
    return params


def random_parser(workload: Workload, name: str, dtype: DType) -> Parser:
    """Load a preset with a random encoder in the place of its own, as deep as the preset reads.

    Its trees are binary, since a labelled parser might find no phrase at all in random states.
    """
    preset = Preset.load(name)
    config = replace(workload.parsing_config, layers=preset.depth(0))
    with tempfile.TemporaryDirectory() as folder:
        write_tokenizer(Path(folder))
        model = LoadedModel(config, random_encoder(config), Path(folder))
        _ = model.splitter  # which is read once, while the folder is there
    return Parser.load(preset, models={preset.models[0]: model}, dtype=dtype, binary=True)


def tagbert(config: EncoderConfig, tag_block: int, dtype: DType) -> TagBert:
    """Build tagBERT as a run on this platform would."""
    return TagBert(config, TAGS, (tag_block,), jnp.dtype(dtype), scan=jax.default_backend() == "tpu")


def training_batch(sentences: TokenizedSentences, shape: RowShape | None = None) -> TagBertBatch:
    """Lay out one device's batch: in packed rows as in a run, unless a `shape` is given."""
    shape = shape or RowShape.plan([sentences.lengths], 1, _ROW_TOKENS, row_multiple(jax.default_backend()))
    packed = pack(sentences, shape)
    targets = []
    for labels in training_labels(sentences):
        is_target = labels != NO_LABEL
        targets.append(packed.targets(is_target, labels, round_up(is_target.sum())))
    return jax.tree.map(lambda array: array[0], TagBertBatch(packed.rows, *targets))


def training_task(model: TagBert, batch: TagBertBatch, optimizer: optax.GradientTransformation) -> Task:
    """Make a task in which every device has this same batch at every step."""
    copies = jax.local_device_count(), 1
    batches = jax.tree.map(lambda array: np.broadcast_to(array, (*copies, *array.shape)), batch)
    return Task(
        objective=lambda params, batch, key: model.forward(params, batch, key).losses,
        params=initial_params(model, seed=0),
        optimizer=optimizer,
        batch_at=lambda step: batches,
        identity={},
    )
