"""The matrix product of every layer: a plain product on accelerators, and one arranged for speed on a CPU.

XLA's fast CPU kernels need the left factor's summed axis last and, for bfloat16, a float32 result. The
gradients that JAX derives for `@` have neither. A `custom_vjp` could arrange them, but would forbid
forward-mode differentiation, so the product is a primitive whose gradients are products of the same kind.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.typing import DTypeLike
from jaxtyping import Array, Float

_product = Primitive("zsp_matmul")


class _Form(NamedTuple):
    transpose_a: bool
    transpose_b: bool
    result: DTypeLike
    precision: str | None


def matmul(
    a: Float[Array, "*batch m k"],
    b: Array,
    dtype: DTypeLike = jnp.float32,
    transposed: bool = False,
    result: DTypeLike | None = None,
) -> Float[Array, "*batch m n"]:
    """Compute `a @ b`, or `a @ b.mT` if `transposed`, with factors of `dtype` and sums in float32.

    The product is rounded to `result`, which by default is `dtype` too.
    """
    a, b = jnp.asarray(a, dtype), jnp.asarray(b, dtype)
    # The primitive is lowered later, so the precision in force now must travel with it.
    form = _Form(False, transposed, jnp.dtype(result or dtype), jax.default_matmul_precision.value)
    if _is_distributed(a) or _is_distributed(b):  # only JAX's own product has rules for that
        return _for_cpu(a, b, form=form)
    return _product.bind(a, b, form=form)


def _is_distributed(array: Array) -> bool:
    kind = jax.typeof(array)
    return bool(kind.manual_axis_type.varying or kind.sharding.mesh.explicit_axes)


def _plain(a: Array, b: Array, *, form: _Form) -> Array:
    a_axes = "km" if form.transpose_a else "mk"
    b_axes = "nk" if form.transpose_b else "kn"
    precision = form.precision if a.dtype == jnp.float32 else None
    return jnp.einsum(
        f"...{a_axes},...{b_axes}->...mn", a, b, precision=precision, preferred_element_type=form.result
    )


def _for_cpu(a: Array, b: Array, *, form: _Form) -> Array:
    if form.transpose_a:
        a = a[None].mT[0]  # the spare axis keeps XLA from folding the transpose back into the product
    return _plain(a, b, form=form._replace(transpose_a=False, result=jnp.float32)).astype(form.result)


def _result_type(a: Any, b: Any, *, form: _Form) -> Any:
    rows = a.shape[-1] if form.transpose_a else a.shape[-2]
    columns = b.shape[-2] if form.transpose_b else b.shape[-1]
    return a.update(shape=(*a.shape[:-2], rows, columns), dtype=form.result, weak_type=False)


def _gradient_of_a(change: Array, _: Any, b: Array, *, form: _Form) -> Any:
    change = change.astype(b.dtype)
    if form.transpose_a:
        return _product.bind(b, change, form=_Form(form.transpose_b, True, b.dtype, form.precision))
    return _product.bind(change, b, form=_Form(False, not form.transpose_b, b.dtype, form.precision))


def _gradient_of_b(change: Array, a: Array, _: Any, *, form: _Form) -> Any:
    change = change.astype(a.dtype)
    if form.transpose_b:
        return _product.bind(change, a, form=_Form(True, form.transpose_a, a.dtype, form.precision))
    return _product.bind(a, change, form=_Form(not form.transpose_a, False, a.dtype, form.precision))


def _under_vmap(
    factors: tuple[Array, Array], axes: tuple[int | None, ...], *, form: _Form
) -> tuple[Array, int]:
    return jax.vmap(lambda a, b: _for_cpu(a, b, form=form), tuple(axes))(*factors), 0


_product.def_impl(_plain)
_product.def_abstract_eval(_result_type)
ad.defbilinear(_product, _gradient_of_a, _gradient_of_b)
batching.primitive_batchers[_product] = _under_vmap
mlir.register_lowering(_product, mlir.lower_fun(_plain, multiple_results=False))
mlir.register_lowering(_product, mlir.lower_fun(_for_cpu, multiple_results=False), platform="cpu")
