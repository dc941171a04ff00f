import random

import pytest
from seqeval.metrics import classification_report
from seqeval.scheme import IOB2, IOBES

from zsp_jax.errors import ZspError
from zsp_jax.tagging.scores import entity_scores, word_scores


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(("prefixes", "scheme"), [("BI", IOB2), ("BIES", IOBES)])
def test_entity_scores_equal_seqevals_on_random_labels(prefixes, scheme, strict, seed):
    rng = random.Random(seed)
    labels = ["O", "O", *(f"{prefix}-{name}" for prefix in prefixes for name in ("PER", "LOC", "LOC-DERIV"))]
    gold = [rng.choices(labels, k=rng.randint(1, 12)) for _ in range(60)]
    predicted = [[rng.choice(labels) if rng.random() < 0.3 else label for label in tags] for tags in gold]
    mode = {"mode": "strict", "scheme": scheme} if strict else {}
    report = classification_report(gold, predicted, output_dict=True, zero_division=0, **mode)
    scores = entity_scores(gold, predicted, strict)
    assert set(scores.by_class) == {"PER", "LOC", "LOC-DERIV"}
    for name, counts in {"micro avg": scores.total, **scores.by_class}.items():
        expected = [100 * report[name][key] for key in ("precision", "recall", "f1-score")]
        assert [counts.precision, counts.recall, counts.f1] == pytest.approx(expected)
        assert counts.gold == report[name]["support"]


def test_the_conll_script_lets_i_open_an_entity_and_strict_does_not():
    gold, predicted = [["O", "B-LOC", "I-LOC", "O", "B-PER"]], [["O", "I-LOC", "I-LOC", "O", "B-PER"]]
    assert entity_scores(gold, predicted).total.f1 == 100
    assert entity_scores(gold, predicted, strict=True).total.f1 == pytest.approx(66.7, abs=0.05)


@pytest.mark.parametrize("tag", ["NOUN", "INTJ", "B", "SYM", "-LRB-"])
def test_part_of_speech_tags_are_refused(tag):
    with pytest.raises(ZspError, match="needs labels such as"):
        entity_scores([[tag]], [[tag]])


def test_accuracy_counts_words_and_lengths_must_agree():
    assert word_scores([["a", "b"], ["a", "c"]], [["a", "b"], ["a", "a"]]).total.f1 == 75
    with pytest.raises(ZspError, match="sentence 1 has 2 gold labels but 1 predicted"):
        word_scores([["a", "b"]], [["a"]])
