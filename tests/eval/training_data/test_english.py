"""The English corpora's repairs and their one convention, the derived sentences, and the raw text."""

import gzip

import pytest

from eval.training_data import raw_text
from eval.training_data.english.build import CORPORA, convert
from eval.training_data.english.derived import derive
from eval.training_data.nodes import parse
from eval.training_data.treebank_files import Source, Treebank
from zsp_jax.held_out import sentence_key

BY_NAME = {corpus.name: corpus for corpus in CORPORA}
CASES = {
    "MASC's brackets, slashes and markup": (
        "masc",
        "(NP (CODE <p>) (NP (NN tea$$coffee)) (CODE -LRB-) (ADJP (JJ free)) (CODE -RRB-))",
        "(NP (NP (NN tea/coffee)) (PRN (-LRB- -LRB-) (ADJP (JJ free)) (-RRB- -RRB-)))",
    ),
    "a false start": (
        "masc",
        "(S (EDITED (NP (PRP I))) (, ,) (NP-SBJ (PRP we)) (VP (VBD left)) (. .))",
        "(S (NP-SBJ (PRP we)) (VP (VBD left)) (. .))",
    ),
    "traces, NML, hyphens and the tag of to": (
        "craft",
        "(S (NP-SBJ-1 (NML (JJ wild) (HYPH -) (NN type)) (NNS mice)) (VP (VBD were) (VP (VBN moved) "
        "(NP (-NONE- *-1)) (PP-DIR (IN to) (NP (NNS cages))))) (. .))",
        "(S (NP-SBJ (JJ wild-type) (NNS mice)) (VP (VBD were) (VP (VBN moved) "
        "(PP-DIR (TO to) (NP (NNS cages))))) (. .))",
    ),
    "GUM's relative pronoun": (
        "gum",
        "(NP (NP (NNS boats)) (SBAR (NP (WDT that)) (S (VP (VBP sink)))))",
        "(NP (NP (NNS boats)) (SBAR (WHNP (WDT that)) (S (VP (VBP sink)))))",
    ),
    "GENIA's bare object": (
        "genia",
        "(NP (NP (NN growth)) (PP (IN in) (NNS cells)))",
        "(NP (NP (NN growth)) (PP (IN in) (NP (NNS cells))))",
    ),
}


@pytest.mark.parametrize(("corpus", "line", "expected"), CASES.values(), ids=CASES)
def test_repairs(corpus, line, expected):
    trees, dropped = convert(BY_NAME[corpus], [line], split_hyphens=False)
    assert ([str(tree) for tree in trees], dropped) == ([expected], {})


def test_an_unsound_tree_is_dropped_and_counted():
    trees, dropped = convert(BY_NAME["gum"], ["(NP (NNS Prices) (VBD fell))"], split_hyphens=False)
    assert (trees, dropped) == ([], {"finite verb outside a verb phrase": 1})


def test_questions_are_derived_from_statements():
    lines = [
        "(S (NP-SBJ (DT The) (NN pilot)) (VP (VBD painted) (NP (DT the) (NN boat))) (. .))",
        "(S (NP-SBJ (PRP We)) (VP (MD will) (VP (VB paint) (NP (DT the) (NN door)))) (. .))",
        "(S (NP-SBJ (DT The) (NN sea)) (VP (VBZ is) (ADJP-PRD (JJ calm))) (. .))",
        "(S (NP-SBJ (NNP Ann) (NNP Lee)) (VP (VBD said) (SBAR (S (NP-SBJ (PRP we)) (VP (VBD won))))) (. .))",
    ]
    questions = [str(tree) for tree in derive([parse(line) for line in lines])["questions"]]
    assert (
        "(SQ (VBD Did) (NP-SBJ (DT the) (NN pilot)) (VP (VB paint) (NP (DT the) (NN boat))) (. ?))"
        in questions
    )


def test_held_out_and_repeated_trees_are_counted():
    trees = [parse(f"(S (NN {word}) (VBD fell))") for word in ("Rain", "Snow", "snow", "Hail")]
    treebank = Treebank("weather", Source("", "", ""), trees)
    treebank.remove_held_out({sentence_key("rain fell!")})
    assert [tree.text() for tree in treebank.trees] == ["snow fell", "hail fell"]
    assert treebank.dropped == {"held out": 1, "repeated": 1}


def test_raw_text_is_balanced_from_its_start_and_holds_no_test_sentence(tmp_path):
    texts = {genre: [] for genre in raw_text.SHARES}
    texts["fiction"] = [f"Chapter {number} began." for number in range(200)]
    texts["news"] = [f"Share {number} fell." for number in range(20)]
    texts["web"] = ["It isn't so!", "Well, one two three four five six seven eight.", "SHARE 3 fell"]
    for genre, sentences in texts.items():
        (tmp_path / f"en.{genre}.txt.gz").write_bytes(gzip.compress("\n".join(sentences).encode()))
    held_out = [
        ("It", "is", "n't", "so", "."),
        ("one", "two", "three", "four", "five", "six", "seven", "eight"),
    ]
    text = raw_text.english_text(tmp_path, held_out)
    assert (len(text.sentences), text.dropped) == (220, {"held out": 2, "repeated": 1})
    assert sum(sentence.startswith("Chapter") for sentence in text.sentences[:40]) in (19, 20, 21)
