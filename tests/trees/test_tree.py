import json
import re
from dataclasses import replace

import nltk
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tree_strategies import quick, trees

from zsp_jax.errors import ZspError
from zsp_jax.treebanks.reading import read_trees
from zsp_jax.trees.punctuation import is_punctuation, restore_punctuation, without_twins
from zsp_jax.trees.tree import Tree


@pytest.mark.parametrize(
    ("sentence", "chart_spans", "phrases"),
    [
        ("Yes , the ferry left .", [(1, 3), (1, 4)], ["the ferry left", "the ferry"]),
        ('He said " go now , " twice', [(2, 4), (1, 4)], ['said " go now , "', '" go now , "']),
        ("the ferry ( old ) left", [(0, 3), (0, 2)], ["the ferry ( old )", "the ferry"]),
        ("« a b c » d", [(0, 3), (0, 2)], ["« a b c »", "a b"]),
        ("a ) b c ( d", [(1, 3)], ["b c"]),
    ],
)
def test_punctuation_returns_to_sensible_places(sentence, chart_spans, phrases):
    words = sentence.split()
    in_chart = [not is_punctuation(word) for word in words]
    chart_tree = Tree.from_spans([word for word in words if not is_punctuation(word)], chart_spans)
    tree = restore_punctuation(chart_tree, words, in_chart)
    assert [" ".join(words[start:end]) for start, end in tree.spans] == [sentence, *phrases]


@quick
@given(trees(st.just("w")), st.data())
def test_restoring_punctuation_keeps_the_tree(chart_tree, data):
    chart_tree = replace(chart_tree, confidence=tuple(range(len(chart_tree.spans))), status="pieces")
    words = list(chart_tree.words)
    for mark in data.draw(st.text('()"«»,', max_size=10)):
        words.insert(data.draw(st.integers(0, len(words))), mark)
    in_chart = [word == "w" for word in words]
    tree = restore_punctuation(chart_tree, words, in_chart)
    assert tree.restricted_to(in_chart) == chart_tree
    assert (tree.confidence, tree.status) == (chart_tree.confidence, "pieces")
    assert tree == Tree.from_spans(words, tree.spans)
    assert not any(a < c < b < d for a, b in tree.spans for c, d in tree.spans)


@quick
@given(trees())
def test_nltk_reads_our_brackets_with_the_same_shape(tree):
    read = Tree.from_nltk(nltk.Tree.fromstring(str(tree)))
    assert (len(read.words), read.spans) == (len(tree.words), tree.spans)


@quick
@given(trees())
def test_brackets_round_trip_through_our_reader(tmp_path_factory, tree):
    if "\0" in "".join(tree.words):
        return  # no text file holds one
    path = tmp_path_factory.getbasetemp() / "round_trip.trees"
    path.write_text(f"{tree}\n", encoding="utf-8")
    (read,) = read_trees(path)
    assert read.words == tuple("".join("_" if c.isspace() else c for c in word) for word in tree.words)
    assert str(read) == str(tree)


@quick
@given(trees())
def test_trees_round_trip_through_nltk(tree):
    assert tree.to_nltk().leaves() == list(tree.words)
    assert Tree.from_nltk(tree.to_nltk()) == tree


def test_labels_tags_and_unary_chains_survive_nltk():
    theirs = nltk.Tree.fromstring("(S (NP (NNS Dogs)) (VP (VP (VBP chase) (NP (NNS cats)))))")
    ours = Tree.from_nltk(theirs)
    assert ours.spans == ((0, 3), (0, 1), (1, 3), (1, 3), (2, 3))
    assert ours.tags == ("NNS", "VBP", "NNS")
    assert ours.to_nltk() == theirs


@pytest.mark.parametrize("spans", [[(0, 2), (1, 3)], [(2, 1)], [(0, 9)], [(-1, 2)]])
def test_spans_that_make_no_tree_are_refused(spans):
    with pytest.raises(ZspError, match=re.escape(str(spans[-1]))):
        Tree.from_spans(list("abcd"), spans)


def test_indented_brackets_have_a_phrase_a_line():
    brackets = "(S (NP (DT The) (NN ferry)) (VP (VBD left) (PP (IN at) (NP (NN dawn)))) (. .))"
    tree = Tree.from_nltk(nltk.Tree.fromstring(brackets))
    lines = [
        "(S",
        "  (NP (DT The) (NN ferry))",
        "  (VP (VBD left)",
        "    (PP (IN at)",
        "      (NP (NN dawn))))",
        "  (. .))",
    ]
    assert tree.indented().splitlines() == lines
    assert [phrase[:4] for phrase in tree.phrases("NP")] == [("NP", "The ferry", 0, 2), ("NP", "dawn", 4, 5)]


def test_of_phrases_that_differ_in_a_comma_the_likelier_stays():
    spans, labels = ((0, 4), (0, 3), (0, 2), (3, 4)), ("S", "NP", "NP", "VP")
    tree = Tree(("the", "bill", ",", "passed"), spans, labels, confidence=(1, 0.45, 0.5, 0.9))
    assert without_twins(tree).spans == ((0, 4), (0, 2), (3, 4))
    assert without_twins(tree, required=[(0, 3)]) == tree


def test_spans_may_come_from_json_or_numpy_but_words_are_no_string():
    record = json.loads('{"words": ["a", "b", "c"], "spans": [[0, 3], [1, 3], [1, 3]]}')
    expected = Tree(("a", "b", "c"), ((0, 3), (1, 3)))
    assert Tree.from_spans(record["words"], record["spans"]) == expected
    assert str(Tree.from_spans(record["words"], np.array(record["spans"])).spans) == "((0, 3), (1, 3))"
    for words in ("a b c", record, [1, 2, 3]):
        with pytest.raises(ZspError, match="list of strings"):
            Tree.from_spans(words, [(1, 3)])
    with pytest.raises(ZspError, match="two whole numbers"):
        Tree.from_spans(record["words"], [0, 3])


def test_a_label_that_can_never_be_found_is_refused():
    gold = Tree.from_nltk(nltk.Tree.fromstring("(S (NP-SBJ-1 (NNS Gulls)) (VP (VBP eat) (NP (NN fish))))"))
    assert [phrase.text for phrase in gold.phrases("NP-SBJ")] == ["Gulls"]
    assert gold.phrases("PP", "NP-TMP") == []
    for label, advice in (("np", "NP"), ("pp", "PP"), ("Vp", "VP"), ("NP,PP", "one label"), ("NP PP", "one")):
        with pytest.raises(ZspError, match=advice):
            gold.phrases(label)

    parsed = replace(gold, labels=("S", "NP", "VP", "NP"), known_labels=("NP", "PP", "S", "VP"))
    assert parsed.phrases("PP") == []
    for label in ("NP-SBJ", "np", "NX"):
        with pytest.raises(ZspError, match=f"no label {label}, only NP, PP, S, VP"):
            parsed.phrases(label)
    assert replace(parsed, known_labels=("NP", "-SBJ")).phrases("NP-SBJ") == []
