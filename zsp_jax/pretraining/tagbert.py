"""tagBERT: the encoder with a masked-word loss on its last block and a supertag loss on a lower one."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from zsp_jax.errors import ZspError
from zsp_jax.models.classifiers import TagClassifier, WordClassifier, gather, supertag_input
from zsp_jax.models.config import AttentionKernel, EncoderConfig, RotaryConfig
from zsp_jax.models.encoder import Encoder
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.pretraining.classifier_loss import classifier_loss
from zsp_jax.pretraining.stream import TagBertBatch, TargetCounts
from zsp_jax.tokens.rows import Rows, Targets
from zsp_jax.training.step import LossSums

STATE_BYTES = 12  # for a parameter and AdamW's two moments


class TagBertOutput(NamedTuple):
    """The losses, logits, hidden states and attention of one forward pass.

    `losses` and `logits` have the keys "word" and "tag". Under jit, what is not used is not computed.
    """

    losses: dict[str, LossSums]
    logits: dict[str, Float[Array, "_targets _classes"]]
    hidden: tuple[Float[Array, "batch tokens width"], ...]  # the embeddings, then each block's output
    attention: tuple[Float[Array, "batch heads tokens tokens"], ...]


class TagBert(nn.Module):
    """An encoder with a masked-word classifier and a supertag classifier."""

    config: EncoderConfig
    tags: int  # 0 leaves a plain masked language model
    tag_blocks: tuple[int, ...]
    dtype: Any = jnp.float32
    scan: bool = False  # as in `Encoder`
    remat: bool = False
    attention: AttentionKernel = "auto"
    usual_targets: TargetCounts | None = None  # later slots are then computed only if they hold a target

    @nn.compact
    def __call__(self, batch: TagBertBatch, train: bool = False) -> TagBertOutput:
        encoder = Encoder(self.config, self.dtype, self.scan, self.remat, self.attention, name="encoder")
        hidden, attention = encoder(*batch.rows, train=train)
        embeddings = encoder.variables["params"]["embeddings"]["tokens"]
        usual_words, usual_tags = self.usual_targets or (None, None)
        logits, losses = {}, {}

        words = WordClassifier(self.config, self.dtype, name="word_classifier")
        logits["word"], losses["word"] = _classify(
            words, lambda places: (gather(hidden[-1], places), embeddings), batch.words, usual_words
        )
        if self.tags:
            reads = supertag_input(self.config)
            tags = TagClassifier(self.tags, self.tag_blocks, 0.0, self.dtype, reads, name="tag_classifier")
            logits["tag"], losses["tag"] = _classify(
                tags, lambda places: (hidden, places), batch.tags, usual_tags
            )
        return TagBertOutput(losses, logits, hidden, attention)

    @nn.nowrap
    def forward(self, params: Params, batch: TagBertBatch, key: Array | None = None) -> TagBertOutput:
        """Run one microbatch. Without a key there is no dropout. Parameters of other names are ignored."""
        rngs = None if key is None else {"dropout": key}
        output: Any = self.apply({"params": params}, batch, train=key is not None, rngs=rngs)
        return output


def _classify(
    classifier: nn.Module, inputs_at: Callable[[Array], tuple[Any, ...]], targets: Targets, usual: int | None
) -> tuple[Array, LossSums]:
    """Return the logits and the loss. The loss finds its own logits, so these are computed only if used."""
    logits = classifier(*inputs_at(targets.places))
    unbound, variables = classifier.unbind()  # a bound module cannot be called in JAX's loops and branches

    def logits_at(places: Array) -> Any:
        return unbound.apply(variables, *inputs_at(places))

    return logits, classifier_loss(logits_at, logits.shape[-1], targets, usual)


def is_block_weight(path: str) -> bool:
    """Tell whether a parameter belongs to one of the encoder's blocks, which alone read it."""
    return path.startswith("encoder/block_")


def parameter_shapes(model: TagBert) -> Params:
    """Find the shapes of a model's parameters, without making them."""
    model = model.clone(attention="dense")  # which takes rows of any length
    row, targets = np.zeros((1, 1), np.int32), Targets(np.zeros(1, np.int32), np.zeros(1, np.int32))
    batch = TagBertBatch(Rows(row, row, row), targets, targets)
    return jax.eval_shape(model.init, jax.random.key(0), batch)["params"]


def count_parameters(tree: Any) -> int:
    """Count the numbers in a tree of arrays, or of their shapes."""
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def initial_params(model: TagBert, seed: int, sinusoid_start: bool = False) -> Params:
    """Initialise as BERT or ModernBERT does, with NumPy, which needs no compiling and suits every device.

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
        if not isinstance(model.config, RotaryConfig):
            return 0.02 * rng.standard_normal(shape.shape, np.float32)
        # What is added to the residual stream starts smaller in a deeper model, as in Megatron-LM.
        is_output = name.endswith(("attention/output/kernel", "contract/kernel", "transform/kernel"))
        deviation = 0.02 / (2 * model.config.layers) ** 0.5 if is_output else 0.02
        return deviation * _truncated_normal(rng, shape.shape)

    shapes = parameter_shapes(model)
    _check_fits_in_memory(count_parameters(shapes))
    return jax.tree.map_with_path(draw, shapes)


def _truncated_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Standard normal numbers, drawn again while they are beyond two deviations."""
    values = rng.standard_normal(shape, np.float32)
    beyond = np.flatnonzero(np.abs(values) > 2)
    while len(beyond):
        values.flat[beyond] = redrawn = rng.standard_normal(len(beyond), np.float32)
        beyond = beyond[np.abs(redrawn) > 2]
    return values


def _check_fits_in_memory(parameters: int) -> None:
    """Every host holds a whole checkpoint: the weights, and AdamW's two moments."""
    needed, memory = STATE_BYTES * parameters, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise ZspError(
            f"a model of {parameters:,} parameters needs {needed / 1e9:,.0f} GB with its optimiser, "
            f"but this machine has {memory / 1e9:,.0f} GB; lower width, layers or feed_forward"
        )


def _sinusoids(positions: int, width: int) -> np.ndarray:
    """With the token embeddings' variance, and wavelengths that suit a sentence rather than a book."""
    frequencies = 2 * 50.0 ** -(np.arange(width) // 2 * 2 / width)
    angles = np.outer(np.arange(positions), frequencies) + np.arange(width) % 2 * np.pi / 2
    return (0.02 * 2**0.5 * np.sin(angles)).astype(np.float32)
