"""The control for any claim about a pretrained model: the same architecture before training."""

from typing import Any

import jax
import numpy as np

from zsp_jax.models.huggingface.weights import Params

_DEVIATION = 0.02  # BERT's, and that of most models since


def random_weights(params: Params, seed: int = 0) -> Params:
    """Freshly initialised weights, of the same shapes and on the same devices."""
    rng = np.random.default_rng(seed)

    def initialise(path: Any, like: Any) -> jax.Array:
        if path[-1].key == "scale":
            values = np.ones(like.shape, np.float32)
        elif path[-1].key == "bias":
            values = np.zeros(like.shape, np.float32)
        else:
            values = rng.standard_normal(like.shape, np.float32)
            values *= _DEVIATION
        return jax.device_put(values, getattr(like, "sharding", None))

    return jax.tree.map_with_path(initialise, params)
