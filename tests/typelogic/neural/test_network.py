from dataclasses import replace
from functools import cache, partial

import jax
import numpy as np
import pytest
from alpino_examples import CONTROL, MULTI_WORD, TYPABLE, alpino_xml

from zsp_jax.tokens.subwords import Subwords
from zsp_jax.typelogic import Atom, parse_prefix
from zsp_jax.typelogic.lassy.extraction import extract_document
from zsp_jax.typelogic.lassy.sources import Document
from zsp_jax.typelogic.neural.batches import Example, lay_out, lay_out_tokens, loss_weights
from zsp_jax.typelogic.neural.config import NetworkConfig, TrainingConfig
from zsp_jax.typelogic.neural.decoding import decode
from zsp_jax.typelogic.neural.encoding import Encoded
from zsp_jax.typelogic.neural.evaluation import GoldNet, accuracies
from zsp_jax.typelogic.neural.frames import PAD_ID, Frame, collect_symbols
from zsp_jax.typelogic.neural.network import Context, ProofNetwork, sinkhorn
from zsp_jax.typelogic.neural.parser import Analysis, ProofNetParser, analyze
from zsp_jax.typelogic.neural.pointing import NOWHERE, pointer_targets
from zsp_jax.typelogic.neural.task import learning_rate, pointer_loss


def net_of(brackets):
    return extract_document(Document("", "", 1, alpino_xml(brackets).encode())).samples[0].net


NETS = [net_of(brackets) for brackets in TYPABLE]
SYMBOLS = collect_symbols([Frame.of(net) for net in NETS])
LUNS = net_of(CONTROL)


def example_of(net):
    frame = Frame.of(net)
    word_index = [-1, 0, *range(len(frame.words)), -1]
    states = np.random.default_rng(len(frame.symbols())).normal(size=(len(word_index), 8)).astype(np.float32)
    sentence = Encoded(frame.words, Subwords([1] * len(word_index), word_index), states)
    return Example.of(sentence, frame, SYMBOLS, net.links)


EXAMPLES = [example_of(net) for net in NETS]


def with_symbols(example, symbols):
    return example._replace(symbols=np.array(symbols), deciders=np.full(len(symbols), NOWHERE))


def inputs(batch):
    return batch.source, batch.symbols, batch.places, batch.positives, batch.negatives


@cache
def random_network(anchored, pointer):
    """(the jitted teacher-forced pass, the jitted decoder); every call here has 8 rows of 64 symbols."""
    config = NetworkConfig(16, 2, 8, 16, decoder_layers=2, link_width=4, anchored=anchored, pointer=pointer)
    network, rng = ProofNetwork(config, len(SYMBOLS)), np.random.default_rng(0)
    batch = lay_out([EXAMPLES[:1]], 8, 64)
    shapes = jax.eval_shape(partial(network.init, train=False), jax.random.key(0), *inputs(batch))
    params = jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype(np.float32), shapes["params"])
    forced = jax.jit(lambda params, batch: network.apply({"params": params}, *inputs(batch), False))
    greedy = jax.jit(lambda params, source, flag: decode(network, params, source, SYMBOLS, 64, flag))
    return params, forced, greedy


def test_the_worked_frame():
    frame = Frame.of(LUNS)
    assert " ".join(frame.symbols()).replace("[", "").replace("]", "") == (
        "SOS SMAIN SEP N SEP vc TI su N SMAIN SEP N SEP cmp_body INF TI SEP obj1 N INF SEP"
    )
    assert [group for group in frame.link_groups() if len(group[0]) > 1] == [([0, 4], [2, 7])]
    assert [frame.symbols()[place] for place in frame.atom_places()][-3:] == ["N", "INF", "SMAIN"]


def test_the_pointer_looks_through_modifiers_for_the_word_that_decides_a_symbol():
    words = ("zij", "slaapt", "vaak", "in", "bed")
    types = ["VNW", "su VNW SMAIN", "mod SMAIN SMAIN", "obj1 N mod SMAIN SMAIN", "N"]
    frame = Frame(words, tuple(map(parse_prefix, types)), Atom("SMAIN"))
    links = [(0, 1), (2, 3), (4, 6), (8, 5), (7, 9)]
    assert frame.net(links).is_valid()

    names = dict(enumerate(("goal", *words))) | {NOWHERE: "|"}
    assert " ".join(names[target] for target in pointer_targets(frame, links)) == (
        "| slaapt | slaapt | zij zij goal | slaapt slaapt goal | bed bed slaapt slaapt goal | in |"
    )


def test_the_pointers_loss_is_that_of_a_plain_loop():
    params, forced, _ = random_network(True, True)
    row = EXAMPLES[0], EXAMPLES[2]
    batch = lay_out([row], 8, 64)
    pointed = np.asarray(forced(params, batch).pointed)

    expected, first_symbol, first_token = [], 0, 0
    for example in row:
        words = np.array(example.sentence.subwords.word_index) + 1
        for place, word in enumerate(example.deciders[1:], first_symbol):
            if word != NOWHERE:
                tokens = first_token + np.flatnonzero(words == word)
                expected.append(-np.log(np.exp(pointed[0, place, tokens]).sum()))
        first_symbol, first_token = first_symbol + len(example.symbols), first_token + len(words)
    loss = pointer_loss(pointed, batch)
    assert loss.count == len(expected) > 20
    np.testing.assert_allclose(loss.loss, sum(expected), rtol=1e-5)


def test_multi_word_units_are_spelled_out_and_joined_again():
    net = net_of(MULTI_WORD)
    frame = Frame.of(net)
    assert list(map(str, frame.types[:3])) == ["NP", "MWU", "obj1 NP su NP SMAIN"]
    assert frame.net(net.links).format() == net.format()


def test_reading_decoded_symbols():
    frame = Frame.of(LUNS)
    symbols = frame.symbols()[1:]
    assert Frame.read(frame.words, [*symbols, "su", "[SEP]"]) == frame
    assert Frame.read(frame.words, symbols[:-1]) is None
    assert Frame.read(frame.words, [symbol for symbol in symbols if symbol != "su"]) is None


def test_gold_frames_and_gold_scores_give_the_gold_terms():
    for net, example in zip(NETS, EXAMPLES, strict=True):
        scores = np.eye(len(example.gold))[example.gold]
        assert analyze(Frame.of(net), scores, exact=False).net.format() == net.format()


def test_only_exact_assignment_settles_a_collision():
    scores = np.log([[0.9, 0.1], [0.6, 0.4]])
    assert analyze(Frame.of(LUNS), scores, exact=False).status == "links collide"
    assert analyze(Frame.of(LUNS), scores, exact=True).net == LUNS


def test_sinkhorn_makes_each_block_doubly_stochastic():
    rng = np.random.default_rng(0)
    names = np.sort(rng.integers(0, 4, (50, 12)))
    allowed = (names[:, :, None] == names[:, None]) & (names[:, None] > 0)
    scores = rng.normal(size=allowed.shape)
    few, many = (np.exp(sinkhorn(scores, allowed, rounds)) for rounds in (2, 300))
    for sums in (few.sum(2), many.sum(2), many.sum(1)):
        np.testing.assert_allclose(sums, names > 0, atol=1e-3)
    plain = np.exp(scores[0][np.ix_(names[0] == 2, names[0] == 2)])
    for axis in (0, 1, 0, 1):
        plain /= plain.sum(axis, keepdims=True)
    np.testing.assert_allclose(few[0][np.ix_(names[0] == 2, names[0] == 2)], plain, atol=1e-5)


@pytest.mark.parametrize(("anchored", "pointer"), [(False, False), (True, False), (True, True)])
def test_packing_changes_nothing(anchored, pointer):
    params, forced, _ = random_network(anchored, pointer)
    first, second = EXAMPLES[0], EXAMPLES[2]
    logits, scores = map(np.asarray, forced(params, lay_out([[first, second], [second]], 8, 64))[:2])
    start, size = len(first.symbols), len(second.symbols)
    np.testing.assert_allclose(logits[0, start : start + size], logits[1, :size], atol=1e-4)
    links = slice(len(first.gold), len(first.gold) + 2)
    np.testing.assert_allclose(scores[0, links, links], scores[1, :2, :2], atol=1e-4)


@pytest.mark.parametrize(("anchored", "pointer"), [(False, False), (True, False), (True, True)])
def test_cached_decoding_follows_the_teacher_forced_logits(anchored, pointer):
    params, forced, greedy = random_network(anchored, pointer)
    *_, source = lay_out_tokens([[example.sentence] for example in EXAMPLES], 8, 32)
    written = np.asarray(greedy(params, source, False))
    batch = lay_out([[with_symbols(e, row)] for e, row in zip(EXAMPLES, written, strict=True)], 8, 64)
    best = np.asarray(forced(params, batch)[0]).argmax(-1)
    writing = (batch.places.words <= source.words.max(1, keepdims=True))[:, :-1]
    assert writing.sum() > 100
    np.testing.assert_array_equal(best[:, :-1][writing], written[:, 1:][writing])


@pytest.mark.parametrize("anchored", [False, True])
def test_constrained_decoding_is_well_formed_whatever_the_weights(anchored):
    params, _, greedy = random_network(anchored, False)
    *_, source = lay_out_tokens([[example.sentence] for example in EXAMPLES], 8, 32)
    rng, full = np.random.default_rng(1), 0
    for _ in range(25):
        params = jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype(np.float32), params)
        for example, row in zip(EXAMPLES, np.asarray(greedy(params, source, True)), strict=True):
            frame = Frame.read(example.sentence.words, [SYMBOLS[symbol] for symbol in row[1:]])
            assert len(frame.symbols()) == (row != PAD_ID).sum() and frame.types[0] != Atom("MWU")
            full += len(frame.symbols()) >= 63
    assert full  # some decoders had to be stopped from opening more functions


def test_beams_are_those_of_a_plain_search_without_a_cache():
    params, forced, _ = random_network(True, False)
    network = ProofNetwork(NetworkConfig(16, 2, 8, 16, 2, link_width=4, anchored=True), len(SYMBOLS))
    separator = SYMBOLS.index("[SEP]")
    bias = params["classifier"]["bias"] + 4 * (np.arange(len(SYMBOLS)) == separator)  # so that frames end
    params = params | {"classifier": params["classifier"] | {"bias": bias.astype(np.float32)}}
    *_, source = lay_out_tokens([[example.sentence] for example in EXAMPLES[:2]], 2, 32)
    written = np.asarray(jax.jit(lambda: decode(network, params, source, SYMBOLS, 64, False, beams=3))())

    for example, ours in zip(EXAMPLES, written.reshape(2, 3, 64), strict=False):
        beams = [(0.0, [SYMBOLS.index("[SOS]")])]
        for index in range(63):
            rows = [[with_symbols(example, symbols)] for _, symbols in beams]
            gains = np.asarray(jax.nn.log_softmax(forced(params, lay_out(rows, 8, 64))[0]))[:, index]
            longer = []
            for (score, symbols), row in zip(beams, gains, strict=False):
                is_whole = symbols.count(separator) > len(example.sentence.words)
                choices = [(PAD_ID, 0.0)] if is_whole else enumerate(row)
                longer += [(score + gain, [*symbols, symbol]) for symbol, gain in choices]
            beams = sorted(longer, reverse=True)[:3]
        assert ours.tolist() == [symbols for _, symbols in beams] and (ours[:, -1] == PAD_ID).any()


def test_the_first_frame_that_gives_a_valid_net_is_kept(monkeypatch):
    frame = Frame.of(LUNS)
    unbalanced = replace(frame, goal=Atom("NP"))
    relabelled = replace(frame, types=(*frame.types[:4], parse_prefix("obj2 N INF")))

    def link_scores(_, sentences, frames):
        return [np.eye(2) if found in (frame, relabelled) else None for found in frames]

    monkeypatch.setattr(ProofNetParser, "link_scores", link_scores)
    candidates = [[unbalanced, None, None], [None, frame, relabelled], [relabelled, frame, None]]
    analyses = ProofNetParser(None, SYMBOLS, {}, None).best_nets([None] * 3, candidates, exact=False)
    assert [analysis.status for analysis in analyses] == ["count check failed", "ok", "ok"]
    assert [analysis.frame for analysis in analyses] == [unbalanced, frame, relabelled]


def test_context_layers_keep_the_sentences_of_a_row_apart():
    context = Context(NetworkConfig(context_layers=2, context_width=8))
    first, second = EXAMPLES[0].sentence, EXAMPLES[2].sentence
    *_, source = lay_out_tokens([[first, second], [second], [first]], 3, 32)
    output, _ = jax.jit(partial(context.init_with_output, train=False))(jax.random.key(0), source)
    start, size = len(first.states), len(second.states)
    np.testing.assert_allclose(output[0, start : start + size], output[1, :size], atol=1e-5)
    np.testing.assert_allclose(output[0, :start], output[2, :start], atol=1e-5)


def test_accuracies_as_the_paper_defines_them():
    frame = Frame.of(LUNS)
    relabelled = replace(frame, types=(*frame.types[:4], parse_prefix("obj2 N INF")))
    analyses = [
        Analysis("ok", frame, LUNS),
        Analysis("ok", relabelled, relabelled.net(LUNS.links)),
        analyze(frame, np.eye(2)[::-1], exact=False),  # subject and object change places
        analyze(replace(frame, types=(Atom("NP"), *frame.types[1:])), None, exact=False),
        analyze(None, None, exact=False),
    ]
    assert accuracies(analyses, [GoldNet(None, frame, LUNS.links)] * 5) == {
        "supertags": round(100 * (6 + 5 + 6 + 5 + 0) / 30, 2),
        "frames": 40,
        "undecorated_terms": 40,
        "parses": 20,
        "outcomes": {"ok": 3, "count check failed": 1, "malformed types": 1},
    }


def test_the_papers_loss_weights_and_schedule():
    batch = lay_out([EXAMPLES[:2], EXAMPLES[2:3]], 2, 64)
    symbols, links = loss_weights(batch)
    lengths = [len(example.symbols) - 1 for example in EXAMPLES[:3]]
    assert symbols.sum() / sum(lengths) == pytest.approx(sum(lengths) / (3 * max(lengths)))
    sizes = {size for example in EXAMPLES[:3] for size in example.sizes}
    assert links.sum() / (batch.gold >= 0).sum() == pytest.approx(len(sizes))
    rate = learning_rate(TrainingConfig(), epoch=20)
    assert [float(rate(done)) for done in (0, 99, 399)] == pytest.approx([1 / 16_000, 1 / 160, 1 / 320])
