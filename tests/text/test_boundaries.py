"""Each example has ¦ where a sentence ends."""

import pytest

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.text import running
from zsp_jax.text.sentences import split_sentences


def assert_cut_as_marked(marked, language=None, kind="text"):
    text = marked.replace("¦", "")
    found = [text[s.offsets[0][0] : s.offsets[-1][1]] for s in split_sentences(text, kind, language)]
    assert found == [sentence.strip() for sentence in marked.split("¦")]


@pytest.mark.parametrize(
    "marked",
    [
        "Ask Ms. Okoye or Mx. Bell.¦ They know.",
        "It took approx. 9 hours, as in Eqs. 2 and 3.¦ Fig. 5 shows why.",
        "Sato et al. [12] disagree.¦ Kim et al. (2020) do not.",
        "We won!🎉🎉¦ Now we rest.",
        "It was the '80s.¦ We sang.¦ We danced.¦ The neighbours' dog howled.",
        "He lives in 's-Heerenberg.¦ It is small.¦ The farmers' market is not.",
        'Cut a 12" board.¦ Sand it.¦ Drill a 2" hole.',
        "It broke (again.¦ We left.¦ Point a) is moot.",
        "It sank :( too bad.¦ We swam :)",
        "“Stay here.¦ Lock the door.¦ Wait for me.”¦ He left.",
        "The bridge (built in 1901. Or so) fell.¦ “Why?” she asked.",
        "She said no.¦ Everyone left.¦ See No. 5 for option C.¦ Rain followed.",
        "It was J. Okafor.¦ So was I.¦ Others were not.",
        "We moved to the U.S.¦ The U.S. Navy hired J. Smith.",
        "The dam burst in autumn.12¦ Nobody knew.[3]¦ Then it dried.",
        "Pack these:¦\n- a rope¦\n- a lamp that\n  works¦\n* Some tea¦\nThen leave.",
        "1. Wash the beans¦\n2. Soak them¦\n3) Drain them.",
        "A. Find the map¦\nB. Fold it¦\n\ni. once¦\nii. twice",
        "The prize, said the jury, was this year to go at last to\nJ. Okafor.²¦ She got a B.¦ Nobody knew.",
        "# Trains¦\nThey run late¦\n## Buses¦\nThey do not.",
        "The line was long, and nobody who stood in it knew the reason\n- or cared about it.",
        "雨停了。¦2020年很冷。",
    ],
)
def test_without_a_language(marked):
    assert_cut_as_marked(marked)


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("de", "Sie wohnt im 12. Stock.¦ Das war 1990.¦ Ihr 40. Roman erscheint bald."),
        ("hu", "A 19. században, 1848. március 15-én történt.¦ II. József már nem élt."),
        ("pl", "W 2004 r. było tam ok. 3 tys. osób.¦ Zajął 7. miejsce.¦ Było to w 2010 r.¦ Potem wyjechał."),
        ("pl", "- Kto tam? - spytał ojciec.¦ - To ja."),
        ("fr", "Il salue M. Roux.¦ « Entrez ! » dit-il."),
        ("nl", ",, Het is klaar. ''¦ Hij ging weg."),
    ],
)
def test_with_a_language(language, marked):
    assert_cut_as_marked(marked, language)


def test_in_paragraphs_a_line_break_ends_a_sentence():
    assert_cut_as_marked("A Dry Spell¦\nIt was hot.¦ No rain fell¦\nwe waited", kind="paragraphs")


def test_a_footnote_is_no_part_of_its_word():
    assert next(split_sentences("It froze.7 We left.")).words == ("It", "froze", ".", "7")


def test_a_word_that_a_line_break_divides_is_named_or_joined():
    text = "A light-\nhouse for pre-\nand post-war ships."
    with pytest.warns(ZspWarning, match="'light-'.*--dehyphenate"):
        list(split_sentences(text))
    (sentence,) = split_sentences(text, dehyphenate=True)
    assert sentence.words == ("A", "lighthouse", "for", "pre-", "and", "post-war", "ships", ".")
    assert [text[start:end] for start, end in sentence.offsets[1:3]] == ["light-\nhouse", "for"]


@pytest.mark.parametrize("kind", ["text", "lines", "tokens"])
def test_an_endless_sentence_is_refused_with_its_line(kind, monkeypatch):
    monkeypatch.setattr(running, "MAX_SENTENCE_WORDS", 1_000)
    with pytest.raises(InputError, match=":3: no sentence ends within 1,000 words"):
        list(split_sentences("Fine.\n\n" + "on and " * 600, kind))
