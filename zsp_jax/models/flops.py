"""Count the arithmetic in a model's matrix products, from which its MFU follows."""

import numpy as np
from jaxtyping import Int

from zsp_jax.models.config import EncoderConfig

TRAINING_PASSES = 3  # a product has two more in the backward pass


def block_flops(config: EncoderConfig, lengths: Int[np.ndarray, " sentences"]) -> float:
    """Of one block's forward pass. Only real tokens count, and attention only within each sentence."""
    sizes = lengths.astype(float)
    weights = 4 * config.width**2 + 2 * config.width * config.feed_forward
    return 2 * float(weights * sizes.sum() + 2 * config.width * np.square(sizes).sum())
