"""From Alpino treebanks to samples: a stream, in order, on any number of cores."""

import itertools
import multiprocessing
import signal
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from zsp_jax.data.files import StrPath
from zsp_jax.errors import InputError, ZspError
from zsp_jax.typelogic.alpino import parse_graph
from zsp_jax.typelogic.derivation import derive
from zsp_jax.typelogic.samples import Sample
from zsp_jax.typelogic.sources import Document, read_documents
from zsp_jax.typelogic.transforms import Untypable, has_stray_coordinator, normalize, split_parts

_BATCH = 128


class Extracted(NamedTuple):
    """What became of one sentence, or of a file that could not be read."""

    id: str
    samples: list[Any]  # each a Sample, or what `render` made of it
    failures: list[str]  # a reason for each part that could not be typed
    error: InputError | None = None
    place: str = ""  # file and line, for a sentence with failures


@dataclass
class Tally:
    sentences: int = 0
    fully_typed: int = 0
    samples: int = 0
    broken_files: int = 0
    reasons: Counter[str] = field(default_factory=Counter)  # sentences, by their first failure

    def add(self, result: Extracted) -> None:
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
    paths: Iterable[StrPath], workers: int = 1, render: Callable[[Sample], Any] | None = None
) -> Iterator[Extracted]:
    """Type every sentence under `paths`. Bad files and untypable sentences are results, not exceptions.

    `render`, such as `Sample.to_tsv`, runs in the workers: text is far cheaper to send back than nets.
    With several workers, a script needs the usual `if __name__ == "__main__"` guard.
    """
    documents = read_documents(paths)
    batches = iter(lambda: list(itertools.islice(documents, _BATCH)), [])
    opening = list(itertools.islice(batches, 2))
    if workers == 1 or len(opening) < 2:
        for batch in itertools.chain(opening, batches):
            yield from _extract_batch(batch, render)
        return
    try:
        yield from _extract_in_parallel(itertools.chain(opening, batches), workers, render)
    except BrokenProcessPool:
        raise ZspError("a worker process died, perhaps for lack of memory; try fewer workers") from None


def _extract_in_parallel(
    batches: Iterable[list[Document | InputError]], workers: int, render: Callable[[Sample], Any] | None
) -> Iterator[Extracted]:
    # Forking is unsafe once JAX has started its threads. An interrupt is the parent's to handle.
    context, ignore_interrupt = multiprocessing.get_context("spawn"), (signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(workers, context, signal.signal, ignore_interrupt) as pool:
        pending: deque[Future[list[Extracted]]] = deque()
        for batch in batches:
            pending.append(pool.submit(_extract_batch, batch, render))
            if len(pending) > 2 * workers:  # `pool.map` would read the whole corpus first
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def extract_document(document: Document) -> Extracted:
    place = f"{document.source}:{document.line}"
    try:
        parts = split_parts(parse_graph(document.xml, document.source, document.line))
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
                raise Untypable("the links do not form a proof net")
            samples.append(Sample(document.id, len(samples), begin, net))
        except Untypable as reason:
            failures.append(str(reason))
        except RecursionError:
            failures.append("phrases are nested too deeply")
    failures = failures if parts else ["there is no phrase to type"]
    return Extracted(document.id, samples, failures, None, place if failures else "")


def _extract_batch(
    batch: list[Document | InputError], render: Callable[[Sample], Any] | None
) -> list[Extracted]:
    results = [
        Extracted(item.path, [], [], item) if isinstance(item, InputError) else extract_document(item)
        for item in batch
    ]
    if render is None:
        return results
    return [result._replace(samples=[render(sample) for sample in result.samples]) for result in results]
