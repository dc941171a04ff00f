"""Sharded state inside `pmap`: each device holds one slice of every array, cut along its longest axis.

With "optimizer" the devices share out the optimiser's state, and with "full" the weights too, as in
stages 1 and 3 of ZeRO (Rajbhandari et al. 2020). Checkpoints always hold whole arrays.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array

from zsp_jax.models.huggingface.weights import Params
from zsp_jax.training.choices import StateSharding

AXIS = "devices"

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """What a step must know about how its state is divided."""

    mode: StateSharding = "none"
    shapes: Any = None  # of the whole trainable parameters, as a tree of `jax.ShapeDtypeStruct`
    is_gathered_late: Callable[[str], bool] = lambda path: False  # see `Task`

    def whole_params(self, params: Params) -> Params:
        """Make a device's parameters usable. An array's gradient comes back summed and sliced."""
        if self.mode != "full":
            return params

        def restore(path: Any, part: Array, whole: Any) -> Any:
            is_late = self.is_gathered_late(jax.tree_util.keystr(path, simple=True, separator="/"))
            return Slice(part, whole.shape) if is_late else gather(part, whole.shape)

        return jax.tree.map_with_path(restore, params, self.shapes)


class Slice(struct.PyTreeNode, nn.meta.AxisMetadata):
    """A weight that Flax gathers where a module asks for it, so under `remat` only one block is whole."""

    part: Array
    shape: Shape = struct.field(pytree_node=False)

    def unbox(self) -> Array:
        """Gather the weight from all devices."""
        return gather(self.part, self.shape)

    def replace_boxed(self, val: Any) -> "Slice":
        """Keep this device's slice of `val`."""
        return self.replace(part=own_slice(val))

    def add_axis(self, index: int, params: Any) -> "Slice":
        """Stay as it is under Flax's transformations: `shape` is that of one weight."""
        return self

    remove_axis = add_axis  # type: ignore[assignment]


def sliced_axis(shape: Shape) -> int:
    """Choose the axis along which an array is cut: the longest, which wastes least on padding."""
    return shape.index(max(shape))


def slice_shape(shape: Shape, devices: int) -> Shape:
    """Compute the shape of each device's slice. A scalar stays whole."""
    if not shape:
        return shape
    axis = sliced_axis(shape)
    return (*shape[:axis], math.ceil(shape[axis] / devices), *shape[axis + 1 :])


def padding(shape: Shape, devices: int) -> list[tuple[int, int]]:
    """Compute the widths for `pad` that make an array divide evenly. Zeros stay zero under AdamW."""
    return [(0, -size % devices if axis == sliced_axis(shape) else 0) for axis, size in enumerate(shape)]


def own_slice(whole: Array) -> Array:
    """Cut out this device's slice."""
    if not whole.ndim:
        return whole
    axis, devices = sliced_axis(whole.shape), jax.lax.axis_size(AXIS)
    size = slice_shape(whole.shape, devices)[axis]
    padded = jnp.pad(whole, padding(whole.shape, devices))
    return jax.lax.dynamic_slice_in_dim(padded, jax.lax.axis_index(AXIS) * size, size, axis)


def gather(part: Array, shape: Shape) -> Array:
    """Join all devices' slices into the array of `shape`."""
    if not shape:
        return part
    axis = sliced_axis(shape)
    return jax.lax.slice_in_dim(
        jax.lax.all_gather(part, AXIS, axis=axis, tiled=True), 0, shape[axis], 1, axis
    )


def summed_slice(whole: Array) -> Array:
    """Sum an array over all devices, and keep this device's slice of the sum."""
    if not whole.ndim:
        return jax.lax.psum(whole, AXIS)
    padded = jnp.pad(whole, padding(whole.shape, jax.lax.axis_size(AXIS)))
    return jax.lax.psum_scatter(padded, AXIS, scatter_dimension=sliced_axis(whole.shape), tiled=True)


def norm_of_slices(tree: Any) -> Array:
    """Compute the norm of the whole arrays."""
    devices = jax.lax.axis_size(AXIS)
    squares = [jnp.square(part).sum() / (1 if part.ndim else devices) for part in jax.tree.leaves(tree)]
    return jnp.sqrt(jax.lax.psum(sum(squares), AXIS))
