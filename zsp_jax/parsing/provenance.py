"""A preset's record of the trees that it was tuned on, and of the parsers that made them. No JAX."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from zsp_jax.errors import ZspError
from zsp_jax.files.settings import check_choice

CONSENSUS = "consensus"  # the teacher that is no preset: the agreement of the models' own heads
ANOTHER_PARSER = "another parser"  # the teacher behind a silver treebank, of which no more is known
# From least to most. A student has at least its teacher's.
SUPERVISION = ("training-free", "trained without trees", "few-shot supervised", "supervised")


@dataclass(frozen=True)
class Teacher:
    """The parser that made a corpus's trees, and the number of gold trees that it rests on."""

    name: str
    supervision: str = SUPERVISION[0]
    gold_trees: int = 0
    sha256: str = ""
    gold_corpora: Mapping[str, int] = field(default_factory=dict, hash=False)  # those trees, by corpus hash

    def __post_init__(self) -> None:
        check_choice("the teacher's supervision", self.supervision, SUPERVISION)
        if not isinstance(self.gold_corpora, Mapping):
            raise ZspError("the teacher's gold corpora are not a table of hashes and counts")
        counts = [self.gold_trees, *self.gold_corpora.values()]
        if not all(isinstance(count, int) for count in counts):
            raise ZspError("the teacher's count of gold trees is not a whole number")

    def describe(self) -> str:
        """Name the teacher, with the gold trees behind it if those are known."""
        if self.name == ANOTHER_PARSER:
            return self.name
        return f"{self.name}, which rests on {self.gold_trees or 'no'} gold trees"


@dataclass(frozen=True)
class TuningCorpus:
    """A treebank that a preset was tuned on. With a `teacher`, its trees are model-labelled."""

    name: str
    trees: int
    sha256: str
    licence: str = "not stated"
    teacher: Teacher | None = None

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "TuningCorpus":
        """Read a corpus's record from a preset's JSON."""
        return cls(**(stored | {"teacher": Teacher(**stored["teacher"])} if "teacher" in stored else stored))

    def to_dict(self) -> dict[str, Any]:
        """Give the corpus's record as JSON."""
        return {name: value for name, value in asdict(self).items() if value is not None}


def gold_corpora_behind(corpora: Sequence[TuningCorpus]) -> dict[str, int]:
    """Count the gold trees in these corpora and behind their teachers, by the hash of each gold corpus.

    A corpus that a student shares with its teacher, or one teacher with another, therefore counts once.
    """
    counts: Counter[str] = Counter()
    for corpus in corpora:
        teacher = corpus.teacher
        if teacher is None:
            own: Mapping[str, int] = {corpus.sha256: corpus.trees}
        else:  # a record that names no corpora has its trees counted apart from all others
            own = teacher.gold_corpora or {teacher.sha256: teacher.gold_trees}
        counts |= Counter(own)
    return dict(counts)


def describe_model_labelled(corpora: Sequence[TuningCorpus]) -> list[str]:
    """Say how many trees each teacher made. Teachers that parsed the same texts made those trees together."""
    texts_of = defaultdict(list)
    for corpus in corpora:
        if corpus.teacher:
            texts_of[corpus.teacher].append((corpus.sha256, corpus.trees))
    teachers_of = defaultdict(list)
    for teacher, texts in texts_of.items():
        teachers_of[tuple(texts)].append(teacher.describe())
    return [
        f"{sum(trees for _, trees in texts)} trees model-labelled by {', together with '.join(teachers)}"
        for texts, teachers in teachers_of.items()
    ]
