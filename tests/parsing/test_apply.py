"""The parser as one pure function: under jit, grad and shard_map, and on sharded inputs."""

import os
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec
from parsing_samples import make_preset, random_sentences, write_gold
from tiny_models import write_tiny_bert

from zsp_jax import (
    DeviceScorer,
    Parser,
    PrecomputedAttention,
    Preset,
    ZspError,
    evaluate,
    read_gold,
    read_trees,
)
from zsp_jax.cli.main import main
from zsp_jax.parsing.preset import Member, Options
from zsp_jax.text.sentences import Sentence

FIT = {"weights": (3.0, -1.0, 5.0, 2.0, 4.0), "bias": 6.0}
SENTENCES = [*random_sentences(4, 8), "The old ferry, the cat leaves.", "dawn", "?"]
EXAMPLE = Path(__file__).parents[2] / "train" / "tune_encoder.py"


@pytest.fixture(scope="module")
def fit(tiny_bert):
    return Parser.load(make_preset(tiny_bert, "fit", **FIT))


def through_apply(parser, sentences, **options):
    batch = parser.encode(sentences, **options)
    return parser.decode(sentences, jax.jit(parser.apply)(parser.params, batch))


def assert_same_trees(found, expected):
    assert found == expected
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.confidence == pytest.approx(theirs.confidence, abs=1e-3)


@pytest.mark.parametrize("method", ["paper", "vote", "fit", "probe"])
def test_the_three_steps_give_the_trees_of_parse_all(tiny_bert, tiny_probe, method):
    fields = FIT if method == "fit" else {}
    parser = Parser.load(tiny_probe if method == "probe" else make_preset(tiny_bert, method, **fields))
    assert_same_trees(through_apply(parser, SENTENCES), list(parser.parse_all(SENTENCES)))


def test_packed_rows_and_required_spans_give_the_same_trees(fit):
    sentences = [*SENTENCES, Sentence(1, tuple("abcde"), required_spans=((1, 4),))]
    assert_same_trees(through_apply(fit, sentences, shards=2), list(fit.parse_all(sentences)))


def test_an_encoder_and_an_adapter_share_a_batch(tiny_bert):
    sentences, rng = random_sentences(3, 8), np.random.default_rng(0)
    attention = {tuple(words): rng.random((1, 1, len(words), len(words))) for words in sentences}
    members = (Member(0, 1, 1, "cohesion"), Member(1, 1, 1, "cohesion"))
    preset = Preset("fit", ("given", str(tiny_bert)), members, weights=(1.0, 2.0))
    parser = Parser.load(preset, models={"given": PrecomputedAttention(attention)})
    assert_same_trees(through_apply(parser, sentences), list(parser.parse_all(sentences)))


def test_gold_trees_give_masks_and_counts(fit, tmp_path):
    path = write_gold(tmp_path / "gold", random_sentences(7, 8))
    gold = read_gold(path)
    batch = fit.encode(gold, max_words=8)
    for row, sentence in enumerate(gold.sentences):
        length = len(sentence.tree.words)
        wide = {span for span in sentence.tree.spans if span[1] - span[0] > 1}
        assert set(map(tuple, np.argwhere(batch.gold_spans[row]).tolist())) == wide
        assert batch.real_spans[row].sum() == length * (length - 1) // 2
    assert not batch.real_spans[7:].any()
    counts = jax.jit(fit.apply)(fit.params, batch).counts
    assert list(map(tuple, counts[:7].tolist())) == evaluate(gold, parser=fit).counts
    assert np.array_equal(fit.encode(read_trees(path), max_words=8).gold_spans, batch.gold_spans)


@pytest.mark.filterwarnings("ignore:the preset was tuned on")
def test_a_labelled_parser_reads_the_punctuation_that_evaluate_gives_it(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1] / "release" / "ba5feb3")
    parser = Parser.load("probe.json")
    removed, as_context = (read_gold("gold.trees", mode) for mode in ("remove", "context"))
    assert removed.sentences[0].words != as_context.sentences[0].words
    jax.tree.map(np.testing.assert_array_equal, parser.encode(removed), parser.encode(as_context))
    counts = jax.jit(DeviceScorer(removed, parser.preset).counts)(parser.params["encoder"])
    assert list(map(tuple, counts.tolist())) == evaluate(removed, parser=parser).counts


@pytest.mark.parametrize("punctuation", ["remove", "context"])
def test_chart_words_are_counted_in_the_sentence_as_it_was_given(fit, punctuation):
    parser = Parser.load(replace(fit.preset, options=Options(punctuation)))
    assert parser.encode(["The ferry, the cat."]).chart_words[0, :5].tolist() == [0, 1, 3, 4, -1]


def test_other_weights_of_the_members_are_another_identity(fit):
    negated = fit.params | {"span_scorer": jax.tree.map(np.negative, fit.params["span_scorer"])}
    assert fit.with_params(negated).identity != fit.with_params(fit.params).identity


def test_graded_votes_have_a_gradient_beside_short_and_padding_sentences(tiny_bert):
    parser = Parser.load(make_preset(tiny_bert, "vote", heads=[(1, 2)], settings={"graded": True}))
    batch = parser.encode(["The old ferry leaves", "old ferry", "dawn"])
    gradient = jax.jit(jax.grad(lambda params: parser.apply(params, batch).confidence[0, 0, 2]))(
        parser.params
    )
    assert 0 < sum(np.abs(leaf).sum() for leaf in jax.tree.leaves(gradient)) < np.inf


def test_max_words_fixes_the_shape(fit):
    shapes = [
        jax.tree.map(np.shape, fit.encode(random_sentences(4, longest), max_words=16)) for longest in (3, 12)
    ]
    assert shapes[0] == shapes[1]


def test_the_gradient_matches_finite_differences(fit):
    batch = fit.encode(SENTENCES)

    @jax.jit
    @jax.value_and_grad
    def total(params):
        return fit.apply(params, batch).span_scores.sum(where=batch.real_spans)

    _, gradient = total(fit.params)
    size = np.sqrt(sum(np.square(leaf).sum() for leaf in jax.tree.leaves(gradient["encoder"])))
    values = []
    for step in (-1e-2, 1e-2):
        moved = jax.tree.map(lambda x, g: x + step * g / size, fit.params["encoder"], gradient["encoder"])  # noqa: B023
        values.append(total(fit.params | {"encoder": moved})[0])
    assert (values[1] - values[0]) / 2e-2 == pytest.approx(size, rel=0.02)


def test_the_short_example_lowers_its_loss(tiny_probe, synthetic_trees, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", tiny_probe, str(synthetic_trees / "test.trees")])
    runpy.run_path(str(EXAMPLE))
    losses = [float(line.split()[1]) for line in capsys.readouterr().out.splitlines()]
    assert len(losses) == 10 and losses[-1] < 0.98 * losses[0]
    assert len(EXAMPLE.read_text().splitlines()) <= 30


def test_the_command_scores_another_checkpoint(fit, tmp_path, capsys):
    other, preset = write_tiny_bert(tmp_path / "other", seed=1), tmp_path / "fit.json"
    gold = write_gold(tmp_path / "gold.trees", random_sentences(30, 8))
    fit.preset.save(preset)
    assert main(["evaluate", str(gold), "--preset", str(preset), "--model", str(other)]) == 0
    expected = evaluate(gold, parser=Parser.load(make_preset(other, "fit", **FIT))).sentence_f1
    assert f"{expected:.1f}" in capsys.readouterr().out
    assert expected != evaluate(gold, parser=fit).sentence_f1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda parser: parser.encode([]), "at least one sentence"),
        (lambda parser: parser.encode("The old ferry"), "many sentences"),
        (lambda parser: parser.encode(parser.parse("dawn")), "many sentences"),
        (lambda parser: parser.fits("The old ferry"), "many sentences"),
        (lambda parser: parser.encode(Path("dev.trees")), "not a file"),
        (lambda parser: parser.encode(["a b", "a b c d"], max_words=3), "sentence 2 has 4 words"),
        (lambda parser: parser.encode([["unbelievable"] * 20]), "beyond the model's window"),
        (lambda parser: parser.with_params(parser.params["encoder"]), "laid out as the parser's own"),
        (lambda parser: parser.with_params(jax.tree.map(np.ravel, parser.params)), "has the shape"),
    ],
)
def test_misuse_gets_a_clear_error(fit, call, message):
    with pytest.raises(ZspError, match=message):
        call(fit)


def compare_with_one_device(preset, gold_path):
    parser, trees = Parser.load(preset), list(read_trees(gold_path))[:4]
    batch = parser.encode(trees, shards=2)
    expected = list(parser.parse_all(trees))

    mesh, spec = jax.make_mesh((2,), ("data",)), PartitionSpec("data")
    sharded = jax.device_put(batch, NamedSharding(mesh, spec))
    params = jax.device_put(parser.params, NamedSharding(mesh, PartitionSpec()))
    on_each_device = jax.shard_map(parser.apply, mesh=mesh, in_specs=(PartitionSpec(), spec), out_specs=spec)
    for function in (on_each_device, parser.apply):
        outputs = jax.jit(function)(params, sharded)
        assert len(outputs.span_scores.sharding.device_set) == 2
        assert_same_trees(parser.decode(trees, outputs), expected)
    f1 = jax.jit(DeviceScorer(gold_path, preset).sentence_f1)(params["encoder"])
    assert f1 == pytest.approx(evaluate(gold_path, parser=parser).sentence_f1)


@pytest.mark.slow
def test_sharded_inputs_and_shard_map_give_one_devices_trees(tiny_probe, synthetic_trees):
    paths = [str(Path(__file__).parents[1]), *sys.path]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, __file__, tiny_probe, synthetic_trees / "test.trees"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    compare_with_one_device(*sys.argv[1:])
