"""Minimal pairs: scores against a plain PyTorch loop, the report, the files and the command."""

import csv
import gzip
import json

import numpy as np
import pytest
import torch
from family_models import write_model
from transformers import AutoModelForMaskedLM, AutoTokenizer

from zsp_jax import InputError, ZspError, load_model
from zsp_jax.cli.main import main
from zsp_jax.pairs import scoring
from zsp_jax.pairs.during_training import pair_accuracy
from zsp_jax.pairs.likelihood import language_model_params
from zsp_jax.pairs.reading import Pair, read_pairs
from zsp_jax.pairs.report import PairReport
from zsp_jax.pairs.scoring import score_pairs

# With the tiny vocabularies, these fill several batches of short rows.
PAIRS = [
    ("The old ferry leaves.", "The old ferry leave."),
    ("Dogs bark", "Dogs barks"),
    ("No one has ever seen it.", "One has ever seen it."),
    ("Go", "The beekeeper's café sells honey"),
]


def plain_score(model, tokenizer, sentence, method):
    """One token at a time, as the papers define it."""

    def log_probability(ids, at, label):
        with torch.no_grad():
            return model(torch.tensor([ids])).logits[0, at].log_softmax(-1)[label].item()

    if method == "causal":
        ids = [tokenizer.bos_token_id, *tokenizer(sentence, add_special_tokens=False).input_ids]
        return sum(log_probability(ids[:at], -1, ids[at]) for at in range(1, len(ids)))
    encoded = tokenizer(sentence)
    words, total = encoded.word_ids(), 0
    for at, label in enumerate(encoded.input_ids):
        if words[at] is not None:
            ids = list(encoded.input_ids)
            for later in range(at, len(ids)):
                if later == at or (method == "within-word" and words[later] == words[at]):
                    ids[later] = tokenizer.mask_token_id
            total += log_probability(ids, at, label)
    return total


def assert_scores_match(model, folder, method, asked=None, pairs=PAIRS):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    expected = [[plain_score(model, tokenizer, sentence, method) for sentence in pair] for pair in pairs]
    report = score_pairs(pairs, folder, method=asked)
    assert report.method == method
    np.testing.assert_allclose(report.scores, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("name", "method"),
    [("roberta", "masked"), ("modernbert", "masked"), ("gpt2", "causal"), ("llama", "causal")],
)
def test_scores_match_a_plain_loop(name, method, tmp_path):
    model = write_model(name, tmp_path)
    if name in ("modernbert", "llama"):
        tokenizer = AutoTokenizer.from_pretrained(tmp_path)
        tokenizer.add_special_tokens({"mask_token": "[MASK]", "bos_token": "<|endoftext|>"})
        tokenizer.save_pretrained(tmp_path)
    assert_scores_match(model, tmp_path, method)


@pytest.mark.parametrize("method", ["masked", "within-word"])
def test_berts_scores_match_however_the_sentences_are_grouped(tiny_bert, method, monkeypatch):
    monkeypatch.setattr(scoring, "_BATCHES_AT_ONCE", 2)
    assert_scores_match(AutoModelForMaskedLM.from_pretrained(tiny_bert), tiny_bert, method, method)


def test_a_tie_is_wrong_and_a_typed_mask_is_text(tiny_bert):
    report = score_pairs([("the Ω sees", "the Ж sees"), ("the [MASK]", "the [ MASK ]")], tiny_bert)
    assert (report.accuracy, report.ties) == (0, 2) and "Ties count as wrong" in str(report)


def test_what_cannot_be_scored_is_refused(tiny_bert, tmp_path):
    with pytest.raises(ZspError, match="causal method does not suit a masked model"):
        score_pairs(PAIRS, tiny_bert, method="causal")
    with pytest.raises(ZspError, match="pair 2: the tokenizer finds no token"):
        score_pairs([PAIRS[0], ("a", "\u200b")], tiny_bert)
    with pytest.raises(ZspError, match="pair 1: expected the strings"):
        score_pairs([("a", None)], tiny_bert)
    (tmp_path / "long.jsonl").write_text("\n" + json.dumps({"good": "the " * 127, "bad": "the"}))
    with pytest.raises(InputError, match="long.jsonl:2: a sentence has 129 tokens, but the model reads 128"):
        score_pairs(tmp_path / "long.jsonl", tiny_bert)
    for name, message in (("xlm-roberta", "predicts masked words"), ("qwen3", "without lm_head.weight")):
        write_model(name, tmp_path / name)
        with pytest.raises(InputError, match=message):
            score_pairs(PAIRS, tmp_path / name)


def test_groups_have_wilsons_intervals():
    """Newcombe (1998) gives 25.53 to 36.62 for 81 of 263, and 0 to 16.11 for 0 of 20."""
    pairs = [Pair("a", "b", "agreement")] * 263 + [Pair("a", "b")] * 20
    scores = np.array([[-1, -2]] * 81 + [[-2, -1]] * 202)
    report = PairReport(pairs, scores, "model", "", "masked", "float32").to_dict()
    assert (report["accuracy"], report["pairs"], report["by_paradigm"]) == (100 * 81 / 283, 283, {})
    assert report["by_phenomenon"]["agreement"]["interval"] == pytest.approx((25.53, 36.62), abs=0.01)
    assert report["by_phenomenon"]["(none)"]["interval"] == pytest.approx((0, 16.11), abs=0.01)


RECORD = {"sentence_good": "Yes, it is.", "sentence_bad": "Yes, it are.", "linguistics_term": "s-selection"}
FILES = {
    "blimp.jsonl": json.dumps(RECORD | {"UID": "be"}),
    "array.json": json.dumps([RECORD | {"paradigm": "be"}], indent=2),
    "excel.csv": "Mine;;;\r\nGood;Bad;Phenomenon;UID\r\nYes, it is.;Yes, it are.;s-selection;be\r\n;;;",
    "pandas.csv": ',good,bad,phenomenon,UID\n0,"Yes, it is.","Yes, it are.",s-selection,be\n',
    "table.tsv": "bad\tgood\tphenomenon\tparadigm\nYes, it are.\tYes, it is.\ts-selection\tbe\n",
}


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_gives_the_same_pair(name, tmp_path):
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(FILES[name].encode("utf-8-sig")))
    (tmp_path / "README.md").write_text("Not pairs.")
    (pair,) = read_pairs([tmp_path, tmp_path / f"{name}.gz"])
    assert pair[:4] == ("Yes, it is.", "Yes, it are.", "argument_structure", "be")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it has no pairs"),
        ('{"good": "a", "bad": "b"}\n{"good": "a", "worse": "b"}', ":2: no field called \"bad\".*'worse'"),
        ('{"good": " ", "bad": "b"}', ":1: the good sentence is empty"),
        ('{"good": "a", "bad": ["b"]}', ":1: the bad sentence is empty, or is not text"),
        ('[["a", "b"]]', ":1: expected an object"),
        ("It is.\tIt are.\n", ":1: expected JSON records, or a table with a header"),
        ("good,bad\nYes, it is.,Yes, it are.\n", ":2: this row has 4 cells"),
        ("good,bad\nIt is.\n", ':2: no field called "bad"'),
        ("good,bad,Good\na,b,c\n", ":1: two columns are called 'good'"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(content, message, tmp_path):
    (tmp_path / "pairs").write_text(content)
    with pytest.raises(InputError, match=message):
        read_pairs(tmp_path / "pairs")


def test_the_command_and_a_runs_log_agree_with_the_library(tiny_bert, tmp_path, capsys):
    file = tmp_path / "pairs.jsonl"
    records = [{"good": good, "bad": bad, "phenomenon": "xy"[n % 2]} for n, (good, bad) in enumerate(PAIRS)]
    file.write_text("\n".join(map(json.dumps, records)))
    expected = score_pairs(PAIRS, tiny_bert)
    assert 0 < expected.accuracy < 100

    table = tmp_path / "scores.csv"
    assert main(["pairs", str(file), "--model", str(tiny_bert), "--json", "--per-pair", str(table)]) == 0
    printed = capsys.readouterr().out
    report = json.loads(printed)
    assert (report["accuracy"], report["pairs"]) == (expected.accuracy, 4)
    assert report["by_phenomenon"]["y"]["accuracy"] == 100 * expected.is_right[1::2].mean()
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert [float(row["bad_score"]) for row in rows] == pytest.approx(expected.scores[:, 1])
    assert str(tmp_path.parent) not in printed + table.read_text()

    model = load_model(tiny_bert)
    accuracy = pair_accuracy(file, model.config, tiny_bert, "float32")
    assert accuracy(language_model_params(model) | {"tag_classifier": {}}) == expected.accuracy


@pytest.mark.hub
def test_real_weights_match_a_plain_loop():
    folder = load_model("FacebookAI/roberta-base", layers=1).folder
    assert_scores_match(AutoModelForMaskedLM.from_pretrained(folder), folder, "masked")
