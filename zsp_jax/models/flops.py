"""Count the arithmetic in a model's matrix products, from which its MFU follows."""

import numpy as np
from jaxtyping import Int

from zsp_jax.models.config import EncoderConfig, RotaryConfig

TRAINING_PASSES = 3  # a product has two more in the backward pass


def block_flops(config: EncoderConfig, lengths: Int[np.ndarray, " sentences"]) -> float:
    """Count the forward pass of the average block. Only real tokens count, and only the pairs that attend."""
    sizes = lengths.astype(float)
    if isinstance(config, RotaryConfig):
        queries, keys = config.heads * config.head_size, config.key_value_heads * config.head_size
        weights = config.width * (2 * queries + 2 * keys + 3 * config.feed_forward)
        pairs = float(np.mean([_pairs(sizes, reach) for reach in config.reaches[: config.layers]]))
    else:
        queries, pairs = config.width, _pairs(sizes, None)
        weights = config.width * (4 * config.width + 2 * config.feed_forward)
    return 2 * float(weights * sizes.sum() + 2 * queries * pairs)


def _pairs(sizes: np.ndarray, reach: int | None) -> float:
    """Of tokens in one sentence that are within `reach` of each other."""
    beyond = np.zeros(1) if reach is None else np.maximum(sizes - reach - 1, 0)
    return float(np.square(sizes).sum() - (beyond * (beyond + 1)).sum())
