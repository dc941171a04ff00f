"""Read what a span parser is trained on, and the dev and test trees that must stay out of it. No JAX."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from zsp_jax.errors import ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.parsing.provenance import TuningCorpus
from zsp_jax.treebanks.gold import Gold, read_gold
from zsp_jax.treebanks.layouts import folder_splits
from zsp_jax.tuning.raw_text import read_raw_text

Source = StrPath | Gold
Sources = Source | Sequence[Source]


@dataclass(frozen=True)
class Corpus:
    """A treebank to train on, or raw text for the teachers. `weight` is how often an epoch reads it."""

    sentences: Gold
    weight: float = 1.0
    licence: str = TuningCorpus.licence
    is_raw: bool = False
    is_model_labelled: bool = False  # a treebank of some other parser's trees


def read_sources(
    treebanks: Sources, silver: Sources, text: Sources, dev: Sources, held_out: Sources
) -> tuple[list[Corpus], list[Gold], list[Gold]]:
    """Read the corpora, the dev trees and the other held-out trees."""
    trees = read_treebanks(*map(_listed, (treebanks, silver, dev, held_out)))
    corpora = [Corpus(gold) for gold in trees["treebanks"]]
    corpora += [Corpus(made, is_model_labelled=True) for made in trees["silver"]]
    corpora += [Corpus(_read_unless_read(read_raw_text, each), is_raw=True) for each in _listed(text)]
    if not corpora:
        raise ZspError("there is nothing to train on: name treebanks, or `teachers` and `text`")
    return corpora, trees["dev"], trees["held_out"]


def read_treebanks(
    treebanks: Sequence[Source],
    silver: Sequence[Source],
    dev: Sequence[Source],
    held_out: Sequence[Source],
    **reading: Any,
) -> dict[str, list[Gold]]:
    """Read the trees of these four arguments of `train_parser`, with `reading` as options of `read_gold`.

    Whatever a folder is named for, its dev and test files stay out of training.
    """

    def read(sources: Sequence[Source], split: str) -> list[Gold]:
        return [_read_unless_read(read_gold, source, split=split, **reading) for source in sources]

    own_dev = _folders_with("dev", treebanks)
    unused_dev = (own_dev if dev else []) + _folders_with("dev", silver)
    tests = [*held_out, *_folders_with("test", [*treebanks, *silver, *dev])]
    return {
        "treebanks": read(treebanks, "train"),
        "silver": read(silver, "train"),
        "dev": read(dev or own_dev, "dev"),
        "held_out": read(tests, "test") + read(unused_dev, "dev"),
    }


def weighted(corpora: Sequence[Corpus], weights: Sequence[float], licences: Sequence[str]) -> list[Corpus]:
    """Give each corpus its weight and its licence. Either list may be empty."""
    for name, values in (("weights", weights), ("licences", licences)):
        if values and len(values) != len(corpora):
            raise ZspError(
                f"`{name}` needs one entry for each treebank and text: {len(corpora)}, not {len(values)}"
            )
    if not all(0 < weight <= 1000 for weight in weights):
        raise ZspError("`weights` must be above 0, and at most 1,000")
    weights = weights or [corpus.weight for corpus in corpora]
    licences = licences or [corpus.licence for corpus in corpora]
    return [
        replace(corpus, weight=weight, licence=licence)
        for corpus, weight, licence in zip(corpora, weights, licences, strict=True)
    ]


def sha256_with_tags(treebank: Gold) -> str:
    """Hash all that a span parser learns from a treebank. `Gold.sha256` leaves out the tags."""
    tags = [sentence.tree.tags for sentence in treebank.sentences]
    return hashlib.sha256(json.dumps([treebank.sha256, tags]).encode()).hexdigest()


def _listed(sources: Sources) -> Sequence[Source]:
    return [sources] if isinstance(sources, str | os.PathLike | Gold) else sources


def _folders_with(split: str, sources: Sequence[Source]) -> list[StrPath]:
    paths = dict.fromkeys(source for source in sources if not isinstance(source, Gold))
    return [path for path in paths if split in folder_splits(path)]


def _read_unless_read(read: Callable[..., Gold], source: Source, **options: Any) -> Gold:
    sentences = source if isinstance(source, Gold) else read(source, "keep", **options)
    if sentences.punctuation != "keep":
        raise ZspError('a span parser reads punctuation too, so read its trees with punctuation="keep"')
    return sentences
