"""Errors by kind, on trees with one known mistake each and on random ones."""

import random

import pytest

from zsp_jax import Tree, ZspError, evaluate
from zsp_jax.cli.main import main

GOLD = "(S (NP (P I)) (VP (V saw) (NP (NP (D a) (N man)) (PP (I with) (NP (D a) (A red) (N hat))))))"
HIGH_PP = "(S (NP (P I)) (VP (V saw) (NP (D a) (N man)) (PP (I with) (NP (D a) (A red) (N hat)))))"


@pytest.fixture
def errors(tmp_path):
    def errors(predicted, gold=GOLD, protocol="evalb"):
        (tmp_path / "gold.mrg").write_text(gold)
        (tmp_path / "predicted.mrg").write_text(predicted)
        report = evaluate(
            tmp_path / "gold.mrg", predicted=tmp_path / "predicted.mrg", protocol=protocol
        ).errors()
        return {
            (kind, detail): (row["errors"], row["brackets"])
            for kind in report
            for detail, row in report[kind]["details"].items()
        }

    return errors


@pytest.mark.parametrize(
    ("predicted", "expected"),
    [
        (GOLD, {}),
        (HIGH_PP, {("attachment", "PP"): (1, 1)}),
        (GOLD.replace("(PP", "(SBAR"), {("label", "SBAR for PP"): (1, 2)}),
        (GOLD.replace("(NP (P I))", "(P I)"), {("missing unary", "NP"): (1, 1)}),
        (f"(SBAR {GOLD})", {("extra unary", "SBAR"): (1, 1)}),
        (GOLD.replace("(NP (D a) (N man))", "(D a) (N man)"), {("missing phrase", "NP"): (1, 1)}),
        (GOLD.replace("(A red) (N hat)", "(NML (A red) (N hat))"), {("extra phrase", "NML"): (1, 1)}),
    ],
)
def test_each_kind(errors, predicted, expected):
    assert errors(predicted) == expected


def test_one_moved_phrase_is_one_error_however_many_brackets_it_spoils(errors):
    gold = "(S (N we) (VP (V hope) (S (VP (T to) (VP (V sail) (ADVP (R very) (R soon)))))))"
    predicted = "(S (N we) (VP (V hope) (S (VP (T to) (VP (V sail)))) (ADVP (R very) (R soon))))"
    assert errors(predicted, gold) == {("attachment", "ADVP"): (1, 6)}
    assert errors(predicted, gold, "standard") == {("attachment", "ADVP"): (1, 3)}


def random_tree(words, rng):
    spans, waiting = [], [(0, len(words))]
    while waiting:
        start, end = waiting.pop()
        spans += [(start, end)] * rng.choice((0, 1, 1, 2) if spans else (1,))
        if end - start > 1:
            middle = rng.randrange(start + 1, end)
            waiting += [(middle, end), (start, middle)]
    return Tree(words, tuple(spans), tuple(rng.choice("AB") for _ in spans), ("N",) * len(words))


def test_every_wrong_bracket_is_in_one_error_and_crossing_is_as_defined(tmp_path):
    rng = random.Random(0)
    sentences = [tuple("abcdefghijkl"[: rng.randint(1, 12)]) for _ in range(200)]
    gold, predicted = ([random_tree(words, rng) for words in sentences] for _ in range(2))
    (tmp_path / "gold.mrg").write_text("\n".join(map(str, gold)))
    result = evaluate(tmp_path / "gold.mrg", predicted=predicted, protocol="evalb")
    wrong = sum(counts.predicted + counts.gold - 2 * counts.matched for counts in result.counts)
    assert sum(row["brackets"] for row in result.errors().values()) == wrong > 1000
    crossing = [
        sum(any(a < c < b < d or c < a < d < b for c, d in theirs.spans) for a, b in ours.spans)
        for ours, theirs in zip(predicted, gold, strict=True)
    ]
    assert [score.crossing for score in result.scores] == crossing


def test_the_command_shows_an_example(tmp_path, capsys):
    (tmp_path / "gold.mrg").write_text(GOLD)
    (tmp_path / "mine.mrg").write_text(HIGH_PP)
    options = ["--predicted", str(tmp_path / "mine.mrg"), "--protocol", "evalb", "--errors"]
    assert main(["evaluate", str(tmp_path / "gold.mrg"), *options]) == 0
    assert (
        "  PP: 1, such as in gold.mrg:1\n"
        "    gold       [VP saw [NP a man [PP with a red hat]]]\n"
        "    predicted  [VP saw a man [PP with a red hat]]\n"
    ) in capsys.readouterr().out


def test_a_very_long_sentence_is_refused(tmp_path):
    (tmp_path / "gold.mrg").write_text(f"(S {'(N a) ' * 1001})")
    with pytest.raises(ZspError, match="gold.mrg:1: this sentence has 1,001 words"):
        evaluate(tmp_path / "gold.mrg", baseline="left").errors()
