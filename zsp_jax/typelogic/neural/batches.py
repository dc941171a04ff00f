"""Lay sentences and their frames out as arrays. A row may hold several."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from zsp_jax.tokens import rows as token_rows
from zsp_jax.tokens.packing import Placement
from zsp_jax.tokens.tokenized import TokenizedSentences
from zsp_jax.typelogic.nets import Link
from zsp_jax.typelogic.neural.encoding import Encoded
from zsp_jax.typelogic.neural.frames import PAD_ID, SEP_ID, Frame
from zsp_jax.typelogic.neural.network import Places, Source
from zsp_jax.typelogic.neural.pointing import NOWHERE, pointer_targets

SYMBOLS_PER_TOKEN = 2  # in parsing, a row has room for half as many tokens as symbols
_SYMBOLS_PER_LINK = 4  # half of a frame's symbols are atoms, and a link takes two
_MAX_WEIGHED_SIZE = 32


class Example(NamedTuple):
    """A sentence and a frame. Only links that offer a choice are listed, one atom name after another."""

    sentence: Encoded
    symbols: Int[np.ndarray, " symbols"]
    positives: Int[np.ndarray, " links"]  # indices into `symbols`
    negatives: Int[np.ndarray, " links"]
    sizes: Int[np.ndarray, " names"]  # how many links each atom name has
    gold: Int[np.ndarray, " links"]  # each positive's partner, as an index into `negatives`; or -1
    deciders: Int[np.ndarray, " symbols"]  # see `pointer_targets`

    @classmethod
    def of(
        cls, sentence: Encoded, frame: Frame, names: Sequence[str], links: Sequence[Link] = ()
    ) -> "Example":
        """Make a training example from a sentence and its frame.

        `frame` must pass the count check. A symbol that is not in `names` is read as padding.
        """
        positives: list[int] = []
        negatives: list[int] = []
        sizes = []
        for positive_atoms, negative_atoms in frame.link_groups():
            if len(positive_atoms) > 1:
                positives += positive_atoms
                negatives += negative_atoms
                sizes.append(len(positive_atoms))
        symbols, places, partner = frame.symbols(), np.array(frame.atom_places()), dict(links)
        return cls(
            sentence,
            np.array([names.index(name) if name in names else PAD_ID for name in symbols]),
            places[positives],
            places[negatives],
            np.array(sizes, int),
            np.array([negatives.index(partner[atom]) if links else -1 for atom in positives], int),
            pointer_targets(frame, links) if links else np.full(len(symbols), NOWHERE),
        )

    @property
    def room(self) -> int:
        """How much of a row it needs, in symbols."""
        return max(len(self.symbols), SYMBOLS_PER_TOKEN * len(self.sentence.subwords.ids))


class Batch(NamedTuple):
    """Packed rows of tokens, type symbols and links, for the proof-net parser."""

    ids: Int[np.ndarray, "rows tokens"]
    positions: Int[np.ndarray, "rows tokens"]
    source: Source
    symbols: Int[np.ndarray, "rows symbols"]
    places: Places
    following: Int[np.ndarray, "rows symbols"]  # the decoder's targets; -1 where there is none
    deciders: Int[np.ndarray, "rows symbols"]  # the pointer's targets: the words that decide those symbols
    positives: Int[np.ndarray, "rows links"]
    negatives: Int[np.ndarray, "rows links"]
    allowed: Bool[np.ndarray, "rows links links"]  # same sentence, same atom name
    gold: Int[np.ndarray, "rows links"]


def lay_out_tokens(
    rows: Sequence[Sequence[Encoded]], height: int, tokens: int
) -> tuple[np.ndarray, np.ndarray, Source]:
    """Token ids, positions and the source, for `height` rows of `tokens` tokens."""
    sentences = list(chain.from_iterable(rows))
    tokenized = TokenizedSentences.of([sentence.subwords for sentence in sentences])
    members = np.split(np.arange(len(sentences)), np.cumsum([len(row) for row in rows]))
    placement = Placement.of([row.tolist() for row in members], tokenized.lengths.tolist())
    packed = token_rows.lay_out(tokenized, placement, (height, tokens))

    # Symbols find their tokens by the sentence's number within its row.
    numbers = np.concatenate([np.arange(1, len(row) + 1, dtype=np.int32) for row in rows])
    segments = packed.spread(np.repeat(numbers, tokenized.lengths))
    states = np.zeros((*segments.shape, 0), np.float32)
    if sentences[0].states is not None:
        states = packed.spread(np.concatenate([np.asarray(sentence.states) for sentence in sentences]))
    source = Source(states, segments, packed.spread(tokenized.labels + 1))  # type: ignore[arg-type]
    return packed.rows.ids, packed.rows.positions, source


def lay_out(rows: Sequence[Sequence[Example]], height: int, size: int, tokens: int | None = None) -> Batch:
    """Lay out rows of examples as a batch of `height` rows, each of `size` symbols and `tokens` tokens."""
    symbols, segments, positions, words, offsets, following = np.zeros((6, height, size), np.int32)
    positives, negatives, names, gold = np.zeros((4, height, size // _SYMBOLS_PER_LINK), np.int32)
    following[:] = gold[:] = -1
    deciders = np.full_like(following, NOWHERE)
    sentences = []
    for row, examples in enumerate(rows):
        sentences.append([example.sentence for example in examples])
        start = link = 0
        for segment, example in enumerate(examples, 1):
            index, separators = np.arange(len(example.symbols)), example.symbols == SEP_ID
            place = row, slice(start, start + len(index))
            symbols[place], segments[place], positions[place] = example.symbols, segment, index
            words[place] = separators.cumsum()
            offsets[place] = index - np.maximum.accumulate(index * separators)
            following[place][:-1] = example.symbols[1:]
            deciders[place][:-1] = example.deciders[1:]

            place = row, slice(link, link + len(example.positives))
            positives[place], negatives[place] = example.positives + start, example.negatives + start
            names[place] = np.repeat(np.arange(len(example.sizes)) + link + 1, example.sizes)
            gold[place] = np.where(example.gold < 0, -1, example.gold + link)
            start, link = start + len(index), link + len(example.positives)
    allowed = (names[:, :, None] == names[:, None, :]) & (names[:, :, None] > 0)
    token_arrays = lay_out_tokens(sentences, height, tokens or size // SYMBOLS_PER_TOKEN)
    places = Places(segments, positions, words, offsets)  # type: ignore[arg-type]
    return Batch(*token_arrays, symbols, places, following, deciders, positives, negatives, allowed, gold)


class LossWeights(NamedTuple):
    """The weight in the loss of each symbol and each link of a batch."""

    symbols: Float[np.ndarray, "rows symbols"]
    links: Float[np.ndarray, "rows links"]


def loss_weights(batch: Batch) -> LossWeights:
    """Weights that turn a mean over symbols, and one over links, into the paper's two losses.

    Its symbol loss is divided by the size of a batch padded to the longest frame. Its link loss is a mean
    within each size of matrix, summed over the sizes.
    """
    targets = batch.following >= 0
    padded = int(batch.places.segments.max(axis=1).sum()) * int(batch.places.positions.max())
    sizes = batch.allowed.sum(axis=-1)
    weighed = (sizes > 0) & (sizes <= _MAX_WEIGHED_SIZE)
    links = weighed * (sizes > 0).sum() / np.bincount(sizes.ravel())[sizes]
    return LossWeights((targets * targets.sum() / padded).astype(np.float32), links.astype(np.float32))
