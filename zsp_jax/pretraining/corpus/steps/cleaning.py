"""Set dev sentences aside, and take all that is held out from each partition."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow

from zsp_jax.pretraining.corpus.overlap import GappedOverlap, Overlap
from zsp_jax.pretraining.corpus.steps import joined
from zsp_jax.pretraining.corpus.steps.spill import Partition, Spilled
from zsp_jax.pretraining.corpus.steps.work import Piece, name_for, remembered

_DEV_SHARE, _MOST_DEV_SENTENCES = 0.05, 2_000


class Cleaning:
    """What to take from the partitions, and in which of them to count words: those below `sampled_hashes`."""

    def __init__(self, overlap: Overlap, gapped: GappedOverlap | None, sampled_hashes: int) -> None:
        self._overlap, self._gapped, self._sampled_hashes = overlap, gapped, sampled_hashes
        self.name = name_for(overlap.fingerprints.tobytes(), gapped and gapped.terms, sampled_hashes)

    def survey(self, partition: Partition) -> "Survey":
        """Clean a partition, and count what went and what is left."""
        notes = self._piece(partition).notes
        return Survey(*(Counter(notes[name]) for name in Survey._fields))

    def rows(self, partition: Partition) -> pyarrow.Table:
        """Return the rows of a partition that are trained on."""
        return joined.keep_rows(partition.read()[0], self._piece(partition).table["kept"].to_numpy())

    def _piece(self, partition: Partition) -> Piece:
        return remembered(partition.path("clean", self.name), lambda: self._clean(partition))

    def _clean(self, partition: Partition) -> Piece:
        rows, duplicates = partition.read()
        is_held_out = self._overlap.find_sentences(joined.numbered_words(rows))
        if self._gapped:
            is_part = [joined.as_text(words) in self._gapped for words in rows["words"].to_pylist()]
            is_held_out |= np.array(is_part, bool)
        kept = np.flatnonzero(~is_held_out)
        rows = rows.take(kept)
        is_sampled = partition.hashes.start < self._sampled_hashes
        survey = Survey(
            Counter(duplicates=duplicates, overlap=int(is_held_out.sum())),
            joined.count_all(joined.numbered_tags(rows)),
            joined.count_all(joined.numbered_words(rows)) if is_sampled else Counter(),
        )
        return Piece(pyarrow.table({"kept": kept}), survey._asdict())


class Survey(NamedTuple):
    """The sentences that were dropped, by cause, and the tags and words of those that are left."""

    dropped: Counter[str]
    tags: Counter[str]
    words: Counter[str]


def set_aside(partitions: Sequence[Partition], shards: Sequence[Spilled]) -> pyarrow.Table:
    """Choose dev sentences at random: tagged ones if there are any, and if possible whole documents.

    They leave the training set as those of a dev file do, by their overlap.
    """
    tagged_files = [shard.file for shard in shards if shard.counts["read"] > shard.counts["untagged"]]
    parts: list[pyarrow.Table] = []
    for partition in partitions:
        parts.append(partition._replace(files=tagged_files or partition.files).read()[0])
        if _DEV_SHARE * sum(map(len, parts)) >= _MOST_DEV_SENTENCES:
            break
    rows = pyarrow.concat_tables(parts)
    wanted = max(1, min(int(_DEV_SHARE * len(rows)), _MOST_DEV_SENTENCES))

    items = joined.item_numbers(rows)
    sizes = np.bincount(items)
    can_go = np.flatnonzero(sizes <= len(rows) / 2)
    if not len(can_go):  # there is one document, which gives its end
        return joined.keep_rows(rows, np.arange(len(rows) - wanted, len(rows)))
    enough = np.searchsorted(np.cumsum(sizes[can_go]), wanted) + 1
    return joined.keep_rows(rows, np.flatnonzero(np.isin(items, can_go[:enough])))
