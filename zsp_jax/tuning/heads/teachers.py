"""Model-labelled trees of raw text, to tune on where there are no gold trees."""

from collections.abc import Sequence
from dataclasses import replace

from zsp_jax.files.reading import StrPath
from zsp_jax.models.config import DType
from zsp_jax.parsing.batching.batcher import Batcher
from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.preset import Preset
from zsp_jax.parsing.provenance import CONSENSUS, Teacher
from zsp_jax.progress import track
from zsp_jax.treebanks.gold import GoldSentence
from zsp_jax.tuning.heads.consensus import by_consensus


class Teaching:
    """Labels raw text with a teacher's trees. Its `record` of the teacher goes into the student's preset."""

    def __init__(self, teacher: Parser | Preset | StrPath, dtype: DType) -> None:
        self._parser: Parser | None = None
        self.record, self.seen_hashes = Teacher(CONSENSUS), set[str]()
        if teacher != CONSENSUS:
            self._parser = teacher if isinstance(teacher, Parser) else Parser.load(teacher, dtype=dtype)
            self.record, self.seen_hashes = self._parser.preset.as_teacher(), self._parser.preset.seen_hashes

    def label(self, sentences: Sequence[GoldSentence], student: Batcher) -> list[GoldSentence]:
        """Give the sentences the teacher's trees. Consensus is that of the `student`'s own models."""
        return _parsed_by(self._parser, sentences) if self._parser else by_consensus(student, sentences)


def _parsed_by(teacher: Parser, sentences: Sequence[GoldSentence]) -> list[GoldSentence]:
    """The sentences with the teacher's trees. It reads the punctuation in the way that suits it."""
    parsed = teacher.parse_all(sentence.tokens for sentence in sentences)
    taught = []
    for sentence, tree in zip(sentences, track(parsed, "the teacher parses", len(sentences)), strict=True):
        taught.append(replace(sentence, tree=tree.restricted_to(sentence.token_in_chart)))
    return taught
