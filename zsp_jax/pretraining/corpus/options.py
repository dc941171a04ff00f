"""How a corpus is read and cleaned."""

from dataclasses import dataclass

from zsp_jax.errors import ZspError
from zsp_jax.text.kinds import Kind
from zsp_jax.text.opening import TextOptions
from zsp_jax.text.splitter import CellKind
from zsp_jax.training.limits import check_range
from zsp_jax.treebanks.tagged import Layout

SENTENCE_TOKENS, DOCUMENT_TOKENS = 100, 1024


@dataclass(frozen=True)
class PrepareOptions:
    """The settings of `prepare`. The tagBERT paper's are `tag_coverage=0.95` and `drop_longest=0.05`."""

    tokenizer: str | None = None  # a model's name or folder
    vocab_size: int | None = None  # or the size of a new WordPiece vocabulary
    tag_coverage: float | None = (
        None  # of the words, by the tags kept; by default only a long, rare tail goes
    )
    tag_count: int | None = None  # overrides the coverage
    min_tokens: int = 3  # both limits include the special tokens
    max_tokens: int | None = None  # what is longer is cut; by default SENTENCE_TOKENS or DOCUMENT_TOKENS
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

    documents: bool = False  # keep the sentences of a document together
    drop_longest: float = 0.0  # this share of the training sentences is dropped

    def __post_init__(self) -> None:
        if (self.tokenizer is None) == (self.vocab_size is None):
            raise ZspError("give either a tokenizer or the size of a vocabulary to train")
        for name in ("vocab_size", "max_tokens"):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name))
        if self.tag_coverage is not None and not 0 < self.tag_coverage <= 1:
            raise ZspError(f"the tag coverage is a share above 0 and at most 1, not {self.tag_coverage}")
        if not 0 <= self.drop_longest < 1:
            raise ZspError(
                f"the longest sentences to drop are a share below 1, such as 0.05, not {self.drop_longest}"
            )
        if self.drop_longest and self.documents:
            raise ZspError("the longest sentences cannot be dropped from documents, which are kept whole")
        if self.token_limit < max(3, self.min_tokens):
            raise ZspError("the token limit must be at least 3, and not below the minimum")
        if self.workers < 1 or (self.tag_count is not None and self.tag_count < 1):
            raise ZspError("the numbers of workers and of tags must be at least 1")
        _ = self.text  # which checks its own fields

    @property
    def token_limit(self) -> int:
        """The length at which a sentence or document is cut."""
        return self.max_tokens or (DOCUMENT_TOKENS if self.documents else SENTENCE_TOKENS)

    @property
    def text(self) -> TextOptions:
        """The options with which untagged text is read."""
        return TextOptions(self.kind, self.layout.encoding, self.language, self.column, self.cells)
