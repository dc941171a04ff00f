"""The preset format, and the presets that ship."""

import json
from dataclasses import replace
from pathlib import Path

import nltk
import pytest

from zsp_jax import InputError, Options, Parser, Preset, evaluate, shipped_presets
from zsp_jax.cli.main import main
from zsp_jax.parsing.preset import DEFAULT_PRESET, SHIPPED

# Released: it must load, unchanged, in every later version.
VERSION_1 = {
    "version": 1,
    "method": "fit",
    "models": ["some/model"],
    "options": {
        "punctuation": "context",
        "pooling": "first",
        "renormalise": True,
        "coo": False,
        "right_bias": 0,
    },
    "bias": -1.5,
    "tuned_on": [{"name": "dev.trees", "trees": 20, "sha256": "00", "licence": "CC BY 4.0"}],
    "held_out_f1": 60.0,
    "card": {},
    "members": [[0, 7, 10, "cohesion"], [0, 8, 0, "lookback"]],
    "weights": [0.25, -2.0],
    "sentence_hashes": "ba7816bf",
}
OPEN_CORPORA = ("MASC", "CRAFT", "Sequoia", "Keyaki", "Korean", "Swedish")
OPEN_FOR_PROBES = (*OPEN_CORPORA, "GUM", "ICON", "UD English", "UD sample")
# The files of `python -m eval.training_data`. The derived trees are made from MASC's.
OPEN_IN_ENGLISH = ("masc.trees", "craft.trees", "genia.trees", "gum.trees", "derived-", "en-36000.txt")
OPEN_IN_ANY_LANGUAGE = ("en-masc.", "-ud.", "ancora", "sequoia", "icon", "keyaki", "kaist", "talbanken")
OPEN_FOR_PARSERS = (*OPEN_IN_ENGLISH, *OPEN_IN_ANY_LANGUAGE)


def test_version_1_loads_whole(tmp_path):
    (tmp_path / "old.json").write_text(json.dumps(VERSION_1))
    preset = Preset.load(tmp_path / "old.json")
    assert preset.options == Options("context", "first", True)
    assert (preset.supervision, preset.gold_trees, sum(preset.has_seen([["a", "b", "c", "."]]))) == (
        "few-shot supervised",
        20,
        1,
    )
    preset.save(tmp_path / "new.json")
    assert Preset.load(tmp_path / "new.json") == preset


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 5}, "upgrade zsp-jax"),
        ({"weights": [1e300, 1.0]}, "finite weights"),
        ({"method": "guess"}, "paper, vote, fit"),
        ({"members": [[1, 7, 10, "cohesion"]]}, "not a valid"),
        ({"members": [[0, 0, 1, "cohesion"]]}, "not a valid"),
        ({"models": "some/model"}, "model names"),
        ({"weights": [1.0]}, "2 finite weights"),
        ({"options": {"puntuation": "keep"}}, "puntuation"),
        ({"tuned_on": [{"name": "a", "trees": "many", "sha256": ""}]}, "not a valid"),
        ({"revisions": ["main"]}, "40 hex digits"),
        ({"revisions": ["", ""]}, "one revision"),
        ({"tuned_on": [{"name": "a", "trees": 1, "sha256": "", "teacher": "x"}]}, "not a valid"),
        ({"card": None}, "not a valid"),
        ({"options": {"coo": "false"}}, "true or false"),
        ({"options": {"right_bias": "0.5"}}, "must be a number"),
        ({"sentence_hashes": 3}, "not a valid"),
    ],
)
def test_a_damaged_preset_is_named(tmp_path, change, message):
    (tmp_path / "bad.json").write_text(json.dumps(VERSION_1 | change))
    with pytest.raises(InputError, match=f"bad.json: .*{message}"):
        Preset.load(tmp_path / "bad.json")


def test_a_cut_off_preset_names_the_line(tmp_path):
    (tmp_path / "cut.json").write_text(json.dumps(VERSION_1, indent=1)[:40])
    with pytest.raises(InputError, match=r"cut.json:\d"):
        Preset.load(tmp_path / "cut.json")


@pytest.mark.parametrize("name", shipped_presets())
def test_a_shipped_preset_is_small_and_names_its_data(name):
    preset = Preset.load(name)
    # A student also holds the hashes of the sentences that its teacher was trained on.
    most_json_bytes = 750_000 if name == "en-parser-fast" else 500_000
    assert (SHIPPED / f"{name}.json").stat().st_size < most_json_bytes
    assert not any(Path(model).is_absolute() for model in preset.models)
    assert list(map(len, preset.commits)) == [40] * len(preset.models)
    assert preset.tuned_on and all(corpus.licence != "not stated" for corpus in preset.tuned_on)
    if preset.labels:
        is_probe = preset.method == "probe"
        most_bytes, corpora = (2_850_000, OPEN_FOR_PROBES) if is_probe else (12_000_000, OPEN_FOR_PARSERS)
        assert (SHIPPED / f"{name}.safetensors").stat().st_size < most_bytes
        assert all(any(word in corpus.name for word in corpora) for corpus in preset.tuned_on)
        assert not any("NC" in corpus.licence for corpus in preset.tuned_on)
    elif name == "en-self-trained":
        assert (SHIPPED / f"{name}.safetensors").stat().st_size < 12_000_000
    elif name.startswith(("multi-", "en-")):
        assert all(any(word in corpus.name for word in OPEN_CORPORA) for corpus in preset.tuned_on)


def test_the_self_trained_parser_has_learnt_only_from_zero_shot_trees_of_raw_text(capsys):
    preset = Preset.load("en-self-trained")
    assert (preset.gold_trees, preset.supervision) == (0, "trained without trees")
    assert all(corpus.name.endswith(".txt") for corpus in preset.tuned_on)
    assert preset.teachers[0].sha256 == Preset.load("en-vote-best").sha256
    assert {teacher.supervision for teacher in preset.teachers} == {"training-free", "trained without trees"}

    assert main(["presets", "en-self-trained"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(set(lines)) == len(lines) and any("rests on 900 gold trees" in line for line in lines)


def test_the_multilingual_parser_has_not_seen_the_panels_unseen_languages():
    languages = {corpus.name.partition("-")[0] for corpus in Preset.load("multi-parser").tuned_on}
    assert len(languages) == 29 and languages.isdisjoint({"de", "eu", "he", "hu", "pl"})


@pytest.mark.parametrize("other", ["lab/other-model", "~/models/mbert"])
def test_a_model_put_into_a_preset_does_not_inherit_its_revision(tmp_path, other):
    preset = Preset.load("multi-vote")
    assert preset.pinned(0) == f"{preset.models[0]}@{preset.commits[0]}"

    swapped = replace(preset, models=(other,))
    assert swapped.pinned(0) == other
    swapped.save(tmp_path / "swapped.json")
    assert Preset.load(tmp_path / "swapped.json") == swapped


def test_a_model_added_to_a_preset_leaves_the_others_pinned(tmp_path):
    preset = Preset.load("multi-vote")
    replace(preset, models=(*preset.models, "lab/other-model")).save(tmp_path / "wider.json")
    wider = Preset.load(tmp_path / "wider.json")
    assert [wider.pinned(0), wider.pinned(1)] == [preset.pinned(0), "lab/other-model"]


def test_the_listing_shows_every_preset_with_its_figures(capsys):
    assert main(["presets", "--all"]) == 0
    rows = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if " MB" in line}
    assert {name.rstrip("*") for name in rows} == set(shipped_presets())
    assert "training-free" in rows[f"{DEFAULT_PRESET}*"] and "few-shot" in rows["multi-fit"]
    # MASC and CRAFT are gold, and GUM's trees are a parser's.
    assert rows["en-probe"].split()[-2:] == [str(2614 + 1710), "3483"]


def test_the_listing_leads_with_a_handful_and_the_best_english_parser(capsys):
    assert main(["presets"]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines() if " MB" in line]
    assert names[0] == "en-parser" and f"{DEFAULT_PRESET}*" in names and len(names) <= 6


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("EN-us", ["en-parser", "en-parser-fast", "en-best", "en-vote-best"]),
        ("sw", ["multi-parser", "multi-fit"]),
    ],
)
def test_a_language_is_told_which_presets_to_choose(capsys, language, expected):
    assert main(["presets", "--language", language]) == 0
    assert set(expected) <= set(capsys.readouterr().out.split())


@pytest.mark.hub
@pytest.mark.parametrize(
    "name", ["en-parser", "en-parser-fast", "multi-parser", "en-probe", "multi-probe-fast"]
)
def test_a_shipped_labelled_preset_parses_the_readmes_sentence(name, capsys):
    assert main(["parse", "--preset", name, "--text", "The old ferry leaves the harbour before dawn."]) == 0
    tree = nltk.Tree.fromstring(capsys.readouterr().out)
    phrases = {(node.label(), " ".join(node.leaves())) for node in tree.subtrees()}
    assert phrases >= {
        ("NP", "The old ferry"),
        ("VP", "leaves the harbour before dawn"),
        ("NP", "the harbour"),
        ("PP", "before dawn"),
    }


@pytest.mark.hub
def test_a_shipped_preset_gives_both_of_its_schemes():
    preset, text = Preset.load("multi-probe-fast"), "The old ferry leaves the harbour before dawn."
    flat, deep = (Parser.load(preset.in_scheme(name)).parse(text) for name in ("dependency", "constituency"))
    assert "VP" in deep.labels and "VP" not in flat.labels and flat.tags == deep.tags


@pytest.mark.hub
@pytest.mark.parametrize("name", ["en-paper", "en-vote", "en-fit", "en-self-trained"])
def test_a_shipped_preset_scores_what_its_card_says(name, corpora):
    parser = Parser.load(name)
    result = evaluate(corpora / "panel" / "en.test.trees", parser=parser)
    assert result.sentence_f1 == pytest.approx(parser.preset.card["f1"], abs=0.15)


@pytest.mark.hub
def test_the_default_preset_scores_what_its_card_says(corpora):
    parser = Parser.load()
    scores = [evaluate(path, parser=parser).sentence_f1 for path in sorted(corpora.glob("panel/*.test.*"))]
    assert len(scores) == 10 and sum(scores) / 10 == pytest.approx(parser.preset.card["f1"], abs=0.15)
