"""A process that times one version of the parser for benchmark_parsing.py, a request a line.

It uses only the public API, so that it runs on an earlier release too.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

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

        return run if function.__name__ == "exact" or function.__qualname__.endswith(".exact") else program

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
    replay = Replay() if "--replay" in sys.argv else None
    from zsp_jax import Parser

    if replay:
        replay.install()
    parsers: dict[str, Parser] = {}
    for line in sys.stdin:
        request = json.loads(line)
        key = json.dumps(request["load"])
        is_new = key not in parsers
        if is_new:
            parsers[key] = Parser.load(**request["load"])
        if replay:
            replay.position, replay.fetched_bytes = None if is_new else 0, 0
            if is_new:
                replay.results.clear()
        start = time.perf_counter()
        for _ in parsers[key].parse_all(request["sentences"]):
            pass
        answer = {"seconds": time.perf_counter() - start, "bytes": replay and replay.fetched_bytes}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
