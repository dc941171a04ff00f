"""Measures of syntactic complexity for each document, and their means in groups of documents.

The nine counts and 14 ratios are those of the L2 Syntactic Complexity Analyzer (Lu, 2010).
"""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.search.corpus import (
    PROVENANCE,
    Trees,
    as_fields,
    document_names,
    field_values,
    in_order,
    read_corpus,
)
from zsp_jax.search.suitability import is_parsed, require_penn_labels, word_tags
from zsp_jax.treebanks.forests import TreeBatch
from zsp_jax.trees.forest import Indices
from zsp_jax.trees.patterns.matching import Matcher
from zsp_jax.trees.patterns.pattern import Pattern
from zsp_jax.trees.tree import Tree

FORMAT_VERSION = 1

UNITS = {
    "VP": "verb-phrase",
    "C": "l2sca-clause",
    "T": "t-unit",
    "DC": "dependent-clause",
    "CT": "complex-t-unit",
    "CP": "coordinate-phrase",
    "CN": "complex-nominal",
}
CONSTRUCTIONS = ("passive", "relative-clause", "subject", "object", "question")
COUNTS = ("W", "S", *UNITS)
_SUMMED = (*COUNTS, *CONSTRUCTIONS, "depth")


class _Ratio(NamedTuple):
    numerator: str
    denominator: str
    scale: int = 1


_LENGTHS = {"MLS": "W/S", "MLT": "W/T", "MLC": "W/C"}
_OTHER_RATIOS = ("C/S", "VP/T", "C/T", "DC/C", "DC/T", "T/S", "CT/T", "CP/T", "CP/C", "CN/T", "CN/C")
RATIOS = {
    name: _Ratio(*_LENGTHS.get(name, name).split("/"))  # type: ignore[arg-type]
    for name in (*_LENGTHS, *_OTHER_RATIOS)
}
RATES = {f"{name}/1000W": _Ratio(name, "W", 1000) for name in CONSTRUCTIONS} | {"depth": _Ratio("depth", "S")}
MEASURES = (*COUNTS, *RATIOS, *CONSTRUCTIONS, *RATES)

_RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 2**21


class Estimate(NamedTuple):
    """A mean over documents, and its 95% interval. That needs two documents, and the mean needs one."""

    mean: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Document:
    """One document's measures of complexity.

    `fields` are its kept columns, with None where its sentences differ. `measures` has each measure's value.
    """

    name: str
    fields: dict[str, Any]
    measures: dict[str, float]


@dataclass(frozen=True)
class Group:
    """The documents that have these `values` of the fields."""

    values: dict[str, str]
    documents: int
    measures: dict[str, Estimate]


@dataclass(frozen=True, repr=False)
class Statistics:
    """Measures of each document and each group. `presets` name the parsers that made the trees, if known."""

    documents: list[Document]
    groups: list[Group]
    by: tuple[str, ...]
    presets: list[str]
    seed: int

    def to_dict(self) -> dict[str, Any]:
        """Give every figure in a form that JSON can hold."""
        documents = [{"document": one.name, "fields": one.fields, **one.measures} for one in self.documents]
        groups = [
            {"group": group.values, "documents": group.documents}
            | {name: estimate._asdict() for name, estimate in group.measures.items()}
            for group in self.groups
        ]
        settings = {"by": self.by, "presets": self.presets, "seed": self.seed, "resamples": _RESAMPLES}
        return {"version": FORMAT_VERSION, **settings, "groups": groups, "documents": documents}

    def __repr__(self) -> str:
        return f"Statistics(documents={len(self.documents)}, groups={len(self.groups)}, by={self.by})"


def measure_trees(
    trees: Trees, by: str | Sequence[str] | None = None, *, seed: int = 0, split: str = "all", **options: Any
) -> Statistics:
    """Measure the syntactic complexity of each document, and average it over groups of documents.

    Args:
        trees: English trees with the Penn Treebank's labels, given as for `search_trees`.
        by: Kept columns, "file", "source" or "folder", whose values make the groups. By default there is one.
        seed: For the bootstrap, which draws documents.
        split: Which files of a folder to read.
        **options: How to read them, as for `read_trees`.

    Returns:
        The measures of each document, and each group's means with their intervals.
    """
    if seed < 0:
        raise ZspError(f"the seed must be 0 or more, not {seed}")
    by = as_fields(by)
    tally = _Tally()
    presets: dict[str, None] = {}
    refused = 0
    for batch in read_corpus(trees, split, **options):
        require_penn_labels(batch, "these measures need")
        names = document_names(batch)
        columns = [field_values(batch, field) for field in by]
        for origin, counts, name, *of_fields in zip(
            batch.origins, _counts(batch), names, *columns, strict=True
        ):
            if origin.status == "refused":
                refused += 1
                continue
            tally.add(name, tuple(of_fields), origin, counts)
            if "preset" in origin.fields:
                presets[str(origin.fields["preset"])] = None
    if refused:
        warnings.warn(f"left out {refused:,} sentences that the parser refused", ZspWarning, stacklevel=2)
    if not tally.sums:
        raise ZspError("there are no parsed sentences to measure")

    values = _measures(np.array(list(tally.sums.values())))
    documents, members = [], defaultdict(list)
    for index, ((name, group, _), kept) in enumerate(tally.kept.items()):
        fields = _with_group(kept, dict(zip(by, group, strict=True)))
        documents.append(Document(name, fields, _as_reported(values[index])))
        members[group].append(index)
    groups = [
        Group(
            dict(zip(by, group, strict=True)), len(members[group]), _estimates(values[members[group]], seed)
        )
        for group in in_order(members)
    ]
    return Statistics(documents, groups, by, list(presets), seed)


class _Key(NamedTuple):
    name: str
    group: tuple[str, ...]
    row: str  # tells apart the rows of a table that have the same id


class _Tally:
    """Each document's summed counts, and the kept columns that hold for all its sentences."""

    def __init__(self) -> None:
        self.sums: dict[_Key, Indices] = defaultdict(lambda: np.zeros(len(_SUMMED), np.intp))
        self.kept: dict[_Key, dict[str, Any]] = {}
        self._first_sentences: dict[str, tuple[int | str | None, dict[str, Any]]] = {}

    def add(self, name: str, group: tuple[str, ...], origin: Tree, counts: Indices) -> None:
        fields = {field: value for field, value in origin.fields.items() if field not in PROVENANCE}
        first_id, first_fields = self._first_sentences.setdefault(name, (origin.id, fields))
        # Ids may start again in each genre, or stand for an author with several essays.
        is_other_row = origin.id is not None and origin.id == first_id and fields != first_fields
        key = _Key(name, group, repr(fields) if is_other_row else "")
        self.sums[key] += counts
        kept = self.kept.setdefault(key, dict(fields))
        kept.update({field: None for field in kept if fields.get(field) != kept[field]})


def _counts(batch: TreeBatch) -> Indices:
    """What is summed over a document, for each tree: [trees, _SUMMED]."""
    forest = batch.forest.rooted
    matcher = Matcher(forest)
    found = [
        forest.per_tree(Pattern(name).first_nodes(matcher)) for name in (*UNITS.values(), *CONSTRUCTIONS)
    ]
    words = batch.forest.per_tree(word_tags(batch))
    # The deepest node is a word, and ROOT and the word's tag are no phrases.
    depth = np.maximum.reduceat(forest.depth, forest.tree_bounds[:-1]) - 2
    return np.stack([words, is_parsed(batch), *found, depth], axis=1)


def _measures(sums: Indices) -> NDArray[np.float64]:
    """[documents, MEASURES], with NaN where a ratio's denominator is 0."""
    columns = dict(zip(_SUMMED, sums.T.astype(float), strict=True))
    ratios = {
        name: scale * columns[numerator] / np.where(columns[denominator], columns[denominator], np.nan)
        for name, (numerator, denominator, scale) in (RATIOS | RATES).items()
    }
    return np.stack([(columns | ratios)[name] for name in MEASURES], axis=1)


def _as_reported(values: NDArray[np.float64]) -> dict[str, float]:
    """Counts are whole numbers, and an undefined ratio is 0, as in L2SCA."""
    pairs = zip(MEASURES, np.nan_to_num(values).tolist(), strict=True)
    return {name: value if name in RATIOS or name in RATES else int(value) for name, value in pairs}


def _with_group(kept: dict[str, Any], group: dict[str, str]) -> dict[str, Any]:
    known = {"document", *(name.strip().casefold() for name in kept)}
    return {field: value for field, value in group.items() if field.casefold() not in known} | kept


def _estimates(values: NDArray[np.float64], seed: int) -> dict[str, Estimate]:
    """Percentile bootstrap over documents. A document does not count for a ratio that it leaves undefined."""
    is_defined = ~np.isnan(values)
    estimates = {}
    means = _resampled_means(values, seed) if len(values) > 1 else values
    for name, column, defined, resampled in zip(MEASURES, values.T, is_defined.T, means.T, strict=True):
        mean = float(column[defined].mean()) if defined.any() else None
        low, high = np.nanpercentile(resampled, [2.5, 97.5]).tolist() if defined.sum() > 1 else (None, None)
        estimates[name] = Estimate(mean, low, high)
    return estimates


def _resampled_means(values: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
    """[resamples, measures]. A resample is a weight for each document: how often it was drawn."""
    random, documents = np.random.default_rng(seed), len(values)
    filled, is_defined = np.nan_to_num(values), (~np.isnan(values)).astype(float)
    at_once = max(_WEIGHTS_AT_ONCE // documents, 1)
    means = []
    for done in range(0, _RESAMPLES, at_once):
        draws = random.integers(documents, size=(min(at_once, _RESAMPLES - done), documents))
        weights = np.array([np.bincount(draw, minlength=documents) for draw in draws], float)
        with np.errstate(invalid="ignore"):  # a resample may hold only undefined values
            means.append(weights @ filled / (weights @ is_defined))
    return np.concatenate(means)
