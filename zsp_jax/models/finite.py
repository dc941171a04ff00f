"""Refuse weights that would make every output meaningless."""

import numpy as np
from flax.traverse_util import flatten_dict

from zsp_jax.errors import InputError
from zsp_jax.files.reading import StrPath
from zsp_jax.models.huggingface.weights import Params


def check_finite_weights(params: Params, source: StrPath) -> None:
    """Refuse weights that hold NaN or infinite values, and name their `source`."""
    for name, weights in flatten_dict(params, sep="/").items():
        if not np.isfinite(weights).all():
            cause = f"the weights {name} hold NaN or infinite values; export or download the model again"
            raise InputError(source, None, cause)
