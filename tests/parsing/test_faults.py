"""Presets notice what has changed around them, and odd sentences get a tree or a clear error."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from parsing_samples import make_preset, random_sentences, write_gold
from tiny_models import write_tiny_bert

from zsp_jax import (
    DeviceScorer,
    Options,
    Parser,
    PrecomputedAttention,
    Preset,
    Tree,
    ZspError,
    ZspWarning,
    select,
)
from zsp_jax.arrays import Splits, tree_f1
from zsp_jax.cli.main import main
from zsp_jax.parsing.inputs.sentences import MAX_CHARACTERS, MAX_WORDS
from zsp_jax.parsing.provenance import TuningCorpus
from zsp_jax.tuning.spans import probe
from zsp_jax.tuning.spans.examples import Example, vocabulary_of


@pytest.fixture(scope="module", params=["unlabelled", "labelled"])
def parser(request, tiny_bert):
    if request.param == "labelled":
        return Parser.load(request.getfixturevalue("tiny_probe"))
    return Parser.load(make_preset(tiny_bert, "vote"))


@pytest.mark.parametrize(
    "words", [["a"] * (MAX_WORDS + 1), ["a" * MAX_CHARACTERS, "b"]], ids=["words", "characters"]
)
def test_a_sentence_past_a_limit_is_refused_whole_and_the_next_is_parsed(parser, words):
    refused, parsed = parser.parse_all([words, ["The", "old", "ferry"]])
    assert (refused.status, refused.words, parsed.status) == ("refused", tuple(words), "ok")


@pytest.mark.parametrize("sentence", [None, float("nan"), b"The ferry", 7, ["The", None]])
def test_what_is_no_sentence_is_named_by_its_number(parser, sentence):
    with pytest.raises(ZspError, match="sentence 2"):
        list(parser.parse_all(["The ferry", sentence]))


def test_a_dict_is_a_record(parser):
    assert parser.parse({"id": 1, "text": "The old ferry"}).words == ("The", "old", "ferry")
    assert (1, 3) in parser.parse({"words": ["a", "b", "c", "d"], "required_spans": [[1, 3]]}).spans


def test_penn_escapes_give_the_tree_of_brackets(parser):
    plain, escaped = parser.parse_all(
        [["a", "(", "b", "c", ")", "d"], ["a", "-LRB-", "b", "c", "-RRB-", "d"]]
    )
    assert escaped.words[1] == "-LRB-" and replace(escaped, words=plain.words) == plain
    assert escaped.confidence == pytest.approx(plain.confidence, abs=1e-4)


def test_plain_spelling_hides_curly_marks_and_capitals_from_the_model(tiny_bert):
    parser = Parser.load(make_preset(tiny_bert, options=Options("keep", plain_spelling=True)))
    batch = parser.encode([["“", "THE", "OLD", "（", "FERRY", "”"], ['"', "the", "old", "(", "ferry", '"']])
    assert np.array_equal(*batch.rows[0].ids[:2])


def test_the_model_can_read_without_its_special_tokens(tiny_bert):
    ids = [
        Parser.load(make_preset(tiny_bert, options=Options(special_tokens=special)))
        .encode(["The old ferry"])
        .rows[0]
        .ids
        for special in (True, False)
    ]
    assert ids[1].ravel()[:4].tolist() == [*ids[0].ravel()[1:4], 0]


def test_a_preset_moves_with_its_model_and_notices_other_weights(tiny_bert, tmp_path):
    shutil.copytree(tiny_bert, tmp_path / "project" / "model")
    gold = write_gold(tmp_path / "gold", random_sentences(4, 8))
    fitted = select(
        gold, tmp_path / "project" / "model", "fit", scores=["cohesion"], layers=1, controls=False
    )
    fitted.save(tmp_path / "project" / "fit.json")
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    assert str(tmp_path) not in (moved / "fit.json").read_text()
    assert Parser.load(moved / "fit.json").preset.models == (str(moved / "model"),)

    write_tiny_bert(moved / "model", seed=1)
    with pytest.raises(ZspError, match="have changed"):
        Parser.load(moved / "fit.json")
    assert (
        main(["parse", "--text", "a b", "--preset", str(moved / "fit.json"), "--model", str(moved / "model")])
        == 0
    )


def test_a_renamed_preset_keeps_its_weights_when_its_name_is_used_again(tiny_probe, tmp_path):
    first = Preset.load(tiny_probe)
    second = replace(first, tensors={name: 2 * tensor for name, tensor in first.tensors.items()})
    first.save(tmp_path / "probe.json")
    (tmp_path / "probe.json").rename(tmp_path / "v1.json")
    second.save(tmp_path / "probe.json")
    assert [Preset.load(tmp_path / name) for name in ("v1.json", "probe.json")] == [first, second]


def test_a_probe_trains_on_a_folders_train_split_less_its_dev_sentences(tiny_bert, tmp_path, monkeypatch):
    sentences, given = random_sentences(6, 8), {}
    write_gold(tmp_path / "training.trees", [*sentences[:4], [word.upper() for word in sentences[5]]])
    write_gold(tmp_path / "valid.trees", sentences[4:])

    def record(tuning, dev, **_):
        given.update(train=len(tuning.sentences), dev=len(dev))
        raise KeyboardInterrupt

    monkeypatch.setattr(probe, "tune", record)
    with pytest.warns(ZspWarning, match="left out 1 sentences"), pytest.raises(KeyboardInterrupt):
        select(tmp_path, tiny_bert, "probe")
    assert given == {"train": 4, "dev": 2}


def test_tags_stay_whole_and_function_tags_are_learnt_apart():
    tree = Tree(("a", "b"), ((0, 2), (0, 1)), ("S", "NP-SBJ-1"), ("B-NOUN", "PRO-N"))
    vocabulary = vocabulary_of([Example.of(tree, has_functions=True)])
    assert (vocabulary.tags, vocabulary.labels) == (["B-NOUN", "PRO-N"], [("S",), ("NP",)])
    assert vocabulary.functions == [(), ("-SBJ",)]


def test_the_root_in_a_gold_mask_does_not_count():
    gold = np.zeros((5, 5), bool)
    gold[[0, 0, 2], [4, 2, 4]] = True
    assert tree_f1(Splits(np.array([0, 0, 2]), np.array([2, 4, 4])), gold, np.int32(4)) == 100


def test_an_adapter_is_no_encoder_to_score(tiny_bert, tmp_path):
    adapter = PrecomputedAttention({("a",): np.ones((1, 1, 1, 1))})
    with pytest.raises(ZspError, match="an adapter has no weights"):
        DeviceScorer(write_gold(tmp_path / "gold", random_sentences(1, 8)), make_preset(tiny_bert), adapter)


def test_a_presets_text_cannot_steer_the_terminal(tiny_probe, tmp_path, capsys):
    preset = Preset.load(tiny_probe)
    labels = [["\x1b[2J"], *preset.settings["labels"][1:]]
    corpus = TuningCorpus("\x1b[31mred", 1, "")
    replace(preset, settings=preset.settings | {"labels": labels}, tuned_on=(corpus,)).save(
        tmp_path / "p.json"
    )
    assert main(["presets", str(tmp_path / "p.json")]) == 0
    printed = capsys.readouterr().out
    assert "[2J" in printed and "[31mred" in printed and "\x1b" not in printed
