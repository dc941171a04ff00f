"""How a corpus is read and cleaned. The defaults are the tagBERT paper's."""

from dataclasses import dataclass

from zsp_jax.errors import ZspError
from zsp_jax.files.settings import check_choice
from zsp_jax.text.kinds import KINDS, Kind
from zsp_jax.text.splitter import CELL_KINDS, CellKind
from zsp_jax.training.limits import check_range
from zsp_jax.treebanks.tagged import Layout


@dataclass(frozen=True)
class PrepareOptions:
    tokenizer: str | None = None  # a model's name or folder
    vocab_size: int | None = None  # or the size of a new WordPiece vocabulary
    tag_coverage: float = 0.95
    tag_count: int | None = None  # overrides the coverage
    min_tokens: int = 3  # both limits include the special tokens
    max_tokens: int = 100
    partial_overlap: bool = False
    layout: Layout = Layout()  # of tagged files; its encoding is that of untagged ones too
    exclude_word_column: int | None = None
    exclude_encoding: str | None = None
    workers: int = 1

    # For untagged text, as in `read_sentences`.
    kind: Kind | None = None
    column: str | None = None
    cells: CellKind = "text"
    language: str | None = None

    def __post_init__(self) -> None:
        if (self.tokenizer is None) == (self.vocab_size is None):
            raise ZspError("give either a tokenizer or the size of a vocabulary to train")
        for name in ("vocab_size", "max_tokens"):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name))
        if not 0 < self.tag_coverage <= 1:
            raise ZspError(f"the tag coverage is a share above 0 and at most 1, not {self.tag_coverage}")
        if self.max_tokens < max(3, self.min_tokens):
            raise ZspError("the token limit must be at least 3, and not below the minimum")
        if self.workers < 1 or (self.tag_count is not None and self.tag_count < 1):
            raise ZspError("the numbers of workers and of tags must be at least 1")
        check_choice("kind", self.kind or "text", KINDS)
        check_choice("cells", self.cells, CELL_KINDS)
