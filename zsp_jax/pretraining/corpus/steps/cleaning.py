"""Set dev sentences aside, and take all that is held out from each partition."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow
from jaxtyping import Int

from zsp_jax.errors import ZspError
from zsp_jax.pretraining.corpus.overlap import GappedOverlap, Overlap
from zsp_jax.pretraining.corpus.steps import joined
from zsp_jax.pretraining.corpus.steps.evaluation_sets import Excluded
from zsp_jax.pretraining.corpus.steps.spill import Partition, Spilled
from zsp_jax.pretraining.corpus.steps.work import Piece, name_for, remembered

_DEV_SHARE, _MOST_DEV_SENTENCES = 0.05, 2_000


class HeldOut(NamedTuple):
    """The sentences that must not be trained on."""

    overlap: Overlap
    gapped: GappedOverlap | None

    @classmethod
    def of(cls, excluded: Sequence[Excluded], finds_gapped_parts: bool) -> "HeldOut":
        """Hold out the sentences of the excluded files."""
        sentences = [sentence for source in excluded for sentence in source.sentences]
        others = [sentence for source in excluded for sentence in source.other_readings]
        rows = joined.to_table([*sentences, *others], False, Counter())
        gapped = GappedOverlap(sentence.words for sentence in sentences) if finds_gapped_parts else None
        return cls(Overlap.of(joined.numbered_words(rows)), gapped)

    def with_dev(self, rows: pyarrow.Table) -> "HeldOut":
        """Hold out these rows too."""
        fingerprints = [self.overlap.fingerprints, Overlap.of(joined.numbered_words(rows)).fingerprints]
        return self._replace(overlap=Overlap(fingerprints))

    def rows_left(self, rows: pyarrow.Table) -> Int[np.ndarray, " left"]:
        """Return the numbers of the rows that do not overlap with any held-out sentence."""
        overlaps = self.overlap.find_sentences(joined.numbered_words(rows))
        if self.gapped:
            is_part = [joined.as_text(words) in self.gapped for words in rows["words"].to_pylist()]
            overlaps |= np.array(is_part, bool)
        return np.flatnonzero(~overlaps)


class Survey(NamedTuple):
    """The sentences that were dropped, by cause, and the tags and words of those that are left."""

    dropped: Counter[str]
    tags: Counter[str]
    words: Counter[str]


class Cleaning:
    """Takes what is held out from partitions, and counts the words of those below `sampled_hashes`."""

    def __init__(self, held_out: HeldOut, sampled_hashes: int) -> None:
        self._held_out, self._sampled_hashes = held_out, sampled_hashes
        overlap, gapped = held_out
        self.name = name_for(overlap.fingerprints.tobytes(), gapped and gapped.terms, sampled_hashes)

    def survey(self, partition: Partition) -> Survey:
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
        kept = self._held_out.rows_left(rows)
        dropped = Counter(duplicates=duplicates, overlap=len(rows) - len(kept))
        rows = rows.take(kept)
        is_sampled = partition.hashes.start < self._sampled_hashes
        survey = Survey(
            dropped,
            joined.count_all(joined.numbered_tags(rows)),
            joined.count_all(joined.numbered_words(rows)) if is_sampled else Counter(),
        )
        return Piece(pyarrow.table({"kept": kept}), survey._asdict())


def set_aside(partitions: Sequence[Partition], shards: Sequence[Spilled], excluded: HeldOut) -> pyarrow.Table:
    """Choose dev sentences at random: tagged ones if there are any, and if possible whole documents.

    None is among the `excluded`. They leave the training set as those of a dev file do, by their overlap.
    """
    tagged_files = [shard.file for shard in shards if shard.counts["read"] > shard.counts["untagged"]]
    parts: list[pyarrow.Table] = []
    for partition in partitions:
        rows, _ = partition._replace(files=tagged_files or partition.files).read()
        parts.append(joined.keep_rows(rows, excluded.rows_left(rows)))
        if _DEV_SHARE * sum(map(len, parts)) >= _MOST_DEV_SENTENCES:
            break
    rows = pyarrow.concat_tables(parts)
    if not len(rows):
        raise ZspError("every sentence that could be set aside for dev occurs in the excluded files")
    wanted = max(1, min(int(_DEV_SHARE * len(rows)), _MOST_DEV_SENTENCES))

    items = joined.item_numbers(rows)
    sizes = np.bincount(items)
    can_go = np.flatnonzero(sizes <= len(rows) / 2)
    if not len(can_go):  # there is one document, which gives its end
        return joined.keep_rows(rows, np.arange(len(rows) - wanted, len(rows)))
    enough = np.searchsorted(np.cumsum(sizes[can_go]), wanted) + 1
    return joined.keep_rows(rows, np.flatnonzero(np.isin(items, can_go[:enough])))
