"""Lowered for a TPU or a GPU, every float32 product of inference asks for full precision.

Without that, a TPU multiplies in bfloat16 and a recent GPU in TF32, and near-ties flip. Nothing is compiled.
"""

from functools import partial
from pathlib import Path

import jax
import pytest

from zsp_jax import Parser, Tagger
from zsp_jax.models import runner
from zsp_jax.typelogic import read_samples
from zsp_jax.typelogic.neural import parser as proof_nets
from zsp_jax.typelogic.neural.encoding import tokenize
from zsp_jax.typelogic.neural.frames import Frame

WORDS = ["the", "dog", "sees", "a", "cat"]


@pytest.fixture(autouse=True)
def frozen_models(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1] / "release" / "ba5feb3")


def assert_full_precision(function, *arguments):
    traced = jax.jit(function).trace(*arguments)
    for platform in ("tpu", "cuda"):
        lines = traced.lower(lowering_platforms=(platform,)).as_text().splitlines()
        products = [line for line in lines if "stablehlo.dot" in line and "xf32>" in line]
        assert products
        assert [line for line in products if "precision = [HIGHEST, HIGHEST]" not in line] == []


class Checked(Exception):
    """Ends a call once its program has been looked at."""


def check_instead(program, static=0):
    def check(*arguments):
        assert_full_precision(partial(program, *arguments[:static]), *arguments[static:])
        raise Checked

    return check


@pytest.mark.parametrize("preset", ["fit.json", "probe.json"])
def test_a_parser_and_its_gradient(preset):
    parser = Parser.load(preset)

    def loss(params, batch):
        outputs = parser.apply(params, batch)
        return outputs.span_scores.sum(), outputs

    assert_full_precision(jax.grad(loss, has_aux=True, allow_int=True), parser.params, parser.encode([WORDS]))


def test_a_tagger(monkeypatch):
    monkeypatch.setattr(runner, "_program", lambda *key, real=runner._program: check_instead(real(*key)))
    with pytest.raises(Checked):
        Tagger.load("tagger").tag(WORDS)


def test_a_tagger_in_bfloat16_holds_no_float32_matrix_of_its_encoder():
    weights = jax.tree.leaves(Tagger.load("tagger", dtype="bfloat16").params["encoder"])
    assert {weight.dtype.name for weight in weights if weight.ndim > 1} == {"bfloat16"}


def test_a_proof_net_parser(monkeypatch):
    parser = proof_nets.ProofNetParser.load("proofnet")
    frame = Frame.of(next(iter(read_samples(["nets.jsonl"]))).net)
    sentences = parser.encode(tokenize(parser.encoder, [frame.words]))
    monkeypatch.setattr(proof_nets, "_decode", check_instead(proof_nets._decode, static=4))
    monkeypatch.setattr(proof_nets, "_link", check_instead(proof_nets._link, static=2))
    with pytest.raises(Checked):
        parser.parse(frame.words)
    with pytest.raises(Checked):
        parser.link_scores(sentences, [frame])
