"""The evalb protocol, against counts made by hand and the EVALB program's own figures."""

import json
import re

import pytest

from zsp_jax import ZspError, evaluate
from zsp_jax.cli.main import main

GOLD = """\
(TOP (S (NP-SBJ (NP (NN Rain))) (VP (VBD let) (PRT (RP up)) (, ,) (NP (DT a) (NN bit))) (. .)))
(TOP (INTJ (UH Yes)))
(TOP (S (NP (PRP It)) (, ,) (VP (VBD did))))
"""
PREDICTED = """\
(S (NP (NN Rain)) (VP (X (VBN let) (ADVP (RP up)) (, ,) (DT a)) (NN bit) (. .)))
(INTJ (UH Yes))
(S (NP (PRP It) (NN ,)) (VP (VBD did)))
"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "gold").write_text(GOLD)
    (tmp_path / "predicted").write_text(PREDICTED)
    return str(tmp_path / "gold"), str(tmp_path / "predicted")


def test_the_rules_on_trees_counted_by_hand(files):
    """The first has 6 gold brackets, 5 predicted and 4 matched; the last is an error sentence."""
    report = evaluate(files[0], predicted=files[1], protocol="evalb").to_dict()
    expected = {
        "labelled_recall": 100 * 5 / 7,
        "labelled_precision": 100 * 5 / 6,
        "labelled_f1": 100 * 10 / 13,
        "complete_match": 50,
        "average_crossing": 0.5,
        "tag_accuracy": 100 * 5 / 6,
        "sentences": 2,
        "error_sentences": 1,
    }
    assert {name: report[name] for name in expected} == pytest.approx(expected)
    assert report["by_label"]["NP"] == pytest.approx(
        {"precision": 100, "recall": 100 / 3, "f1": 50, "gold": 3}
    )


def test_the_paired_test_is_on_labelled_f1(files, capsys):
    assert (
        main(
            [
                "evaluate",
                files[0],
                "--predicted",
                files[0],
                "--against",
                files[1],
                "--protocol",
                "evalb",
                "--json",
            ]
        )
        == 0
    )
    against = json.loads(capsys.readouterr().out)["against"]
    assert against["difference"] == pytest.approx(100 - 100 * 10 / 13)
    assert against["interval"] == pytest.approx([0, 100 - 100 * 8 / 11])


@pytest.mark.parametrize(
    ("domain", "figures"),
    [
        ("dialogue", [84.06, 87.12, 85.56, 25.10, 0.50]),
        ("forum", [85.58, 87.10, 86.33, 20.50, 0.99]),
        ("law", [90.30, 92.74, 91.50, 28.60, 0.48]),
    ],
)
def test_the_figures_are_the_evalb_programs(corpora, domain, figures):
    folder = corpora / "treebanks" / "en_mctb"
    report = evaluate(
        folder / f"{domain}.trees", predicted=folder / f"{domain}.peer.trees", protocol="evalb"
    ).to_dict()
    names = ["labelled_recall", "labelled_precision", "labelled_f1", "complete_match", "average_crossing"]
    assert [round(report[name], 2) for name in names] == figures


def test_two_word_sentences_are_counted_and_can_be_left_out(tmp_path, capsys):
    (tmp_path / "gold").write_text("(S (NN a) (NN b))\n(S (NP (NN a) (NN b)) (NN c))\n")
    for flags, expected in (([], (50, 1)), (["--min-words", "3"], (0, 0))):
        assert main(["evaluate", str(tmp_path / "gold"), "--baseline", "right", "--json", *flags]) == 0
        report = json.loads(capsys.readouterr().out)
        assert (report["sentence_f1"], report["two_word_sentences"]) == expected


CLAUSES = [
    "(S (NP (NNS Gulls)) (VP (VBP eat) (NP (NN bread))) (. .))",
    "(S (NP (DT The) (NN tide)) (VP (VBD turned)) (. .))",
    "(INTJ (UH Oh))",
    "(S (NP (PRP We)) (VP (VBD rowed) (ADVP (RB home))) (. !))",
]


@pytest.fixture
def report(tmp_path):
    def report(predicted, gold=CLAUSES):
        (tmp_path / "gold.mrg").write_text("\n".join(gold))
        (tmp_path / "mine.mrg").write_text("\n".join(predicted))
        return evaluate(tmp_path / "gold.mrg", predicted=tmp_path / "mine.mrg", protocol="evalb").to_dict()

    return report


@pytest.mark.parametrize("tag", ["_", "XX", "TAG", r"u\1"])
def test_dummy_tags_and_another_tag_set_leave_the_punctuation_to_gold(report, tag):
    scores = report([re.sub(r"\((\S+) ([^()]+)\)", rf"({tag} \2)", tree) for tree in CLAUSES])
    assert (scores["sentences"], scores["error_sentences"], scores["labelled_f1"]) == (4, 0, 100)


@pytest.mark.parametrize(
    ("line", "old", "new"), [(1, "bread", "fish"), (2, "(DT The) ", ""), (3, "Oh", "Ah"), (4, "We", "I")]
)
def test_a_sentence_with_another_word_is_named_and_left_out(report, line, old, new):
    scores = report([tree.replace(old, new) for tree in CLAUSES])
    assert (scores["sentences"], scores["labelled_f1"]) == (3, 100)
    assert scores["error_sentence_ids"] == [f"gold.mrg:{line}"] and f"gold.mrg:{line}" in scores["flags"][0]


@pytest.mark.parametrize("order", [(1, 2, 3), (0, 0, 1, 2, 3), (1, 2, 3, 0), (0, 1, 2)])
def test_files_that_are_out_of_step_are_refused(report, order):
    with pytest.raises(ZspError, match="gold"):
        report([CLAUSES[at] for at in order])


def test_tags_are_compared_whole(report):
    gold = "(S (PRO-N hann) (VBD sá) (PRO-A hana))"
    assert report([gold.replace("PRO-A", "PRO-N")], [gold])["tag_accuracy"] == pytest.approx(200 / 3)


def test_where_the_figures_differ_from_the_programs(report):
    gold = [
        "(ROOT (S (NP (NN Rain)) (VP (VBD fell))))",
        "( (S (NP (NN Snow)) (VP (VBD lay))) )",
        "(X (. .) (. .))",
    ]
    scores = report([gold[0], "(())", gold[2]], gold)
    assert (scores["sentences"], scores["labelled_recall"]) == (3, 50)
    assert scores["complete_match"] == pytest.approx(200 / 3)


def test_function_tags_are_scored_on_the_brackets_that_match(report):
    gold = "(S (NP-SBJ-1 (NN Rain)) (VP (VBD fell) (NP-TMP (NN today)) (PP-LOC-CLR (IN on) (NN Rome))))"
    predicted = gold.replace("SBJ-1", "SBJ").replace("NP-TMP", "ADVP-TMP").replace("LOC-CLR", "LOC")
    table = report([predicted], [gold])["by_function_tag"]
    assert {tag: row["f1"] for tag, row in table.items()} == {"all": 80, "SBJ": 100, "LOC": 100, "CLR": 0}
    assert report(CLAUSES)["by_function_tag"] == {}


def test_a_sentence_past_the_limit_is_refused(report):
    tree = f"(S {'(NN a) ' * 20_001})"
    with pytest.raises(ZspError, match="gold.mrg:1: .* 20,001 words, and the limit .* is 20,000"):
        report([tree], [tree])


def test_an_error_sentence_does_not_stop_the_other_reports(report, tmp_path, capsys):
    report([tree.replace("bread", "fish") for tree in CLAUSES])
    gold, mine, rows, page = (str(tmp_path / name) for name in ("gold.mrg", "mine.mrg", "r.jsonl", "p.html"))
    outputs = ["--errors", "--per-sentence", rows, "--html", page]
    assert main(["evaluate", gold, "--predicted", mine, "--protocol", "evalb", *outputs]) == 0
    assert "1 error sentences are left out" in capsys.readouterr().out
    scores = [json.loads(line)["f1"] for line in (tmp_path / "r.jsonl").read_text().splitlines()]
    assert scores == [None, 100, 100, 100]
    assert "gold.mrg:1" in (tmp_path / "p.html").read_text("utf-8")
