"""The shipped parser for any language, on clauses in several word orders. It has seen no German."""

import nltk
import pytest

from zsp_jax import Parser, Preset

pytestmark = pytest.mark.hub


@pytest.fixture(scope="module")
def parser():
    return Parser.load("multi-parser")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Er sagte, dass der Lehrer den Kindern eine Geschichte erzählt.",
            {
                ("SBAR", "dass der Lehrer den Kindern eine Geschichte erzählt"),
                ("S", "der Lehrer den Kindern eine Geschichte erzählt"),
                ("VP", "den Kindern eine Geschichte erzählt"),
            },
        ),
        (
            "Gestern hat der Minister ein neues Gesetz vorgeschlagen.",
            {("NP", "der Minister"), ("VP", "ein neues Gesetz vorgeschlagen")},
        ),
        (
            "La casa que construyó mi padre está junto al río.",
            {("SBAR", "que construyó mi padre"), ("S", "construyó mi padre"), ("NP", "mi padre")},
        ),
        ("A cidade em que nasci é pequena.", {("SBAR", "em que nasci"), ("PP", "em que"), ("VP", "nasci")}),
    ],
)
def test_a_clause_is_sound_in_any_word_order(parser, text, expected):
    nodes = nltk.Tree.fromstring(str(parser.parse(text))).subtrees()
    assert expected - {(node.label(), " ".join(node.leaves())) for node in nodes} == set()


def test_the_dependency_scheme_has_the_same_tags_and_no_verb_phrase(parser):
    text = "Der alte Mann hat seinem Enkel ein Buch geschenkt."
    flat = Parser.load(Preset.load("multi-parser").in_scheme("dependency")).parse(text)
    deep = parser.parse(text)
    assert "VP" in deep.labels and "VP" not in flat.labels and flat.tags == deep.tags
