"""Model-labelled trees of raw text, to tune on where there are no gold trees."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zsp_jax.files.reading import StrPath
from zsp_jax.models.config import DType
from zsp_jax.parsing.batching.batcher import Batcher, SentenceFunction, map_arrays
from zsp_jax.parsing.charts.cky import cky
from zsp_jax.parsing.inputs.sentences import chart_lengths
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.preset import CONSENSUS, Preset, Teacher
from zsp_jax.progress import track
from zsp_jax.treebanks.gold import GoldSentence
from zsp_jax.trees.tree import Tree
from zsp_jax.tuning.heads import vote
from zsp_jax.tuning.heads.candidates import candidates, member_trees


class Teaching:
    """Labels raw text with a teacher's trees. Its `record` of the teacher goes into the student's preset."""

    def __init__(self, teacher: Parser | Preset | StrPath, dtype: DType) -> None:
        self._parser: Parser | None = None
        self.record, self.seen_hashes = Teacher(CONSENSUS), set[str]()
        if teacher != CONSENSUS:
            self._parser = teacher if isinstance(teacher, Parser) else Parser.load(teacher, dtype=dtype)
            self.record, self.seen_hashes = Teacher.of(self._parser.preset), self._parser.preset.seen_hashes

    def label(self, sentences: Sequence[GoldSentence], student: Batcher) -> list[GoldSentence]:
        """Give the sentences the teacher's trees. Consensus is that of the `student`'s own heads."""
        return _parsed_by(self._parser, sentences) if self._parser else _by_consensus(student, sentences)


def _parsed_by(teacher: Parser, sentences: Sequence[GoldSentence]) -> list[GoldSentence]:
    """The sentences with the teacher's trees. It reads the punctuation in the way that suits it."""
    parsed = teacher.parse_all(sentence.tokens for sentence in sentences)
    taught = []
    for sentence, tree in zip(sentences, track(parsed, "the teacher parses", len(sentences)), strict=True):
        taught.append(replace(sentence, tree=tree.restricted_to(sentence.token_in_chart)))
    return taught


def _by_consensus(batcher: Batcher, sentences: Sequence[GoldSentence]) -> list[GoldSentence]:
    """The sentences with the tree that most candidates agree on: every head, under the vote's scores."""
    depth = max(member.layer for member in batcher.ensemble.members)
    voters = Ensemble.of(candidates(batcher.models, vote.SCORES, depth))
    lengths, votes = chart_lengths(sentences), []
    for spans, length in zip(member_trees(batcher.for_ensemble(voters), sentences), lengths, strict=True):
        votes.append(np.zeros((1, length + 1, length + 1), np.float32))
        np.add.at(votes[-1][0], (spans[..., 0], spans[..., 1]), 1)

    winners = map_arrays(
        SentenceFunction(lambda _, length, votes: cky(votes[0], length)[0], 1), lengths, votes
    )
    taught = []
    for sentence, length, (starts, ends) in zip(sentences, lengths, winners, strict=True):
        phrases = zip(starts[: length - 1].tolist(), ends[: length - 1].tolist(), strict=True)
        taught.append(replace(sentence, tree=Tree.from_spans(sentence.tree.words, phrases)))
    return taught
