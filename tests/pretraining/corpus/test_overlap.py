"""Held-out sentences stay out of a corpus, in whatever form they come."""

import json
import random
from collections import Counter

import numpy as np
import pytest
from corpus_contents import stored, write_tagged

from zsp_jax.errors import InputError
from zsp_jax.held_out import sentence_key
from zsp_jax.pretraining.corpus.overlap import GappedOverlap, Overlap
from zsp_jax.pretraining.corpus.preparation import PrepareOptions, prepare
from zsp_jax.pretraining.corpus.steps import joined
from zsp_jax.pretraining.corpus.steps.evaluation_sets import read_excluded
from zsp_jax.treebanks.tagged.context import Placed

LONG = "the baker's van didn't reach our village until well after noon"


def numbered(sentences):
    placed = [Placed(sentence.split(), ()) for sentence in sentences]
    return joined.numbered_words(joined.to_table(placed, False, Counter()))


def overlapping(held_out, sentences):
    return Overlap.of(numbered(held_out)).find_sentences(numbered(sentences)).tolist()


@pytest.mark.parametrize(
    ("held_out", "sentence", "expected"),
    [
        (LONG, "Sadly , van did n't reach our village until well past one", True),
        (LONG, "It reach our village until well after noon today", False),  # seven words
        ("Snow fell . We stayed in .", "Snow fell", True),
        ("Snow fell . Dr. Ames stayed in . It thawed .", "Dr. Ames stayed in.", True),
        ("We stayed in .", "Snow fell ! We stayed in . It thawed .", True),
        ("No .", "No ! We stayed in .", False),
        ("We met Dr. Ames .", "We met Dr. Bell .", False),
        ("वह दिन था ।", "वह दान थी ।", False),
        ("* * *", "***", True),
        ("* * *", "?", False),
    ],
)
def test_what_counts_as_overlap(held_out, sentence, expected):
    assert overlapping(["Something else .", held_out], ["Unrelated", sentence]) == [False, expected]


def test_fingerprints_agree_with_the_key_and_with_runs_of_words():
    rng = random.Random(0)
    words = ["a", "A", "b", "ab", "é", "e\u0301", "e", "\u0301", ",", "ß", "SS", "-LRB-"]
    short = [" ".join(rng.choices(words, k=rng.randint(1, 3))) for _ in range(900)]
    keys = set(map(sentence_key, short[:40]))
    assert overlapping(short[:40], short) == [sentence_key(sentence) in keys for sentence in short]

    long = [" ".join(rng.choices("xy", k=rng.randint(8, 11))) for _ in range(300)]
    runs = [{sentence[at : at + 15] for at in range(0, len(sentence) - 14, 2)} for sentence in long]
    held_out = set().union(*runs[:20])
    assert overlapping(long[:20], long) == [not held_out.isdisjoint(own) for own in runs]


def test_only_the_overlapping_clauses_of_a_document_are_marked():
    document = f"Snow fell . We stayed in ! Sadly {LONG} . It thawed ."
    marked = Overlap.of(numbered(["we stayed in", LONG])).find_clauses(numbered([document]))
    assert " ".join(np.array(document.split())[~marked]) == "Snow fell . It thawed ."


def test_a_part_with_gaps_is_found_on_request():
    parts = GappedOverlap(
        [["Brussel", "(", "Frans", ":", "Bruxelles", ")", "is", "sinds", "1830", "de", "hoofdstad", "."]]
    )
    assert "Brussel is de hoofdstad" in parts and "de hoofdstad is Brussel" not in parts


FIRST, SECOND = "Snow fell hard.", "We stayed inside."
FORMS = {
    "paragraph.txt": f"{FIRST} {SECOND} Nobody came for us until the plough did.",
    "lines.txt": f"{FIRST}\n{SECOND}\n",
    "bare-lines.txt": "snow fell hard\nwe stayed inside\n",
    "words.txt": "Snow\nfell\nhard\n\nWe\nstayed\ninside\n",
    "spaced.txt": "Snow n\nfell v\nhard a\n\nWe p\nstayed v\ninside a\n",
    "tagged.tsv": "Snow\tN\nfell\tV\nhard\tA\n.\t.\nWe\tP\nstayed\tV\ninside\tA\n",
    "table.tsv": f"id\ttext\na1\t{FIRST}\na2\t{SECOND}\n",
    "table.csv": f"id,text\n1,{FIRST} {SECOND}\n",
    "part-0001": f"id,text\n1,{FIRST}\n2,{SECOND}\n",
    "part-0002": json.dumps({"text": f"{FIRST} {SECOND}"}),
    "tokens.jsonl": json.dumps({"tokens": ["Snow", "fell", "hard", ".", "We", "stayed", "inside", "."]}),
    "gold": "(S (N Snow) (VP (V fell) (A hard)))\n(S (P We) (VP (V stayed) (A inside)))\n",
    "page.html": f"<p>{FIRST}</p><p>{SECOND}</p>",
}


@pytest.mark.parametrize("is_text", [False, True])
@pytest.mark.parametrize("name", FORMS)
def test_an_excluded_file_is_read_as_what_it_is(name, is_text, tmp_path):
    (tmp_path / name).write_text(FORMS[name])
    training_options = PrepareOptions(vocab_size=99, kind="paragraphs", cells="tokens", language="en")
    sentences, others = read_excluded(tmp_path, training_options, is_text)
    held_out = [" ".join(sentence.words) for sentence in [*sentences, *others]]
    assert overlapping(held_out, [FIRST, SECOND, "Snow fell inside."]) == [True, True, False]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("table.tsv", f"id\tbody\na1\t{FIRST}\na2\t{SECOND}\n", "body"),
        ("tagged.txt", "Snow n\nfell v\nhard\nWe p\n", "tagged.txt:3: expected 2 columns"),
    ],
)
def test_an_excluded_file_that_cannot_be_read_is_refused(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_excluded(tmp_path / name, PrepareOptions(vocab_size=99), is_text=False)


def test_dev_and_excluded_sentences_leave_training_behind_a_prefix_or_in_halves(tiny_bert, tmp_path):
    test = "Her two brothers had sold the orchard long ago"
    (tmp_path / "text.txt").write_text(f"They say {LONG}. {FIRST} {SECOND} Then {test.lower()}. Cats purr.")
    (tmp_path / "dev.txt").write_text(LONG)
    exclude = write_tagged(tmp_path / "test.tsv", "Snow fell hard . We stayed inside .", test)
    options = PrepareOptions(str(tiny_bert), language="en")
    prepared = prepare(
        [], [tmp_path / "dev.txt"], tmp_path / "data", options, [exclude], [tmp_path / "text.txt"]
    )
    assert stored(tmp_path / "data") == ["Cats purr ."] and prepared.counts["overlap"] == 4


def test_an_excluded_sentence_is_not_set_aside_either(tiny_bert, tmp_path):
    sentences = [f"boat {number} sails" for number in range(40)]
    train, test = (
        write_tagged(tmp_path / "train", *sentences),
        write_tagged(tmp_path / "test", *sentences[2:]),
    )
    prepare([train], [], tmp_path / "data", PrepareOptions(str(tiny_bert)), [test])
    assert sorted(stored(tmp_path / "data") + stored(tmp_path / "data", "dev")) == sentences[:2]


def test_a_sentence_that_is_set_aside_has_no_twin_in_training(tiny_bert, tmp_path):
    sentences = [f"{LONG} {number}" if number % 2 else f"boat {number} sails" for number in range(200)]
    twins = [variant for text in sentences for variant in (text, f"{text.upper()} .")]
    train = write_tagged(tmp_path / "train.tsv", *twins)
    counts = prepare([train], [], tmp_path / "data", PrepareOptions(str(tiny_bert))).counts
    kept, dev = stored(tmp_path / "data"), stored(tmp_path / "data", "dev")
    assert len(dev) == 10 and counts["duplicates"] == 200 and counts["overlap"] + len(kept) == 190
    assert sorted(kept) == sorted(set(sentences[::2]) - set(dev))
