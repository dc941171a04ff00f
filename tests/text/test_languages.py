"""Whose rules split a text, and what reading needs to import."""

import json
import logging
import subprocess
import sys

import pytest

from zsp_jax.text.sentences import split_sentences

GERMAN = "Das Museum öffnet am 12. Juni wieder seine Türen."


@pytest.mark.parametrize(
    ("page", "options", "sentences", "said"),
    [
        (f"<p>{GERMAN}", {}, 1, ["language: German (de), identified from the text"]),
        (f"<p>{GERMAN}", {"default_language": "en"}, 2, ["language: English (en), that of the preset"]),
        (
            '<html lang="de-AT"><p>Am 12. Juni.',
            {"default_language": "en"},
            1,
            ["language: German (de), as the markup declares"],
        ),
        (f'<html lang="de"><p>{GERMAN}', {"language": "en"}, 2, []),
        ('<html lang="{{lang}}"><p>Ok', {}, 1, ["language: not identified, so general rules split the text"]),
    ],
    ids=range(5),
)
def test_the_option_goes_before_the_markup_the_preset_and_identification(
    page, options, sentences, said, caplog
):
    with caplog.at_level(logging.INFO, "zsp_jax"):
        assert len(list(split_sentences(page, "html", **options))) == sentences
    assert caplog.messages == said


def test_a_row_that_is_clearly_in_another_language_has_its_own_rules():
    texts = [GERMAN] * 5 + ["Am 3. Mai.", "We didn't like the museum at all."]
    sentences = list(split_sentences(json.dumps(texts), "json"))
    assert len(sentences) == len(texts) and sentences[-1].words[1:3] == ("did", "n't")


def test_given_words_need_no_library_of_text():
    program = (
        "import sys, zsp_jax.cli.options.sentences\n"
        "from zsp_jax.text.sentences import as_sentence, split_sentences\n"
        "as_sentence(['a'], 1, 'en'), as_sentence({'words': ['a']}, 1, 'en')\n"
        "list(split_sentences('a b', 'tokens'))\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    libraries = "icu4py langcodes pycld2 pysubs2 selectolax sentencex spellchecker wcwidth"
    assert set(libraries.split()).isdisjoint(loaded.split())
