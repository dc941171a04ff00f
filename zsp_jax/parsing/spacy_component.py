"""A spaCy pipeline component, "zsp", that puts constituents in `doc.spans`."""

from collections.abc import Iterable, Iterator
from itertools import tee

from spacy.language import Language
from spacy.tokens import Doc, SpanGroup, Token

from zsp_jax.errors import ZspError
from zsp_jax.parsing.preset import DEFAULT_PRESET


@Language.factory(
    "zsp",
    assigns=["doc.spans"],
    requires=["token.is_sent_start"],
    default_config={
        "preset": DEFAULT_PRESET,
        "punctuation": None,
        "min_confidence": 0.0,
        "spans_key": "constituents",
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
    ) -> None:
        # spaCy imports every registered component, used or not, so JAX waits until here.
        from zsp_jax.parsing.parser import Parser

        self.parser = Parser.load(preset, punctuation=punctuation, min_confidence=min_confidence)
        self.spans_key = spans_key

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int | None = None) -> Iterator[Doc]:
        """The parser makes its own batches, across documents, so `batch_size` is ignored."""
        behind, ahead = tee((doc, _sentences(doc)) for doc in docs)
        trees = self.parser.parse_all(
            [token.text for token in tokens] for _, sentences in ahead for tokens in sentences
        )
        for doc, sentences in behind:
            group = SpanGroup(doc, name=self.spans_key, attrs={"confidence": [], "status": []})
            for tokens in sentences:
                tree = next(trees)
                group.extend([doc[tokens[start].i : tokens[end - 1].i + 1] for start, end in tree.spans])
                group.attrs["confidence"] += tree.confidence
                group.attrs["status"] += [tree.status] * len(tree.spans)
            doc.spans[self.spans_key] = group
            yield doc


def _sentences(doc: Doc) -> list[list[Token]]:
    if not doc.has_annotation("SENT_START"):
        raise ZspError('the zsp component needs sentences: add "sentencizer" or "parser" before it')
    sentences = ([token for token in sentence if not token.is_space] for sentence in doc.sents)
    return [tokens for tokens in sentences if tokens]
