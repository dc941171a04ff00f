"""Time the host's share of parsing, for benchmark_parsing.py: python eval/host_ceiling.py PRESET WORDS.json

It is a process of its own, since it replaces parts of JAX.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import zsp_jax

_REPEATS = 10
_LARGE = 2**18  # values


class Replay:
    """Stands in for the device. Once recorded, every program returns its result at once."""

    def __init__(self) -> None:
        self.results: list[Any] = []
        self.position: int | None = None
        self.fetched_bytes = 0
        self._zeros: dict[Any, Any] = {}
        self._jit, self._device_get, self._asarray = jax.jit, jax.device_get, np.asarray

    def install(self) -> None:
        jax.jit, jax.device_get, np.asarray = self.jit, self.device_get, self.asarray  # type: ignore[assignment]
        jax.default_backend = lambda: "tpu"  # so that batches have an accelerator's size

    def jit(self, function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        program = self._jit(function, **options)

        def run(*arguments: Any) -> Any:
            if self.position is None:
                result = program(*arguments)
                self.results.append(jax.tree.map(self._small, result))
                return result
            self.position += 1
            return self.results[self.position - 1]

        return run if function.__qualname__.endswith(".exact") else program

    def device_get(self, arrays: Any) -> Any:
        return jax.tree.map(lambda leaf: self.asarray(leaf) if isinstance(leaf, jax.Array) else leaf, arrays)

    def asarray(self, array: Any, *arguments: Any, **options: Any) -> np.ndarray:
        if isinstance(array, jax.Array):
            self.fetched_bytes += array.nbytes
        return self._asarray(array, *arguments, **options)

    def _small(self, array: jax.Array) -> jax.Array:
        """Large arrays of one shape share their memory. No host reads their values."""
        if array.size < _LARGE or array.dtype != np.float32:
            return array
        if array.shape not in self._zeros:
            self._zeros[array.shape] = jax.numpy.zeros(array.shape)
        return self._zeros[array.shape]


def main() -> None:
    preset, sentences = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())
    replay = Replay()
    parser_class = zsp_jax.Parser  # imported first, so that only parsing's own programs are replaced
    replay.install()
    parser = parser_class.load(preset)
    list(parser.parse_all(sentences))
    times = []
    for _ in range(_REPEATS):
        replay.position = replay.fetched_bytes = 0
        started = time.perf_counter()
        for _tree in parser.parse_all(sentences):  # a writer keeps no tree either
            pass
        times.append(time.perf_counter() - started)
    rate, fetched = len(sentences) / min(times), replay.fetched_bytes / len(sentences)
    print(f"the host's ceiling is {rate:.0f} sentences/s; {fetched:.0f} bytes are fetched for each")


if __name__ == "__main__":
    main()
