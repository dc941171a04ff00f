"""A spaCy pipeline component, "zsp", that puts constituents in `doc.spans`."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup, Token

from zsp_jax.errors import ZspError
from zsp_jax.parsing.preset import DEFAULT_PRESET
from zsp_jax.trees.tree import Tree

if TYPE_CHECKING:
    from zsp_jax.parsing.parser import Parser


@Language.factory(
    "zsp",
    assigns=["doc.spans"],
    requires=["token.is_sent_start"],
    default_config={
        "preset": DEFAULT_PRESET,
        "punctuation": None,
        "min_confidence": 0.0,
        "spans_key": "constituents",
        "dtype": "float32",
    },
)
class Constituents:
    """Each sentence's phrases, parents first. The group's attrs give each one's confidence and status."""

    def __init__(
        self,
        nlp: Language,
        name: str,
        preset: str,
        punctuation: str | None,
        min_confidence: float,
        spans_key: str,
        dtype: str = "float32",
    ) -> None:
        self._settings: dict[str, Any] = {
            "preset": preset,
            "punctuation": punctuation,
            "min_confidence": min_confidence,
            "dtype": dtype,
        }
        self.spans_key = spans_key
        self._parser: Parser | None = None
        self._loaded_in: int | None = None
        self.parser  # noqa: B018  # a wrong setting is refused now, not at the first document

    @property
    def parser(self) -> "Parser":
        # spaCy imports every registered component, used or not, so JAX waits until here.
        from zsp_jax.parsing.parser import Parser

        if self._parser is None:
            self._parser, self._loaded_in = Parser.load(**self._settings), os.getpid()
        if self._loaded_in != os.getpid():
            raise ZspError(
                "JAX cannot run in a forked process: use n_process=1, which already uses every device, "
                'or first call multiprocessing.set_start_method("spawn")'
            )
        return self._parser

    def __getstate__(self) -> dict[str, Any]:
        """A worker process gets the settings, and loads the models itself."""
        return self.__dict__ | {"_parser": None}

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int | None = None) -> Iterator[Doc]:
        """The parser makes its own batches, across documents, so `batch_size` is ignored."""
        waiting: deque[tuple[Doc, list[list[Token]]]] = deque()

        def all_words() -> Iterator[list[str]]:
            for doc in docs:
                waiting.append((doc, _sentences(doc)))
                for tokens in waiting[-1][1]:
                    yield [token.text for token in tokens]

        trees: list[Tree] = []
        for tree in self.parser.parse_all(all_words()):
            trees.append(tree)
            while waiting and len(waiting[0][1]) <= len(trees):
                doc, sentences = waiting.popleft()
                yield self._annotate(doc, sentences, trees[: len(sentences)])
                del trees[: len(sentences)]
        for doc, _ in waiting:  # documents at the end that have no words
            yield self._annotate(doc, [], [])

    def _annotate(self, doc: Doc, sentences: list[list[Token]], trees: list[Tree]) -> Doc:
        group = SpanGroup(doc, name=self.spans_key, attrs={"confidence": [], "status": []})
        for tokens, tree in zip(sentences, trees, strict=True):
            for (start, end), label in zip(tree.spans, tree.labels or [""] * len(tree.spans), strict=True):
                group.append(Span(doc, tokens[start].i, tokens[end - 1].i + 1, label))
            group.attrs["confidence"] += tree.confidence
            group.attrs["status"] += [tree.status] * len(tree.spans)
            for token, tag in zip(tokens, tree.tags, strict=False):
                token.tag_ = token.tag_ or tag  # a tagger earlier in the pipeline keeps its tags
        doc.spans[self.spans_key] = group
        return doc


def _sentences(doc: Doc) -> list[list[Token]]:
    if not doc.has_annotation("SENT_START"):
        raise ZspError('the zsp component needs sentences: add "sentencizer" or "parser" before it')
    sentences = []
    for sentence in doc.sents:
        if tokens := [token for token in sentence if not token.is_space]:
            sentences.append(tokens)
    return sentences
