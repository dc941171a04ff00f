"""A spaCy pipeline component, "zsp", that puts constituents in `doc.spans` and in benepar's attributes."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import regex
from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup

from zsp_jax.errors import ZspError
from zsp_jax.parsing.preset import DEFAULT_PRESET
from zsp_jax.parsing.spacy_attributes import SPANS_KEY, register_attributes
from zsp_jax.text.segmentation import UNSPACED, find_words
from zsp_jax.treebanks.tagsets import PENN_TAGS, UNIVERSAL_TAGS
from zsp_jax.trees.tree import Tree

if TYPE_CHECKING:
    from zsp_jax.parsing.parser import Parser

_UNSPACED = regex.compile(UNSPACED)


@Language.factory(
    "zsp",
    assigns=[
        "doc.spans",
        "token.tag",
        *(f"span._.{name}" for name in ("labels", "parse_string", "constituents", "children", "parent")),
        *(f"token._.{name}" for name in ("labels", "parse_string", "parent")),
    ],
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
    """The spaCy component, which parses each sentence and stores its phrases as a span group.

    Each sentence's phrases, parents first. The group's attrs give each one's confidence and status.
    """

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
        self._language = nlp.lang
        self._parser: Parser | None = None
        self._loaded_in: int | None = None
        self.parser  # noqa: B018  # a wrong setting is refused now, not at the first document
        register_attributes()

    @property
    def parser(self) -> "Parser":
        """The parser, which is loaded on first use in each process."""
        # spaCy imports every registered component, used or not, so JAX waits until here.
        from zsp_jax.parsing.parser import Parser

        if self._parser is None:
            self._parser, self._loaded_in = Parser.load(**self._settings), os.getpid()
        if self._loaded_in != os.getpid():
            raise ZspError("JAX cannot run in a forked process: use n_process=1, which uses every device")
        return self._parser

    def __getstate__(self) -> dict[str, Any]:
        """A worker process gets the settings, and loads the models itself."""
        return self.__dict__ | {"_parser": None}

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int | None = None) -> Iterator[Doc]:
        """Parse a stream of documents. The parser makes its own batches, so `batch_size` is ignored."""
        waiting: deque[tuple[Doc, list[list[Span]]]] = deque()

        def all_words() -> Iterator[list[str]]:
            for doc in docs:
                waiting.append((doc, _sentences(doc, self._language)))
                for words in waiting[-1][1]:
                    yield [word.text for word in words]

        trees: list[Tree] = []
        for tree in self.parser.parse_all(all_words()):
            trees.append(tree)
            while waiting and len(waiting[0][1]) <= len(trees):
                doc, sentences = waiting.popleft()
                yield self._annotate(doc, sentences, trees[: len(sentences)])
                del trees[: len(sentences)]
        for doc, _ in waiting:  # documents at the end that have no words
            yield self._annotate(doc, [], [])

    def _annotate(self, doc: Doc, sentences: list[list[Span]], trees: list[Tree]) -> Doc:
        group = SpanGroup(doc, name=self.spans_key, attrs={"confidence": [], "status": []})
        for words, tree in zip(sentences, trees, strict=True):
            for (start, end), label in zip(tree.spans, tree.labels or [""] * len(tree.spans), strict=True):
                group.append(Span(doc, words[start].start, words[end - 1].end, label))
            group.attrs["confidence"] += tree.confidence
            group.attrs["status"] += [tree.status] * len(tree.spans)
            for word, tag in zip(words, tree.tags, strict=False):
                _tag_tokens(word, tag)
        doc.spans[self.spans_key] = group
        doc.user_data[SPANS_KEY] = self.spans_key
        return doc


def _sentences(doc: Doc, language: str) -> list[list[Span]]:
    if not doc.has_annotation("SENT_START"):
        raise ZspError('the zsp component needs sentences: add "sentencizer" or "parser" before it')
    return list(filter(None, (_words(sentence, language) for sentence in doc.sents)))


def _words(sentence: Span, language: str) -> list[Span]:
    """Join the tokens that are one word to the parser, such as the five of mother-in-law."""
    ours = find_words(sentence.text, language, sentence.start_char)
    inside_a_word = {place for start, end in ours for place in range(start + 1, end)}
    words: list[Span] = []
    for token in sentence:
        if token.is_space:
            continue
        # In a script without spaces, two segmenters may seldom agree, and spaCy's is the user's choice.
        goes_on = words and token.idx in inside_a_word and not _UNSPACED.match(token.text)
        start = words.pop().start if goes_on and words[-1].end_char == token.idx else token.i
        words.append(sentence.doc[start : token.i + 1])
    return words


def _tag_tokens(word: Span, tag: str) -> None:
    """Each part of a word has its tag, but for hyphens. A tagger earlier in the pipeline keeps its tags."""
    hyphen_tag = "HYPH" if tag in PENN_TAGS else "PUNCT" if tag in UNIVERSAL_TAGS else tag
    for token in word:
        token.tag_ = token.tag_ or (hyphen_tag if len(word) > 1 and token.text == "-" else tag)
