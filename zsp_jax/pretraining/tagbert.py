"""tagBERT: the encoder with a masked-word loss on its last block and a supertag loss on a lower one."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from zsp_jax.models.classifiers import TagClassifier, WordClassifier, gather
from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.encoder import Encoder
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.pretraining.stream import Batch
from zsp_jax.tokens.rows import Rows, Targets
from zsp_jax.training.step import LossSums, cross_entropy


class TagBert(nn.Module):
    config: EncoderConfig
    tags: int  # 0 leaves a plain masked language model
    tag_blocks: tuple[int, ...]
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, batch: Batch, train: bool = False) -> dict[str, Float[Array, "targets classes"]]:
        encoder = Encoder(self.config, self.dtype, name="encoder")
        hidden = encoder(*batch.rows, train=train).hidden
        embeddings = encoder.variables["params"]["embeddings"]["tokens"]
        words = WordClassifier(self.config, self.dtype, name="word_classifier")
        logits = {"word": words(gather(hidden[-1], batch.words.places), embeddings)}
        if self.tags:
            tags = TagClassifier(self.tags, self.tag_blocks, dtype=self.dtype, name="tag_classifier")
            logits["tag"] = tags(hidden, batch.tags.places)
        return logits


def loss_sums(model: TagBert, params: Params, batch: Batch, key: Array | None = None) -> dict[str, LossSums]:
    """The objective. Without a key there is no dropout."""
    rngs = None if key is None else {"dropout": key}
    logits: Any = model.apply({"params": params}, batch, train=key is not None, rngs=rngs)
    labels = {"word": batch.words.labels, "tag": batch.tags.labels}
    return {name: cross_entropy(logits[name], labels[name]) for name in logits}


def parameter_shapes(model: TagBert) -> Params:
    row, targets = np.zeros((1, 1), np.int32), Targets(np.zeros(1, np.int32), np.zeros(1, np.int32))
    return jax.eval_shape(model.init, jax.random.key(0), Batch(Rows(row, row, row), targets, targets))[
        "params"
    ]


def initial_params(model: TagBert, seed: int, sinusoid_start: bool = False) -> Params:
    """BERT's initialisation, drawn with NumPy, which needs no compiling and is the same on every device.

    Each parameter has its own random stream, so a control without the tag loss starts from the same encoder.
    """

    def draw(path: Any, shape: jax.ShapeDtypeStruct) -> np.ndarray:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        rng = np.random.default_rng([seed, *name.encode()])
        if name.endswith(("bias", "scale")):
            return np.full(shape.shape, name.endswith("scale"), np.float32)
        if name.endswith("block_weights"):
            return rng.random(shape.shape, np.float32)
        if name.endswith("positions") and sinusoid_start:
            return _sinusoids(*shape.shape)
        return 0.02 * rng.standard_normal(shape.shape, np.float32)

    return jax.tree.map_with_path(draw, parameter_shapes(model))


def _sinusoids(positions: int, width: int) -> np.ndarray:
    """With the token embeddings' variance, and wavelengths that suit a sentence rather than a book."""
    frequencies = 2 * 50.0 ** -(np.arange(width) // 2 * 2 / width)
    angles = np.outer(np.arange(positions), frequencies) + np.arange(width) % 2 * np.pi / 2
    return (0.02 * 2**0.5 * np.sin(angles)).astype(np.float32)
