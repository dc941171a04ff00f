"""Checks jaxtyping's shapes and dtypes, and nothing else, on every call that the tests make.

JAX takes NumPy arrays and Python numbers wherever it takes its own, so those pass too.
"""

import functools
import inspect
from typing import Any

import jax
import jaxtyping
import numpy as np


def check_shapes(function):
    signature = inspect.signature(function)
    shaped = {name: hint for name, hint in function.__annotations__.items() if _is_shaped(hint)}
    if not shaped:
        return function

    @functools.wraps(function)
    def checked(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            _check(value, shaped.get(name))
        result = function(*args, **kwargs)
        _check(result, shaped.get("return"))
        return result

    return checked


def _is_shaped(hint):
    return isinstance(hint, type) and issubclass(hint, jaxtyping.AbstractArray)


def _check(value, hint):
    if hint is None:
        return
    value = value if isinstance(value, jax.Array) else np.asarray(value)
    if not isinstance(value, _for_any_array(hint)):
        raise TypeError(f"{value.dtype}{list(value.shape)} is not {hint.__name__}")


@functools.cache
def _for_any_array(hint):
    return hint.dtype[Any, hint.dim_str]
