"""Parse on several hosts. Process 0 reads the input and writes the output; all processes parse.

Work goes out in whole chunks, the same that one host would make, so the trees are the same too.
Each host loads its own parser, and only JSON travels: a few settings, words and trees.
"""

import json
import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from zsp_jax.errors import ZspError
from zsp_jax.files.terminal import spell_out_controls
from zsp_jax.parsing.inputs.sentences import ChartSentence
from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.preset import Options, Preset
from zsp_jax.tokens.packing import bucket
from zsp_jax.trees.tree import Tree

_CHUNKS_A_HOST = 3  # in a round; with more than one, a host's work overlaps its device's
_SMALLEST_MESSAGE = 2**16


class LeadingParser(Parser):
    """The parser of process 0, inside `leading()`, while the other processes `serve()`."""

    def _parse_chunks(self, chunks: Iterable[list[ChartSentence]]) -> Iterator[list[Tree]]:
        chunks, hosts = iter(chunks), jax.process_count()
        settings = {
            "digest": self.preset.digest,
            "options": asdict(self.preset.options),
            "scheme": self.preset.settings.get("scheme"),
            "load": asdict(self._decoding) | {"dtype": self._batcher.dtype},
        }
        while some := list(islice(chunks, hosts * _CHUNKS_A_HOST)):
            _broadcast({"settings": settings, "chunks": some})
            shares = _gather(_own_share(lambda: self, some))
            for host, share in enumerate(shares):
                if isinstance(share, str):
                    raise ZspError(f"process {host}: {share}")
            for number, chunk in enumerate(some):
                turn, host = divmod(number, hosts)
                trees = zip(chunk, shares[host][turn], strict=True)
                yield [_tree(sentence.chart_words, fields) for sentence, fields in trees]


@contextmanager
def leading() -> Iterator[None]:
    """Run a block on process 0. However it ends, the other processes are told, and do not wait for ever."""
    _meet()
    try:
        yield
    except BaseException:
        _broadcast("failed")
        raise
    _broadcast("finished")


def serve(preset: str, load: Callable[..., Parser]) -> None:
    """Parse what process 0 sends, until it has no more, with this host's own copy of `preset`.

    `load(preset, **settings)` makes the parser, as `Parser.load` does.
    """
    _meet()
    parsers: dict[str, Parser] = {}

    def parser_for(settings: dict[str, Any]) -> Parser:
        if (key := json.dumps(settings)) not in parsers:
            own = replace(Preset.load(preset), options=Options(**settings["options"])).in_scheme(
                settings["scheme"]
            )
            if own.digest != settings["digest"]:
                raise ZspError(f"its {preset} is not the preset that process 0 has")
            parsers[key] = load(own, **settings["load"])
        return parsers[key]

    while isinstance(work := _broadcast(None), dict):
        chunks = [list(map(_sentence, chunk)) for chunk in work["chunks"]]
        _gather(_own_share(lambda: parser_for(work["settings"]), chunks))
    if work == "failed":
        raise ZspError("process 0 stopped, and has said why")


def _meet() -> None:
    """The hosts meet at once, since a first message would time out while a model loads.

    A TPU pod's runtime numbers the processes itself, so each host says where the output will be.
    """
    leader = spell_out_controls(str(_broadcast(socket.gethostname())))
    own = f"process {jax.process_index()} of {jax.process_count()}"
    print(f"{own}; process 0, on the host {leader}, reads the input and writes the output", file=sys.stderr)


def _own_share(parser: Callable[[], Parser], chunks: list[list[ChartSentence]]) -> Any:
    """The trees of this host's chunks, as JSON; or what went wrong, which process 0 will report."""
    own = chunks[jax.process_index() :: jax.process_count()]
    try:
        return [list(map(_fields, trees)) for trees in Parser._parse_chunks(parser(), own)]
    except (ZspError, OSError) as error:
        return str(error)


def _sentence(fields: list[Any]) -> ChartSentence:
    words, in_chart, required, _ = fields
    return ChartSentence(tuple(words), tuple(in_chart), tuple(map(tuple, required)))


def _fields(tree: Tree) -> list[Any]:
    others = list(map(_fields, tree.alternatives))
    return [tree.spans, tree.labels, tree.tags, tree.confidence, tree.status, tree.probability, others]


def _tree(words: tuple[str, ...], fields: list[Any]) -> Tree:
    spans, labels, tags, confidence, status, probability, others = fields
    tree = Tree(words, tuple(map(tuple, spans)), tuple(labels), tuple(tags), tuple(confidence), status)
    return replace(tree, probability=probability, alternatives=tuple(_tree(words, other) for other in others))


def _broadcast(value: Any) -> Any:
    """Process 0's `value`, on every process."""
    message = json.dumps(value).encode()
    with _lost_hosts():
        size = int(multihost_utils.broadcast_one_to_all(np.int32(len(message))))
        received = multihost_utils.broadcast_one_to_all(_padded(message, size))
    return value if jax.process_index() == 0 else json.loads(received.astype(np.uint8).tobytes())


def _gather(value: Any) -> list[Any]:
    """Every process's `value`, on process 0."""
    message = json.dumps(value).encode()
    with _lost_hosts():
        size = int(multihost_utils.process_allgather(np.int32(len(message))).max())
        received = multihost_utils.process_allgather(_padded(message, size))
    return [json.loads(row.tobytes()) for row in received] if jax.process_index() == 0 else []


def _padded(message: bytes, size: int) -> np.ndarray:
    """To a power of two, since each size of message compiles a program. JSON ignores the spaces."""
    return np.frombuffer(message.ljust(bucket(size, [_SMALLEST_MESSAGE])), np.uint8)


@contextmanager
def _lost_hosts() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise ZspError("contact with another process was lost; the same commands resume the run") from error
