"""The matrix product of every layer: a plain product on accelerators, and one arranged for speed on a CPU.

XLA's fast CPU kernels need the left factor's summed axis last and, for bfloat16, a float32 result. The
gradients that JAX derives for `@` have neither. A `custom_vjp` could arrange them, but would forbid
forward-mode differentiation, so the product is a primitive whose gradients are products of the same kind.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.typing import DTypeLike
from jaxtyping import Array, Float

_product = Primitive("zsp_matmul")


def matmul(
    a: Float[Array, "*batch m k"],
    b: Array,
    dtype: DTypeLike = jnp.float32,
    transposed: bool = False,
    result: DTypeLike | None = None,
) -> Float[Array, "*batch m n"]:
    """`a @ b`, or `a @ b.mT` if `transposed`, with the factors read as `dtype` and summed in float32.

    The product is rounded to `result`, which by default is `dtype` too.
    """
    a, b = jnp.asarray(a, dtype), jnp.asarray(b, dtype)
    return _product.bind(a, b, transpose_a=False, transpose_b=transposed, result=jnp.dtype(result or dtype))


def _plain(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool, result: DTypeLike) -> Array:
    a_axes = "km" if transpose_a else "mk"
    b_axes = "nk" if transpose_b else "kn"
    return jnp.einsum(f"...{a_axes},...{b_axes}->...mn", a, b, preferred_element_type=result)


def _for_cpu(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool, result: DTypeLike) -> Array:
    if transpose_a:
        a = a[None].mT[0]  # the spare axis keeps XLA from folding the transpose back into the product
    return _plain(a, b, transpose_a=False, transpose_b=transpose_b, result=jnp.float32).astype(result)


def _result_type(a: Any, b: Any, *, transpose_a: bool, transpose_b: bool, result: DTypeLike) -> Any:
    rows = a.shape[-1] if transpose_a else a.shape[-2]
    columns = b.shape[-2] if transpose_b else b.shape[-1]
    return a.update(shape=(*a.shape[:-2], rows, columns), dtype=result, weak_type=False)


def _gradient_of_a(
    change: Array, _: Any, b: Array, *, transpose_a: bool, transpose_b: bool, **__: Any
) -> Any:
    change = change.astype(b.dtype)
    if transpose_a:
        return _product.bind(b, change, transpose_a=transpose_b, transpose_b=True, result=b.dtype)
    return _product.bind(change, b, transpose_a=False, transpose_b=not transpose_b, result=b.dtype)


def _gradient_of_b(
    change: Array, a: Array, _: Any, *, transpose_a: bool, transpose_b: bool, **__: Any
) -> Any:
    change = change.astype(a.dtype)
    if transpose_b:
        return _product.bind(change, a, transpose_a=True, transpose_b=transpose_a, result=a.dtype)
    return _product.bind(a, change, transpose_a=not transpose_a, transpose_b=False, result=a.dtype)


def _under_vmap(factors: tuple[Array, Array], axes: tuple[int | None, ...], **form: Any) -> tuple[Array, int]:
    return jax.vmap(lambda a, b: _plain(a, b, **form), tuple(axes))(*factors), 0


_product.def_impl(_plain)
_product.def_abstract_eval(_result_type)
ad.defbilinear(_product, _gradient_of_a, _gradient_of_b)
batching.primitive_batchers[_product] = _under_vmap
mlir.register_lowering(_product, mlir.lower_fun(_plain, multiple_results=False))
mlir.register_lowering(_product, mlir.lower_fun(_for_cpu, multiple_results=False), platform="cpu")
