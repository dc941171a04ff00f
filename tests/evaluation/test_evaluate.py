import json
import random
from dataclasses import replace
from itertools import product

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from tiny_models import write_tiny_bert

from zsp_jax import Parser, arrays
from zsp_jax.cli.main import main
from zsp_jax.errors import ZspError
from zsp_jax.evaluation.breakdown import paired_bootstrap
from zsp_jax.evaluation.results import evaluate
from zsp_jax.parsing.preset import Member, Preset, sentence_hash
from zsp_jax.treebanks.gold import read_gold
from zsp_jax.trees.baselines import BASELINES, baseline_trees
from zsp_jax.trees.scoring import Counts, count_matches, scored_spans
from zsp_jax.trees.tree import Tree, category

GOLD = """\
( (S (NP-SBJ (DT The) (JJ old) (NN ferry)) (VP (VBZ leaves) (PP (IN before) (NN dawn))) (. .)) )
( (INTJ (UH Oh) (. !)) )
( (S (VP (VB see) (NP (DT the) (NN cat)))) )
( (S (NN dog) (-LRB- -LRB-) (VBZ sees)) )
"""
# Right-branching finds 2 of 3 spans with 4 guesses, then 1 of 1 with 1, then has nothing to find.
RIGHT_SENTENCE_F1 = (200 * 2 / 7 + 100 + 100) / 3
RIGHT = [
    "(X (X The) (X (X old) (X (X ferry) (X (X leaves) (X (X before) (X (X dawn) (X .)))))))",
    "(X (X Oh) (X !))",
    "(X (X see) (X (X the) (X cat)))",
    "(X (X dog) (X (X -LRB-) (X sees)))",
]


@pytest.fixture
def gold(tmp_path):
    (tmp_path / "gold.mrg").write_text(GOLD)
    return tmp_path / "gold.mrg"


@pytest.fixture
def run(gold, capsys):
    def run(*arguments):
        status = main(["evaluate", str(gold), *map(str, arguments)])
        out, err = capsys.readouterr()
        return (json.loads(out) if "--json" in arguments and not status else out), err, status

    return run


def test_scores_worked_out_by_hand(run):
    report, _, _ = run("--baseline", "right", "--json")
    assert report["sentences"] == 3
    assert report["sentence_f1"] == pytest.approx(RIGHT_SENTENCE_F1)
    assert [report[key] for key in ("precision", "recall", "corpus_f1")] == pytest.approx([60, 75, 200 / 3])
    assert report["label_recall"] == {
        "NP": {"recall": 50, "gold": 2},
        "PP": {"recall": 100, "gold": 1},
        "VP": {"recall": 100, "gold": 1},
    }
    assert report["by_length"]["2-10"]["sentences"] == 3
    assert report["baselines"]["oracle"] == pytest.approx((200 * 3 / 7 + 200) / 3)
    assert (report["protocol"], len(report["data"]["sha256"])) == ("standard", 64) and report["versions"][
        "jax"
    ]


def test_the_authors_protocol_keeps_a_unary_root_in_gold(gold):
    counts = evaluate(gold, baseline="right", protocol="authors").counts
    assert counts == [Counts(2, 4, 3), Counts(1, 1, 2), Counts(0, 0, 0)]


def test_empty_span_sets():
    assert (Counts(0, 0, 0).f1, Counts(0, 1, 0).f1, Counts(0, 0, 1).f1) == (100, 0, 0)


def test_categories():
    assert list(map(category, ["NP-SBJ-1", "NP=2", "-LRB-", "PRP$", "-", ""])) == [
        "NP",
        "NP",
        "-LRB-",
        "PRP$",
        "-",
        "",
    ]


def binary_trees(start, end):
    if end - start == 1:
        return [set()]
    halves = (product(binary_trees(start, at), binary_trees(at, end)) for at in range(start + 1, end))
    return [{(start, end), *left, *right} for pairs in halves for left, right in pairs]


def test_baselines_are_binary_and_no_tree_beats_the_oracle():
    draw, every = random.Random(0), binary_trees(0, 7)
    for _ in range(30):
        gold = Tree.from_spans(list("abcdefg"), [span for span in draw.choice(every) if draw.random() < 0.5])
        found = {name: baseline_trees(name, [gold])[0] for name in BASELINES}
        assert all(set(tree.spans) in every for tree in found.values())
        scores = [count_matches(spans - {(0, 7)}, scored_spans(gold)).f1 for spans in every]
        assert count_matches(scored_spans(found["oracle"]), scored_spans(gold)).f1 == max(scores)


def test_the_paired_bootstrap_agrees_with_a_t_test():
    draw = random.Random(1)
    ours, theirs = ([Counts(draw.randint(0, 10), 10, 10) for _ in range(300)] for _ in range(2))
    expected = stats.ttest_rel([c.f1 for c in ours], [c.f1 for c in theirs])
    found = paired_bootstrap(ours, theirs)
    assert found.p_value == pytest.approx(expected.pvalue, abs=0.02)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()), abs=0.3)
    assert paired_bootstrap(ours, ours) == (0, (0, 0), 1)


def record(words):
    return json.dumps(
        {"words": words.split(), "spans": [[at, len(words.split())] for at in range(len(words.split()))]}
    )


@pytest.mark.parametrize(
    "lines",
    [
        RIGHT,
        [RIGHT[0], *RIGHT[2:]],
        list(map(record, ["The old ferry leaves before dawn .", "Oh !", "see the cat", "dog ( sees"])),
        list(map(record, ["The old ferry leaves before dawn", "see the cat", "dog sees"])),
    ],
)
def test_predictions_with_or_without_punctuation_and_short_sentences(run, tmp_path, lines):
    (tmp_path / "predicted").write_text("\n".join(lines))
    report, _, _ = run("--predicted", tmp_path / "predicted", "--against", "right", "--json")
    assert report["sentence_f1"] == pytest.approx(RIGHT_SENTENCE_F1)
    assert (report["against"]["difference"], report["against"]["p_value"]) == (0, 1)


@pytest.mark.parametrize(
    ("lines", "shown"),
    [
        (
            [RIGHT[0], RIGHT[3]],
            ["predicted:2", "gold.mrg:3", "gold:      see the cat", "predicted: dog ( sees"],
        ),
        ([line.replace("old", "new") for line in RIGHT], ["at word 2", "The old ferry", "The new ferry"]),
        (RIGHT[:3], ["end before", "gold.mrg:4", "dog ( sees"]),
        ([], ["end before", "gold.mrg:1"]),
        (RIGHT + RIGHT[:1], ["predicted:5", "gold has ended"]),
        (["(X (X The old) ferry)"], ["--predicted-leaves"]),
        (['{"words": ["a", "b"], "spans": [[0, 3]]}'], ["predicted:1", "expected a JSON record"]),
        (['{"words": ["a", "b", "c"], "spans": [[0, 2], [1, 3]]}'], ["[1, 3] crosses"]),
    ],
)
def test_the_first_difference_stops_scoring(run, tmp_path, lines, shown):
    (tmp_path / "predicted").write_text("\n".join(lines))
    out, err, status = run("--predicted", tmp_path / "predicted")
    assert (out, status) == ("", 1)
    assert all(part in err for part in shown), err


def test_files_of_results(run, tmp_path):
    out, rows, page = (tmp_path / name for name in ("out.txt", "rows.jsonl", "page.html"))
    assert run("--baseline", "right", "-o", out, "--per-sentence", rows, "--html", page) == ("", "", 0)
    assert f"sentence F1   {RIGHT_SENTENCE_F1:.1f}" in out.read_text()
    assert "3 tokens removed" in out.read_text()
    assert [json.loads(line)["matched"] for line in rows.read_text().splitlines()] == [2, 1, 0]
    assert page.read_text().count("<section") == 3
    assert run("--predicted", rows, "--json")[0]["sentence_f1"] == pytest.approx(RIGHT_SENTENCE_F1)


def test_predictions_have_their_own_encoding(run, gold, tmp_path):
    gold.write_text("( (NP (DT le) (NN café)) (DATE 1990))", encoding="latin-1")
    (tmp_path / "predicted").write_text(gold.read_text(encoding="latin-1"), encoding="utf-8")
    options = ("--encoding", "latin-1", "--drop-label", "DATE")
    assert run("--predicted", tmp_path / "predicted", *options, "--json")[0]["sentence_f1"] == 100
    assert "--predicted-encoding" in run("--predicted", gold, *options)[1]


def test_context_can_be_compared_with_remove(gold):
    removed, context = (evaluate(read_gold(gold, mode), baseline="left") for mode in ("remove", "context"))
    assert context.compare(removed).difference == 0


def test_misuse_is_refused(run, gold):
    assert main(["evaluate", str(gold.parent), "--baseline", "right", "-o", str(gold)]) == 1
    assert gold.read_text() == GOLD
    assert "cannot be written as .mrg" in run("--baseline", "right", "-o", gold)[1]
    assert "need a --preset" in run("--baseline", "right", "--coo")[1]
    with pytest.raises(ZspError, match="exactly one"):
        evaluate(gold)
    with pytest.raises(ZspError, match="same gold trees"):
        evaluate(gold, baseline="left").compare(evaluate(read_gold(gold, "keep"), baseline="left"))


@pytest.fixture(scope="module")
def preset(tmp_path_factory):
    model = write_tiny_bert(tmp_path_factory.mktemp("model"))
    return Preset("paper", (str(model),), (Member(0, 1, 2, "topdown-hellinger"),))


def test_a_preset_is_scored_on_the_device_as_the_plain_scorer_would(run, preset, tmp_path):
    preset.save(tmp_path / "preset.json")
    options = ("--protocol", "authors", "--punctuation", "context", "--json")
    report, err, _ = run("--preset", tmp_path / "preset.json", "--per-sentence", tmp_path / "rows", *options)
    plain, _, _ = run("--predicted", tmp_path / "rows", *options)
    assert all(report[key] == plain[key] for key in ("sentence_f1", "precision", "recall"))
    assert (report["system"]["sha256"], report["flags"], err) == (preset.sha256, [], "")


def test_biases_and_testing_on_tuning_sentences_are_flagged(run, preset, tmp_path):
    seen = sentence_hash(["The", "old", "ferry", "leaves", "before", "dawn", "."])
    replace(preset, sentence_hashes=seen).save(tmp_path / "preset.json")
    report, err, _ = run("--preset", tmp_path / "preset.json", "--coo", "--right-bias", "1000", "--json")
    assert "warning: the preset was tuned on 1 of these 3 sentences" in err
    assert len(report["flags"]) == 3 and "COO" in report["flags"][0] and "right bias" in report["flags"][1]
    assert report["sentence_f1"] == pytest.approx(RIGHT_SENTENCE_F1)
    assert report["unseen"]["sentences"] == 2


def test_the_score_on_unseen_sentences_stands_beside_the_whole(run, gold, preset, tmp_path):
    seen = sentence_hash(["The", "old", "ferry", "leaves", "before", "dawn", "."])
    replace(preset, sentence_hashes=seen).save(tmp_path / "preset.json")
    text, _, _ = run("--preset", tmp_path / "preset.json", "--per-sentence", tmp_path / "rows.jsonl")
    _, *others = (json.loads(line)["f1"] for line in (tmp_path / "rows.jsonl").read_text().splitlines())
    assert f"on the 2 sentences that it was not tuned on: sentence F1 {sum(others) / 2:.1f}" in text


def test_a_labelled_preset_is_scored_as_it_parses(run, gold, tiny_probe):
    parser = Parser.load(tiny_probe)
    sentences = read_gold(gold).sentences
    parsed = [parser.parse(s.tokens).restricted_to(s.token_in_chart) for s in sentences]
    assert evaluate(gold, parser=parser).trees == parsed == evaluate(read_gold(gold), parser=parser).trees
    hidden = [parser.parse(sentence.words) for sentence in sentences]
    assert evaluate(gold, parser=parser, hide_punctuation=True).trees == hidden
    for flags, mode in (((), "context"), (("--punctuation", "remove"), "remove")):
        assert run("--preset", tiny_probe, "--json", *flags)[0]["punctuation"] == mode


def test_no_report_holds_an_absolute_path(run, gold, preset, tmp_path):
    preset.save(tmp_path / "preset.json")
    files = [tmp_path / name for name in ("report.json", "rows.jsonl", "page.html")]
    system = ("--preset", tmp_path / "preset.json", "--against", gold, "--errors")
    assert run(*system, "-o", files[0], "--per-sentence", files[1], "--html", files[2])[2] == 0
    for text in (run(*system)[0], *(file.read_text() for file in files)):
        assert str(tmp_path.parent) not in text and ("gold.mrg" in text or "preset.json" in text)


def test_a_folder_without_a_test_split_is_scored_on_dev(tmp_path, capsys):
    for name, trees in (("train", 3), ("valid", 2)):
        (tmp_path / f"{name}.mrg").write_text("(S (N a) (V b) (N c))\n" * trees)
    assert main(["evaluate", str(tmp_path), "--baseline", "left"]) == 0
    assert "gold: 2 sentences in valid.mrg" in capsys.readouterr().out
    assert len(evaluate(tmp_path, baseline="left").trees) == 2


def test_calibration_worked_out_by_hand(tmp_path):
    (tmp_path / "gold.mrg").write_text("(S (NP (N a) (N b)) (VP (V c) (NP (N d) (N e))))")
    spans = ((0, 5), (0, 2), (2, 5), (2, 4))
    tree = Tree(tuple("abcde"), spans, ("S", "NP", "PP", "VP"), confidence=(1, 0.98, 1, 0.3))
    for protocol, right, error in (("standard", 100, (30 + 2 * 1) / 3), ("evalb", 50, (30 + 2 * 49) / 3)):
        table = evaluate(tmp_path / "gold.mrg", predicted=[tree], protocol=protocol).to_dict()["calibration"]
        rows = [(row["brackets"], round(row["confidence"]), row["right"]) for row in table["bands"]]
        assert rows == [(1, 30, 0), (2, 99, right)]
        assert table["expected_error"] == pytest.approx(error)


def test_a_folder_with_only_a_training_split_is_not_scored(tmp_path, capsys):
    (tmp_path / "training.mrg").write_text("(S (N a) (V b) (N c))\n")
    (tmp_path / "more-training.mrg").write_text("(S (N a) (V b) (N d))\n")
    assert main(["evaluate", str(tmp_path), "--baseline", "left"]) == 1
    assert "train" in capsys.readouterr().err


def test_f1_on_the_device_ignores_the_root_and_single_words_of_gold():
    gold = np.zeros((7, 7), bool)
    gold[[0, 0, 1, 2], [4, 1, 4, 4]] = True
    right_branching = np.zeros((7, 7), np.float32)
    right_branching[:, 4] = 1
    tree, _ = arrays.cky(jnp.asarray(right_branching), jnp.array(4))
    assert arrays.tree_f1(tree, jnp.asarray(gold), jnp.array(4)) == 100
