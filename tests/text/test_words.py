import re
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tree_strategies import quick, texts

from zsp_jax.errors import ZspError
from zsp_jax.files.reading import read_lines
from zsp_jax.text import segmentation as text_module
from zsp_jax.text.languages import identify_language
from zsp_jax.text.segmentation import split_words
from zsp_jax.text.sentences import as_sentence, read_sentences, split_sentences
from zsp_jax.treebanks.conllu import read_conllu


@pytest.mark.parametrize(
    "expected",
    [
        "The| beekeeper|'s| van| ca|n't| start|.",
        "They| should|n’t|’ve| paid| $|1,000.50| (|3.5|%|)| at| 10:30|!",
        "Dr.| J.| O'Brien|,| a| well-known| vet|,| left| the| U.S.",
        '"|Go| home|.| Now|.|"| he| said|...',
        "Qu'|a|-t-il| dit| aujourd'hui| à| l’|école|\xa0?",
        "See| https://example.org/a?b=1|,| or| me@example.org| :-)",
        "12\xa0500| pen(s)| at| -3| 👨\u200d👩\u200d👧|🇪🇺",
        'צה"ל| הודיע|.',
        "我们|昨天|在|北京|。",
        "ฉัน|กิน|ข้าว",
    ],
)
def test_words_follow_treebank_conventions(expected):
    assert split_words(expected.replace("|", "")) == [word.strip() for word in expected.split("|")]


def test_a_language_turns_off_the_rules_of_others():
    assert split_words("twee auto's", "nl") == ["twee", "auto's"]
    assert split_words("D'Angelo's", "en") == ["D'Angelo", "'s"]


@pytest.mark.parametrize("code", ["en", "EN", "en-GB", "en_US.UTF-8", "eng"])
def test_a_language_is_known_by_any_of_its_codes(code):
    assert split_words("D'Arcy won't", code) == ["D'Arcy", "wo", "n't"]


@pytest.mark.parametrize("code", ["de-CH", "deu", "ger"])
def test_the_code_reaches_the_sentence_splitter(code):
    assert len(list(split_sentences("Tee bzw. Kaffee gibt es am 9. Mai.", language=code))) == 1


def test_a_colon_joins_a_suffix_only_where_that_is_the_spelling():
    assert split_words("YK:n ja NATO:ssa", "fi") == ["YK:n", "ja", "NATO:ssa"]
    assert split_words("FN:s S:t Olof", "sv") == ["FN:s", "S:t", "Olof"]
    assert split_words("NB:see", "en") == ["NB", ":", "see"]


def test_japanese_is_segmented_by_mecab():
    pytest.importorskip("fugashi")
    assert split_words("彼女は本を読んでいた。") == ["彼女", "は", "本", "を", "読ん", "で", "い", "た", "。"]


@pytest.mark.parametrize("language", ["eu", "hu", "ko", "pl", "sv"])
def test_words_agree_with_universal_dependencies(corpora, language):
    def boundaries(words):
        return set(pairwise([0, *accumulate(len(word.replace(" ", "")) for word in words)]))

    path = corpora / "panel" / f"{language}.dev.conllu"
    raw = [line.removeprefix("# text = ") for _, line in read_lines(path) if line.startswith("# text = ")]
    gold = [boundaries(row.form for row in sentence.rows) for sentence in read_conllu(path)]
    found = [boundaries(split_words(text, language)) for text in raw]
    matched = sum(len(ours & theirs) for ours, theirs in zip(found, gold, strict=True))
    assert 2 * matched / sum(map(len, found + gold)) > 0.98


def test_sentences_end_at_stops_and_blank_lines_but_not_at_line_breaks():
    text = "A title\n\nDr. Lee left at\nnoon. מה שלומך? 雨だ。「晴れた。」と言う。"
    found = [text[s.offsets[0][0] : s.offsets[-1][1]] for s in split_sentences(text)]
    assert found == ["A title", "Dr. Lee left at\nnoon.", "מה שלומך?", "雨だ。", "「晴れた。」と言う。"]


def test_an_endless_paragraph_loses_nothing_where_it_is_buffered():
    text = "".join(f"Ferry number {number} leaves\nbefore dawn. " for number in range(4000))
    sentences = list(split_sentences(text))
    assert [s.words for s in sentences] == [
        ("Ferry", "number", str(number), "leaves", "before", "dawn", ".") for number in range(4000)
    ]
    assert all(text[slice(*s.offsets[2])] == s.words[2] for s in sentences)


@quick
@given(texts, st.sampled_from([None, "en", "fr", "ja", "sw"]))
def test_words_are_substrings_that_cover_all_but_white_space(text, language):
    sentences = list(split_sentences(text, language=language))
    words = [word for sentence in sentences for word in sentence.words]
    covered = [text[start:end] for sentence in sentences for start, end in sentence.offsets]
    assert all(sentence.words for sentence in sentences) and all(map(str.strip, words))
    assert "".join("".join(covered).split()) == "".join(text.split())
    for word, written in zip(words, covered, strict=True):
        is_joined = "\n" in written or "\xad" in written
        assert word == written or (
            is_joined and re.sub(r"[-\s\xad]", "", written) == re.sub(r"[-\xad]", "", word)
        )


@pytest.mark.parametrize(
    "expected",
    [
        "We| could|n`t| find| Ada|´s| key| and| they|‘re| late|.",
        "You|re| right|,| she| does|nt| know| what|s| wrong| and| I|ve| left|.",
        "IT| IS|NT| FAIR|.| Its| shell| is| well| made|,| and| we| were| ill|.",
        "You| can|not|.| I| wan|na| go| and| we| got|ta|.",
        "Tell| 'em| we| were| nothin’| ’til| '09|.",
        "They| played| rock| 'n'| roll| in| the| ‘70s|,| singin'| and| goin'| home|.",
        "The| '|cause|'| of| it| was| the| word| '|cousin|'|.",
        "She| said| ‘|keep| walkin’| home|’| to| the| boys|'| dog|.",
        "He| asked| for| '|one| more| napkin|'| at| the| bar|.",
    ],
)
def test_english_as_people_type_it(expected):
    assert split_words(expected.replace("|", "")) == [word.strip() for word in expected.split("|")]


@pytest.mark.parametrize(
    "expected",
    [
        "Im| Winter| fährt| die| Fähre| ggf.| später|.",
        "C'|est| la| maison| dont| l´|entrée| est| fermée|.",
        "Mijn| zus| heeft| drie| foto's| van| het| huis| gemaakt|.",
    ],
)
def test_the_language_of_a_sentence_is_identified(expected):
    text, words = expected.replace("|", ""), [word.strip() for word in expected.split("|")]
    assert split_words(text) == words and list(as_sentence(text).words) == words


def test_a_german_word_stays_whole_in_text_too_short_to_identify():
    assert identify_language("Ich bin im Haus.") is None
    assert split_words("Ich bin im Haus.") == ["Ich", "bin", "im", "Haus", "."]


def test_a_german_line_in_an_english_file_keeps_its_words(tmp_path):
    lines = ["The keeper said that the ferry would leave with the tide."] * 9 + ["Wir essen heute im Garten."]
    (tmp_path / "mixed.txt").write_text("\n".join(lines))
    *_, german = read_sentences(tmp_path / "mixed.txt", "lines")
    assert german.words == ("Wir", "essen", "heute", "im", "Garten", ".")


@pytest.mark.parametrize("code", ["jp", "English", "und"])
def test_an_unknown_code_is_refused(code):
    with pytest.raises(ZspError, match=f"'{code}' is not a language code"):
        split_words("won't", code)


def test_japanese_without_mecab_is_refused_but_a_name_within_english_is_not(monkeypatch):
    monkeypatch.setattr(text_module, "_load_japanese_tagger", lambda: None)
    with pytest.raises(ZspError, match=r"pip install 'zsp-jax\[ja\]'"):
        list(split_sentences("猫が窓の外を見ていた。"))
    assert split_words("The film is called ひまわり in Japan.")[4] == "ひまわり"
    assert split_words("北京大学")[0].startswith("北京")
