"""Each example has ¦ where a sentence ends."""

import textwrap

import pytest

from zsp_jax.errors import InputError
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
        ("es", "Vimos el mar.¦ Luego llegó el Sr. Ruiz."),
        ("pt", "Falou com J. Tavares.¦ Depois saiu."),
        ("fi", "Ostin esim. leipää kaupasta.¦ sitten lähdin.¦ 12 euroa jäi."),
    ],
)
def test_with_a_language(language, marked):
    assert_cut_as_marked(marked, language)


def test_in_paragraphs_a_line_break_ends_a_sentence():
    assert_cut_as_marked("A Dry Spell¦\nIt was hot.¦ No rain fell¦\nwe waited", kind="paragraphs")


def test_a_footnote_is_no_part_of_its_word():
    assert next(split_sentences("It froze.7 We left.")).words == ("It", "froze", ".", "7")


@pytest.mark.parametrize("kind", ["text", "lines", "tokens"])
def test_an_endless_sentence_is_refused_with_its_line(kind, monkeypatch):
    monkeypatch.setattr(running, "MAX_SENTENCE_WORDS", 1_000)
    with pytest.raises(InputError, match=":3: no sentence ends within 1,000 words"):
        list(split_sentences("Fine.\n\n" + "on and " * 600, kind))


@pytest.mark.parametrize(
    "marked",
    [
        "Otters return¦\nCouncil digs in¦\niPhone sales slow¦\n3 bridges shut¦\n“Never,” says bishop",
        "Otters return to the river after an absence of almost forty years¦\n"
        "Council says that the money for the new library has been found",
        "He moved to the U.S.¦\nPrices rose¦\nNobody cared.¦\nWe asked Dr.\nOkoye.",
        "Winter Birds¦\nFieldfares come south when the berries are gone, and they stay in\nNorfolk until the "
        "days grow longer and the ground begins to thaw\nagain.",
        "A short history of the tide mills on the eastern coast of Kent¦\n"
        "The first of them was built by monks, who needed flour for their\nguests.",
        "It was reported that\nMinister Adeyemi had\nleft for Lagos before\nTuesday.",
        "We gave it to the\nBakers.",
        "The treaty was signed in the spring of that year by officers of the U.S.\nNavy and their hosts.",
        "turn the lights off¦\nwhat is the weather like in leeds tomorrow¦\nstop¦\nplay some jazz",
        "Ulm baut¦\nGestern hat die neue\nMinisterin in Ulm eine\nweitere Brücke eröffnet.",
        "Цены снова выросли¦\nВ городе открыли мост",
        "冬天的鸟¦\n每年冬天都有很多鸟从北方飞到这里来，一直住到第二年的春天。",
    ],
    ids=range(12),
)
def test_a_line_that_was_not_wrapped_ends_a_sentence(marked):
    assert_cut_as_marked(marked)


@pytest.mark.parametrize("width", [28, 40, 72, 100, 160])
def test_wrapping_at_any_width_changes_nothing(width):
    paragraph = (
        "On Friday Anna Berg drove Peter from Oslo to Bergen, where King Harald was due to open Nordic Week. "
        "They met Professor Lund outside Hotel Norge and went on together, since the road was closed. "
    ) * 400
    wrapped = [sentence.words for sentence in split_sentences(textwrap.fill(paragraph, width))]
    assert wrapped == [sentence.words for sentence in split_sentences(paragraph)]


@pytest.mark.parametrize(
    "marked",
    [
        "Sie kam am 9. Mai mit ca. 40 Gästen bzw. Freunden an.¦ Das Fest war schön.",
        "We stayed 'cause it rained.¦ They kept singin' anyway.",
        "**It was loud.¦ We left early.**¦ Nobody minded.",
    ],
)
def test_ordinary_text_needs_no_option(marked):
    assert_cut_as_marked(marked)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It is a light-\nhouse with long-\nterm plans", "It is a lighthouse with long-term plans"),
        ("The col-\nor of pre-\nand post-war ships", "The color of pre- and post-war ships"),
        ("an Anglo-\nSaxon, 20-\nyear, face-\nto-face deal", "an Anglo-Saxon , 20-year , face-to-face deal"),
        ("THE PARLIA- \r\n  MENT HAS MET", "THE PARLIAMENT HAS MET"),
        ("the har\xad\nbour and its ware\xadhouse", "the harbour and its warehouse"),
        ("We co-\noperate.\n\nThey co-operate too.", "We co-operate . They co-operate too ."),
        ("The snow-\ngate is open.\n\nSo is that snowgate.", "The snowgate is open . So is that snowgate ."),
        ("Die Landes-\nregierung prüft Ein-\nund Ausfuhr.", "Die Landesregierung prüft Ein- und Ausfuhr ."),
    ],
    ids=range(8),
)
def test_a_word_that_a_line_break_divides_is_joined(text, words):
    assert " ".join(word for sentence in split_sentences(text) for word in sentence.words) == words


def test_a_joined_words_offsets_cover_both_halves():
    text = "A light-\nhouse shone."
    (sentence,) = split_sentences(text)
    assert [text[start:end] for start, end in sentence.offsets] == ["A", "light-\nhouse", "shone", "."]
