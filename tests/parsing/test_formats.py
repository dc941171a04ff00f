"""What parse output carries besides the best tree, and what comes back when it is read."""

import csv
import json
from dataclasses import replace

import pytest

from zsp_jax import InputError, Tree, ZspError, __version__, read_trees, write_parses, write_report
from zsp_jax.parsing.formats import Formatter
from zsp_jax.text.sentences import Sentence

WORDS, TAGS = ("old", "men", "and", "dogs"), ("JJ", "NNS", "CC", "NNS")
SENTENCE = Sentence("b7", WORDS, ((0, 3), (4, 7), (8, 11), (12, 16)), "pets.txt")
SECOND = Tree(WORDS, ((0, 4), (1, 4)), ("NP", "NML"), TAGS, (1.0, 0.25), probability=0.25)
BEST = Tree(WORDS, ((0, 4), (0, 2)), ("NP", "NP"), TAGS, (1.0, 0.5), probability=0.5, alternatives=(SECOND,))


def written(format, tree=BEST, sentence=SENTENCE):
    formatter = Formatter(format, preset="en-tiny")
    return "".join(formatter.document(iter([formatter.render(sentence, tree)])))


def read_back(tmp_path, text):
    (tmp_path / "trees.jsonl").write_text(text, "utf-8")
    (tree,) = read_trees(tmp_path / "trees.jsonl")
    return tree


def test_a_record_comes_back_whole(tmp_path):
    tree = read_back(tmp_path, written("jsonl"))
    assert (tree, tree.alternatives) == (BEST, (SECOND,))
    assert (tree.id, tree.source, tree.offsets) == ("b7", "pets.txt", SENTENCE.offsets)
    assert (tree.confidence, tree.probability) == ((1.0, 0.5), 0.5)
    assert (tree.alternatives[0].confidence, tree.alternatives[0].probability) == ((1.0, 0.25), 0.25)
    assert tree.fields == {"preset": "en-tiny", "zsp_version": __version__}


def test_a_record_that_was_corrected_by_hand_is_still_read(tmp_path):
    record = json.loads(written("jsonl"))
    more = record | {"spans": [[3, 4], *record["spans"]], "labels": ["NP"] * 3}
    assert read_back(tmp_path, json.dumps(more)).confidence == ()
    rootless = record | {"spans": [[3, 4], [0, 2]], "confidence": [0.1, 0.2]}
    assert read_back(tmp_path, json.dumps(rootless)).confidence == (1.0, 0.2, 0.1)
    with pytest.raises(InputError, match=r'trees\.jsonl:1: "offsets"'):
        read_back(tmp_path, json.dumps(record | {"offsets": [[0, 3]]}))


def test_n_best_brackets_have_a_probability_before_each_tree():
    assert written("brackets") == f"0.5\t{BEST}\n0.25\t{SECOND}\n\n"
    alone = replace(BEST, probability=None, alternatives=())
    assert written("brackets", alone) == f"{BEST}\n"
    assert "alternatives" not in written("jsonl", alone)


@pytest.mark.parametrize("format", ["indented", "ascii", "latex", "svg", "html"])
def test_pictures_show_the_runners_up(format):
    text = written(format)
    assert text.index("probability 0.5") < text.index("probability 0.25") < text.index("NML")


def test_kept_columns_travel_even_under_a_name_that_records_use(tmp_path):
    sentence = replace(SENTENCE, document=3, fields={"genre": "news", "source": "radio", "words": 250})
    text = written("jsonl", sentence=sentence)
    assert json.loads(text)["genre"] == "news"
    tree = read_back(tmp_path, text)
    assert (tree.words, tree.source, tree.document) == (WORDS, "pets.txt", 3)
    assert sentence.fields.items() <= tree.fields.items()

    formatter = Formatter("tsv", keep=("genre",))
    header, first, _ = "".join(formatter.document(iter([formatter.render(sentence, BEST)]))).splitlines()
    assert header.endswith("\tstatus\tgenre") and first.endswith("\tok\tnews")


def test_a_carriage_return_cannot_start_a_row_with_a_formula(tmp_path):
    sentence = Sentence("a\r=1+1", ("-x\r=2+2", "y"))
    tree = Tree(sentence.words, ((0, 2),), ("NP",), ("NN", "NN"), (1.0,))
    write_parses([sentence], lambda sentences: (tree for _ in sentences), tmp_path / "phrases.csv")
    with open(tmp_path / "phrases.csv", encoding="utf-8-sig", newline="") as table:
        _, row = csv.reader(table)
    assert row[:3] == ["a\r=1+1", "NP", "'-x\r=2+2 y"]


def test_a_report_refuses_gold_trees_of_other_words(tmp_path):
    page = tmp_path / "page.html"
    quoted = [Tree.from_spans([mark, "a", "b"], [(1, 3)]) for mark in ("“", "``", "c")]
    write_report(page, quoted[:1], gold=quoted[1:2])
    before = page.read_text("utf-8")
    with pytest.raises(ZspError, match="tree 2 has other words than its gold tree"):
        write_report(page, quoted[:2], gold=quoted[1:])
    assert "F1 100.0" in before and page.read_text("utf-8") == before
