"""The shipped English parsers, on the kinds of sentence that treebanks have few of."""

import nltk
import pytest

from zsp_jax import Parser

pytestmark = pytest.mark.hub


@pytest.fixture(scope="module", params=["en-parser", "en-parser-fast"])
def parser(request):
    return Parser.load(request.param, function_tags=True)


def phrases(tree):
    """The phrases and tagged words, each with its function tags and without them."""
    nodes = nltk.Tree.fromstring(str(tree)).subtrees()
    return {
        (label, " ".join(node.leaves()))
        for node in nodes
        for label in (node.label(), node.label().split("-")[0])
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Wait!", {("S", "Wait !"), ("VP", "Wait"), ("VB", "Wait")}),
        ("Quietly", {("ADVP", "Quietly"), ("RB", "Quietly")}),
        ("Birds sing.", {("NP-SBJ", "Birds"), ("VP", "sing")}),
        ("She sold a clock that never stops.", {("WHNP", "that"), ("SBAR", "that never stops")}),
        ("The roof, which was old, leaked.", {("WHNP", "which")}),
        ("The film we saw was long.", {("SBAR", "we saw"), ("S", "we saw")}),
        (
            '"Prices will fall," said the minister.',
            {("SINV", '" Prices will fall , " said the minister .'), ("NP-SBJ", "the minister")},
        ),
        ('"Are you ready?" he asked.', {("NP-SBJ", "he"), ("NP-SBJ", "you"), ("ADJP-PRD", "ready")}),
        ("Which train did you take?", {("SBARQ", "Which train did you take ?"), ("WHNP", "Which train")}),
        ("Ana drove to Porto on Friday.", {("TO", "to"), ("PP", "to Porto"), ("PP-TMP", "on Friday")}),
    ],
)
def test_a_rare_kind_of_sentence_gets_its_phrases(parser, text, expected):
    assert expected - phrases(parser.parse(text)) == set()


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("Strong wind delays the morning ferry.", "STRONG WIND DELAYS THE MORNING FERRY."),
        ('"The shop is closed," the owner said.', "“The shop is closed,” the owner said."),
        ("The mill (a small one) closed.", "The mill \uff08a small one\uff09 closed."),
    ],
    ids=["capitals", "curly quotes", "full-width brackets"],
)
def test_another_way_of_typing_gives_the_same_tree(parser, usual, other):
    first, second = parser.parse(usual), parser.parse(other)
    assert (second.spans, second.labels, second.tags) == (first.spans, first.labels, first.tags)
    assert "".join(second.words) == other.replace(" ", "")
