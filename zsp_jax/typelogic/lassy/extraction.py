"""From Alpino treebanks and Æthel's proofs to samples: a stream, in order, on any number of cores."""

import itertools
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from zsp_jax.errors import InputError
from zsp_jax.files.reading import StrPath
from zsp_jax.files.workers import worker_pool
from zsp_jax.typelogic.lassy.aethel import is_proof, parse_proof
from zsp_jax.typelogic.lassy.alpino import parse_graph
from zsp_jax.typelogic.lassy.derivation import derive
from zsp_jax.typelogic.lassy.marks import with_marks
from zsp_jax.typelogic.lassy.sources import Document, read_documents
from zsp_jax.typelogic.lassy.transforms import (
    Untypable,
    has_stray_coordinator,
    normalize,
    split_parts,
    words_under,
)
from zsp_jax.typelogic.samples import Sample

_BATCH = 128
_INVALID = "the links do not form a proof net"


class Extracted(NamedTuple):
    """The result of `extract` for one sentence, or for a file that could not be read."""

    id: str
    samples: list[Any]  # each a Sample, or what `render` made of it
    failures: list[str]  # a reason for each part that could not be typed
    error: InputError | None = None
    place: str = ""  # file and line, for a sentence with failures


@dataclass
class Tally:
    """Running counts of the results of `extract`."""

    sentences: int = 0
    fully_typed: int = 0
    samples: int = 0
    broken_files: int = 0
    reasons: Counter[str] = field(default_factory=Counter)  # sentences, by their first failure

    def add(self, result: Extracted) -> None:
        """Count one `result`."""
        self.broken_files += result.error is not None
        self.sentences += result.error is None
        self.fully_typed += result.error is None and not result.failures
        self.samples += len(result.samples)
        self.reasons.update(result.failures[:1])

    def __str__(self) -> str:
        share = self.fully_typed / max(1, self.sentences)
        lines = [
            f"{self.fully_typed} of {self.sentences} sentences fully typed ({share:.1%}), "
            f"{self.samples} samples, {self.broken_files} broken files"
        ]
        return "\n".join(lines + [f"{count:8}  {reason}" for reason, count in self.reasons.most_common()])


def extract(
    paths: Iterable[StrPath],
    workers: int = 1,
    render: Callable[[Sample], Any] | None = None,
    *,
    punctuation: bool = False,
) -> Generator[Extracted, None, None]:
    """Extract types and axiom links from Alpino, Lassy or Æthel XML.

    Args:
        paths: Files, folders or archives.
        workers: How many processes to use. With several, a script needs the usual `if __name__ == "__main__"`
            guard.
        render: A function such as `Sample.to_tsv`, which the workers apply to each sample. Text is far
            cheaper to send back than nets.
        punctuation: Keep punctuation marks, as words of the type `_`.

    Yields:
        A result for each sentence. Bad files and untypable sentences are results too, and not exceptions.
    """
    batches = _batches(read_documents(paths))
    extract_batch = partial(_extract_batch, render=render, punctuation=punctuation)
    opening = list(itertools.islice(batches, 2))
    with worker_pool(workers if len(opening) > 1 else 1) as run:  # one batch is not worth starting workers
        for results in run(extract_batch, itertools.chain(opening, batches)):
            yield from results


def extract_document(document: Document, punctuation: bool = False) -> Extracted:
    """Type one sentence's XML. What goes wrong is recorded in the result, and not raised."""
    place = f"{document.source}:{document.line}"
    try:
        if is_proof(document.xml):
            return _extract_proof(document, place)
        top = parse_graph(document.xml, document.source, document.line)
        words = words_under(top) if punctuation else []  # splitting cuts the marks loose
        parts = split_parts(top)
    except InputError as error:
        return Extracted(document.id, [], [], error)
    except Untypable as reason:
        return Extracted(document.id, [], [str(reason)], None, place)
    whole = [part for part in parts if not has_stray_coordinator(part)]
    samples: list[Sample] = []
    failures = ["a coordinator has nothing to join"] * (len(parts) - len(whole))
    for part in whole:
        try:
            net, begin = derive(normalize(part))
            if not net.is_valid():
                raise Untypable(_INVALID)
            samples.append(Sample(document.id, len(samples), begin, net))
        except Untypable as reason:
            failures.append(str(reason))
        except RecursionError:
            failures.append("phrases are nested too deeply")
    if punctuation:
        samples = with_marks(samples, words, parts)
    failures = failures if parts else ["there is no phrase to type"]
    return Extracted(document.id, samples, failures, None, place if failures else "")


def _extract_proof(document: Document, place: str) -> Extracted:
    net = parse_proof(document.xml, document.source, document.line)
    if not net.is_valid():
        return Extracted(document.id, [], [_INVALID], None, place)
    return Extracted(document.id, [Sample(document.id, 0, tuple(range(len(net.words))), net)], [])


def _extract_batch(
    batch: list[Document | InputError], render: Callable[[Sample], Any] | None, punctuation: bool
) -> list[Extracted]:
    results = []
    for item in batch:
        if isinstance(item, InputError):
            result = Extracted(item.path, [], [], item)
        else:
            result = extract_document(item, punctuation)
        if render is not None:
            result = result._replace(samples=[render(sample) for sample in result.samples])
        results.append(result)
    return results


def _batches(documents: Iterator[Document | InputError]) -> Iterator[list[Document | InputError]]:
    while batch := list(itertools.islice(documents, _BATCH)):
        yield batch
