"""The one way to run a trained encoder over packed rows, for parsing, tagging and proof nets.

A caller gives a `readout`: what it wants of each row. That is compiled with the encoder, so that the
layers and heads that it ignores are never computed.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from zsp_jax.models.config import DType, EncoderConfig
from zsp_jax.models.encoder import Encoder, EncoderOutput
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.models.local_devices import (
    batch_tokens,
    local_mesh,
    on_each_device,
    one_ahead,
    replicate,
    shard,
)
from zsp_jax.models.sharding import across_devices, is_sharded
from zsp_jax.tokens.packing import Placement, fill_rows
from zsp_jax.tokens.rows import Rows, lay_out
from zsp_jax.tokens.tokenized import TokenizedSentences

# (all the weights, the encoder's output, further arrays shaped like the rows) -> arrays [rows, ...].
# Equal readouts share their compiled programs.
Readout = Callable[..., Any]


class EncoderRunner:
    """Runs an encoder over sentences in batches, and applies a readout to its output.

    `params` holds the encoder's weights as "encoder", beside any that a readout needs.
    """

    def __init__(self, config: EncoderConfig, params: Params, dtype: DType = "float32") -> None:
        self.config, self.dtype = config, dtype
        self._params = params | {"encoder": with_matrices_in(params["encoder"], dtype)}
        self._placed: dict[Mesh, Params] = {}
        self._is_sharded = is_sharded(self._params)

    def run(self, readout: Readout, mesh: Mesh, rows: Rows, *aligned: np.ndarray) -> Any:
        """Start one batch, whose rows are divided among the devices of `mesh`. The result stays there."""
        program = _program(self.config, self.dtype, readout, mesh, self._is_sharded)
        if self._is_sharded:
            return program(self._params, rows, *aligned)
        if mesh not in self._placed:
            self._placed[mesh] = replicate(self._params, mesh)
        return program(self._placed[mesh], *shard((rows, *aligned), mesh))

    def read_tokens(
        self, readout: Readout, sentences: TokenizedSentences, row_tokens: int
    ) -> Iterator[tuple[int, np.ndarray]]:
        """(a sentence's index, what `readout` gave at its tokens), in the order of packing."""
        for size, rows in fill_rows(sentences.lengths.tolist(), [row_tokens]).items():
            for chosen, places, output in one_ahead(self._start_batches(readout, sentences, rows, size)):
                by_token = np.asarray(output).reshape(-1, *output.shape[2:])[places]
                ends = np.cumsum(sentences.lengths[chosen])
                yield from zip(chosen.tolist(), np.split(by_token, ends[:-1]), strict=True)

    def _start_batches(
        self, readout: Readout, sentences: TokenizedSentences, rows: list[list[int]], size: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Any]]:
        height = 1 if len(rows) == 1 else max(batch_tokens() // size, 1)
        mesh = local_mesh(spread=len(rows) > height)
        height *= mesh.size
        placement = Placement.of(rows, sentences.lengths.tolist())
        for first in range(0, len(rows), height):
            chosen = np.concatenate(rows[first : first + height])
            within = Placement(placement.row[chosen] - first, placement.offset[chosen])
            packed = lay_out(sentences.take(chosen), within, (height, size))
            yield chosen, packed.places, self.run(readout, mesh, packed.rows)


@lru_cache(maxsize=64)
def _program(
    config: EncoderConfig, dtype: DType, readout: Readout, mesh: Mesh, sharded: bool
) -> Callable[..., Any]:
    def encode(params: Params, rows: Rows, *aligned: jax.Array) -> Any:
        output: Any = Encoder(config, jnp.dtype(dtype)).apply({"params": params["encoder"]}, *rows)
        return readout(params, output, *aligned)

    return across_devices(encode, mesh) if sharded else on_each_device(encode, mesh)


def last_hidden_states(_: Params, output: EncoderOutput) -> jax.Array:
    """Pick the last block's output from an encoder's outputs, as a readout."""
    return output.hidden[-1]


def with_matrices_in(params: Params, dtype: DType) -> Params:
    """Cast a model's matrices. Norms and biases are small, and keep their precision."""
    if dtype == "float32":
        return params
    return jax.tree.map(lambda weight: weight.astype(dtype) if weight.ndim > 1 else weight, params)
