"""One key says whether two sentences are the same."""

import random
import string
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from zsp_jax.cli.main import main
from zsp_jax.errors import ZspError
from zsp_jax.held_out import drop_held_out, sentence_key


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("We can't stay (sadly).", ["we", "ca", "n't", "stay", "-LRB-", "sadly", "-RRB-"]),
        ("“Don´t,” she said", ["``", "Do", "n't", "''", "she", "said", "."]),
        ("Die Straße ist grün", "DIE STRASSE IST GRU\u0308N!"),
        ("govern\u00adment ﬁles", "government files"),
        ("İzmir ışıkları", "İZMİR IŞIKLARI"),
        ("雨が降っていた。", ["雨", "が", "降っ", "て", "い", "た"]),
        ("? !", "?!"),
    ],
)
def test_case_punctuation_and_tokenisation_do_not_count(first, second):
    assert sentence_key(first) == sentence_key(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("वह दिन था", "वह दान थी"),
        ("ไม้ใหม่", "ไม่ไหม้"),
        ("sí lo sé", "si lo se"),
        ("Room 12", "Room 13"),
        ("***", "?!"),
    ],
)
def test_letters_digits_and_combining_marks_count(first, second):
    assert sentence_key(first) != sentence_key(second)


def test_ascii_gets_the_key_that_any_other_text_would():
    rng = random.Random(0)
    for _ in range(300):
        text = "a" + "".join(rng.choices(string.printable, k=20))
        assert sentence_key(text) == sentence_key(text + "…")


def test_held_out_sentences_leave_the_training_set_and_are_counted():
    train = [SimpleNamespace(words=text.split()) for text in ("It rains .", "It pours .", "it rains")]
    assert drop_held_out(train, [SimpleNamespace(words=["IT", "RAINS", "!"])]) == ([train[1]], 2)
    assert drop_held_out(["a b", "c"], [], words=str) == (["a b", "c"], 0)
    with pytest.raises(ZspError, match="all 3 training sentences"):
        drop_held_out(train, train)


def test_train_holds_out_the_other_splits_of_every_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("gold/train", "silver/train", "silver/dev", "silver/test", "other/dev", "other/test"):
        path = tmp_path / f"{name}.trees"
        path.parent.mkdir(exist_ok=True)
        path.write_text("(S (N Owls) (V hoot))")
    trainer = Mock(side_effect=ZspError("stopped"))
    monkeypatch.setattr("zsp_jax.tuning.spans.run.train_parser", trainer)
    main(["train", "gold", "--silver", "silver", "--dev", "other", "--model", "model", "-o", "run"])
    held_out = {gold.files[0] for gold in trainer.call_args.kwargs["held_out"]}
    assert held_out == {"silver/dev.trees", "silver/test.trees", "other/test.trees"}
