"""The probe learns a small grammar's labels and tags over a random encoder, and its trees can be used."""

import csv
import json
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import jax
import numpy as np
import pytest
from nltk import ParentedTree, tgrep

from zsp_jax import InputError, Parser, Preset, Tree, ZspError, evaluate, read_gold, read_trees, select
from zsp_jax.cli.main import main
from zsp_jax.parsing.schemes import scheme_of
from zsp_jax.parsing.span_parser.decoding import THRESHOLD
from zsp_jax.parsing.span_parser.network import SpanNetwork, WordInputs
from zsp_jax.parsing.span_parser.storing import StoredParser
from zsp_jax.text.sentences import Sentence
from zsp_jax.tuning.heads import fit

pytestmark = pytest.mark.slow
TEXT = "The old baker sees Anna Rossi near the small garden."


@pytest.fixture(scope="module")
def parser(tiny_probe):
    return Parser.load(tiny_probe)


def test_it_learns_labels_unary_chains_and_tags(parser, synthetic_trees):
    report = evaluate(synthetic_trees / "test.trees", parser=parser, protocol="evalb").to_dict()
    assert report["labelled_f1"] > 65 and report["tag_accuracy"] > 65
    assert report["system"]["supervision"] == "supervised" and report["system"]["gold_trees"] == 150
    unlabelled = evaluate(read_gold(synthetic_trees / "test.trees", "context"), parser=parser)
    assert parser.preset.held_out_f1 == pytest.approx(unlabelled.sentence_f1, abs=12)
    assert all("." not in tree.words for tree in unlabelled.trees)


def test_the_tree_is_the_best_set_of_spans_that_do_not_cross(parser):
    words = TEXT.replace(".", " .").split()
    chart = parser.explain(words).chart
    likely = [span for span in combinations(range(len(words) + 1), 2) if chart[span] > THRESHOLD]

    def best(spans):
        if not spans:
            return 0, set()
        (a, b), rest = spans[0], spans[1:]
        gain, chosen = best([(c, d) for c, d in rest if not (a < c < b < d or c < a < d < b)])
        return max((gain + chart[a, b] - THRESHOLD, chosen | {(a, b)}), best(rest), key=lambda pair: pair[0])

    assert set(parser.parse(words).spans) == best(likely)[1]


def test_sentences_in_one_row_do_not_see_each_other(parser):
    config, _, params, _ = StoredParser.of(parser.preset)
    states = np.random.default_rng(0).normal(size=(2, 8, 32)).astype(np.float32)
    states[1, :5] = states[0, 3:]
    segments = np.array([[1, 1, 1, 2, 2, 2, 2, 2], [1, 1, 1, 1, 1, 0, 0, 0]])
    inputs = WordInputs(states, segments, 0 * segments, np.zeros((2, 8, 8), np.float32))
    phrases, tags = jax.jit(lambda: SpanNetwork(config).bind({"params": params})(inputs)[:2])()
    np.testing.assert_allclose(np.triu(phrases[0, 3:, 3:]), np.triu(phrases[1, :5, :5]), atol=1e-4)
    np.testing.assert_allclose(tags[0, 3:], tags[1, :5], atol=1e-4)


def test_a_binary_tree_holds_the_flat_one(parser):
    flat, binary = parser.parse(TEXT), Parser.load(parser.preset, binary=True).parse(TEXT)
    assert len({(start, end) for start, end in binary.spans if end - start > 1}) == len(binary.words) - 1
    labelled = [phrase[:4] for phrase in binary.phrases() if phrase.label != "X"]
    assert labelled == [phrase[:4] for phrase in flat.phrases()] and len(flat.spans) < len(binary.spans)


def test_odd_sentences_get_whole_labelled_trees(parser):
    required = Sentence(1, tuple(TEXT.split()), required_spans=((2, 4),))
    one, long, constrained = parser.parse_all([["Anna"], TEXT.split() * 4, required])
    assert parser.parse(["-" * 300]).status == "pieces"
    assert (one.spans[0], len(one.tags), long.status) == ((0, 1), 1, "pieces")
    assert len(long.tags) == len(long.words) and len(long.labels) == len(long.spans)
    assert constrained.labels[constrained.spans.index((2, 4))] in parser.preset.labels


def test_phrases_come_with_their_text_in_every_form(parser, tiny_probe, tmp_path, monkeypatch):
    monkeypatch.setattr(Parser, "load", lambda *_, **__: parser)
    text = f"{TEXT}  =1 old baker sees the watch near Lima in Oslo."
    for name in ("out.jsonl", "out.csv", "out.tsv"):
        assert (
            main(
                [
                    "parse",
                    "--text",
                    text,
                    "--preset",
                    tiny_probe,
                    "--phrases",
                    "np,PP",
                    "-o",
                    str(tmp_path / name),
                ]
            )
            == 0
        )
    records = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    phrases = [phrase for record in records for phrase in record["phrases"]]
    assert {phrase["label"] for phrase in phrases} == {"NP", "PP"}
    assert all(text[slice(*phrase["offsets"])] == phrase["text"] for phrase in phrases)
    for name, delimiter in (("out.csv", ","), ("out.tsv", "\t")):
        with open(tmp_path / name, encoding="utf-8-sig") as stream:
            texts = [row["text"] for row in csv.DictReader(stream, delimiter=delimiter)]
        assert [cell.lstrip("'") for cell in texts] == [phrase["text"] for phrase in phrases]
        assert name == "out.tsv" or not any(cell.startswith("=") for cell in texts)

    tree = parser.parse(TEXT)
    assert (tuple(records[0]["labels"]), tuple(records[0]["tags"]), records[0]["tree"]) == (
        tree.labels,
        tree.tags,
        str(tree),
    )
    (found,) = tgrep.tgrep_nodes("NP", [ParentedTree.convert(tree.to_nltk())])
    assert [" ".join(node.leaves()) for node in found] == [phrase.text for phrase in tree.phrases("NP")]
    assert main(["parse", "--text", text, "--preset", tiny_probe, "--phrases", "NPP"]) == 1


@pytest.mark.parametrize("format", ["brackets", "indented", "jsonl", "svg", "html", "latex", "ascii"])
def test_labels_are_in_every_output_and_corrected_output_is_gold(
    parser, tiny_probe, tmp_path, monkeypatch, format
):
    monkeypatch.setattr(Parser, "load", lambda *_, **__: parser)
    assert (
        main(
            ["parse", "--text", TEXT, "--preset", tiny_probe, "--format", format, "-o", str(tmp_path / "out")]
        )
        == 0
    )
    tree = parser.parse(TEXT)
    assert all(name in (tmp_path / "out").read_text("utf-8") for name in tree.labels + tree.tags)
    if format in ("brackets", "indented", "jsonl"):
        assert list(read_trees(tmp_path / "out")) == [tree]


def test_the_weights_travel_with_the_preset(tiny_probe, tmp_path):
    preset, weights = Preset.load(tiny_probe), Path(tiny_probe).with_suffix(".safetensors")
    assert weights.stat().st_size < 3e6
    other = replace(preset, tensors={name: 2 * tensor for name, tensor in preset.tensors.items()})
    assert len({preset, Preset.load(tiny_probe), other}) == 2
    shutil.copy(tiny_probe, tmp_path / "renamed.json")
    with pytest.raises(InputError, match="probe.safetensors must lie beside it"):
        Preset.load(tmp_path / "renamed.json")
    for name in ("probe.safetensors", "renamed.safetensors"):
        shutil.copy(weights, tmp_path / name)
        assert Preset.load(tmp_path / "renamed.json").sha256 == preset.sha256
        (tmp_path / name).write_bytes(weights.read_bytes()[:-1] + b"\x7f")
        with pytest.raises(InputError, match="not the weights"):
            Preset.load(tmp_path / "renamed.json")
    with pytest.raises(ZspError, match="damaged"):
        Parser.load(replace(preset, settings=preset.settings | {"tags": ["N"]}))


def test_a_probe_adapts_to_partial_trees_with_a_label_of_their_own(parser, synthetic_trees, tmp_path):
    """Only names are marked, as NAME. The other phrases must not be unlearnt."""
    with open(tmp_path / "names.jsonl", "w") as stream:
        for tree in list(read_trees(synthetic_trees / "train.trees"))[:30]:
            names = [span for span in tree.spans if set(tree.tags[slice(*span)]) == {"PROPN"}]
            print(
                json.dumps({"words": tree.words, "spans": names, "labels": ["NAME"] * len(names)}),
                file=stream,
            )
    preset = select(tmp_path / "names.jsonl", method="probe", start_from=parser.preset, partial=True)
    assert (preset.gold_trees, preset.held_out_f1) == (180, None)
    report = evaluate(synthetic_trees / "test.trees", parser=Parser.load(preset), protocol="evalb")
    assert report.to_dict()["by_label"]["VP"]["f1"] > 55 and report.to_dict()["tag_accuracy"] > 65
    names = []
    for tree in report.trees:
        names += [phrase.text for phrase in tree.phrases("NAME")]
    assert len(names) >= 5 and sum(map(str.istitle, names)) > 0.7 * len(names)


def test_only_crossing_spans_are_known_to_be_wrong_in_a_partial_tree():
    gold = np.zeros((6, 6), bool)
    gold[1, 4] = True
    starts, ends = np.array(list(combinations(range(6), 2))).T
    crossing = fit._crosses_any(starts, ends, gold)
    assert list(zip(starts[crossing], ends[crossing], strict=True)) == [(0, 2), (0, 3), (2, 5), (3, 5)]


def test_dependency_yields_are_told_from_phrases():
    words, spans = ("the", "cat", "sleeps"), ((0, 3), (0, 2))
    assert scheme_of([Tree(words, spans, ("VERB", "NOUN"), ("DET", "NOUN", "VERB"))]) == "dependency"
    assert scheme_of([Tree(words, spans, ("S", "NP"), ("DET", "NOUN", "VERB"))]) == "constituency"
    assert scheme_of([Tree(words, spans, ("X", "X"), ("X", "X", "X"))]) == "constituency"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method vote --model m --partial", "--partial does not apply"),
        ("--start-from PROBE --dev DEV", "also dev or test sentences"),
        ("--method probe", "name a model"),
        ("--start-from multi-vote --method probe", "has the method vote"),
        ("--start-from PROBE --model other", "name no other model"),
    ],
)
def test_flags_that_cannot_work_are_refused(tiny_probe, synthetic_trees, tmp_path, capsys, flags, message):
    arguments = flags.replace("PROBE", tiny_probe).replace("DEV", str(synthetic_trees / "dev.trees")).split()
    assert (
        main(["select", str(synthetic_trees / "dev.trees"), *arguments, "-o", str(tmp_path / "p.json")]) == 1
    )
    assert message in capsys.readouterr().err
