"""What stays on the device, what survives a lack of memory, and how little is compiled."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parsing_samples import HEADS, make_preset, random_sentences, write_gold
from tree_strategies import quick

from zsp_jax import DeviceScorer, Options, Parser, Tree, ZspError, ZspWarning, evaluate, load_model, read_gold
from zsp_jax.parsing.batching.batcher import Batcher
from zsp_jax.parsing.batching.plans import Budget, plan_batches
from zsp_jax.text.sentences import Sentence
from zsp_jax.trees.scoring import count_matches, scored_spans

SENTENCES = random_sentences(60, 8)
FIT = {"weights": (3.0, -1.0, 5.0, 2.0, 4.0), "bias": 6.0}


@pytest.fixture(scope="module")
def parser(tiny_bert):
    return Parser.load(make_preset(tiny_bert, "vote"))


@contextmanager
def compilations():
    """Yields a list of the programs that are compiled, or read from the cache, inside the block."""
    compiled = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            compiled.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield compiled
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def test_only_spans_leave_the_device(parser, monkeypatch):
    """On a CPU the guard sees no copy to the host, so each way of making one is watched too."""
    sentences = [words * 3 for words in random_sentences(200, 8)]
    fetched, fetch, allowed = [], jax.device_get, []

    def device_get(arrays):
        fetched.extend(array.nbytes for array in jax.tree.leaves(arrays) if isinstance(array, jax.Array))
        with jax.transfer_guard("allow"):
            return fetch(arrays)

    def as_array(array, *args, convert=np.asarray, **kwargs):
        allowed.append(not isinstance(array, jax.Array))
        return convert(array, *args, **kwargs)

    monkeypatch.setattr(jax, "device_get", device_get)
    expected = list(parser.parse_all(sentences))
    fetched.clear()
    monkeypatch.setattr(np, "asarray", as_array)
    with jax.transfer_guard("disallow"):
        assert list(parser.parse_all(sentences)) == expected
    assert all(allowed) and 0 < sum(fetched) / len(sentences) < 2000


@given(st.lists(st.integers(3, 200), min_size=1, max_size=300), st.integers(0, 12))
@quick
def test_every_sentence_gets_a_place_of_its_own_within_the_budget(token_counts, halvings):
    budget = Budget.here()
    for _ in range(halvings):
        budget = budget.halved()
    seen = []
    for plan in plan_batches(token_counts, budget, lambda tokens: budget.heights(tokens, 40, 0)):
        devices, rows, tokens = plan.shape
        seen += plan.sentences.tolist()
        assert rows == 1 or 4 * rows * 40 * tokens**2 <= budget.feature_bytes
        used = np.zeros((devices * rows, tokens + 1), int)
        for sentence, row, start in zip(plan.sentences, *plan.placement, strict=True):
            used[row, start : start + token_counts[sentence]] += 1
        assert used.max() == 1 and not used[:, -1].any()
    assert sorted(seen) == list(range(len(token_counts)))


@pytest.mark.parametrize("when", ["starting", "fetching"])
def test_a_batch_that_runs_out_of_memory_is_halved(parser, monkeypatch, when):
    expected, budget = list(parser.parse_all(SENTENCES)), parser._batcher.budget
    monkeypatch.setattr(parser._batcher, "budget", budget)
    owner, name = (Batcher, "_call") if when == "starting" else (jax, "device_get")

    original = getattr(owner, name)

    def short_of_memory(*arguments):
        if parser._batcher.budget == budget:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return original(*arguments)

    monkeypatch.setattr(owner, name, short_of_memory)
    with pytest.warns(ZspWarning, match="half the batch"):
        assert list(parser.parse_all(SENTENCES)) == expected
    assert parser._batcher.budget.batch_tokens == budget.batch_tokens // 2


def test_halving_ends_with_a_message(parser, monkeypatch):
    def never(*_):
        raise ValueError("RESOURCE_EXHAUSTED: Out of memory")

    monkeypatch.setattr(parser._batcher, "budget", parser._batcher.budget)
    monkeypatch.setattr(Batcher, "_encode", never)
    with pytest.warns(ZspWarning), pytest.raises(ZspError, match="too little memory"):
        parser.parse(SENTENCES[0])


def test_nothing_is_compiled_after_warm_up_or_with_other_weights(tiny_bert, tmp_path):
    parser = Parser.load(make_preset(tiny_bert, "fit", **FIT))
    gold = write_gold(tmp_path / "gold", SENTENCES)
    parser.warm_up(max_words=8)
    with compilations() as compiled:
        for count in (1, 2, 3, 7, 16, 49, 300):
            trees = list(parser.parse_all(random_sentences(count, 8, seed=count)))
        other = parser.with_params(
            jax.tree.map(lambda weight: -1.5 * np.asarray(weight, float), parser.params)
        )
        assert list(other.parse_all(tree.words for tree in trees)) != trees
        assert evaluate(gold, parser=other).sentence_f1 != evaluate(gold, parser=parser).sentence_f1
    assert compiled == []
    with compilations() as compiled:
        parser.parse(["sea"] * 20)
    assert compiled


def test_threads_may_share_a_parser(parser):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(parser.parse, SENTENCES)) == list(parser.parse_all(SENTENCES))


def test_bfloat16_changes_little_but_something(parser):
    half = Parser.load(parser.preset, dtype="bfloat16")
    ours, exact = half.explain(SENTENCES[0]).attention, parser.explain(SENTENCES[0]).attention
    assert ours.dtype == np.float32 and 0 < np.abs(ours - exact).max() < 0.03


def test_a_pickled_parser_keeps_its_settings_and_no_weights(parser):
    flat = Parser.load(parser.preset, min_confidence=0.5)
    pickled = pickle.dumps(flat)
    assert len(pickled) < 2000
    trees = list(pickle.loads(pickled).parse_all(SENTENCES))
    assert trees == list(flat.parse_all(SENTENCES)) != list(parser.parse_all(SENTENCES))


def test_required_spans_are_in_the_tree_and_change_no_other(parser):
    words, free = tuple(SENTENCES[1][:3] * 2), parser.parse(SENTENCES[0])
    for required in ([(0, 2), (2, 5)], [(1, 3), (1, 4), (4, 6)]):
        tree, other = parser.parse_all([Sentence(1, words, required_spans=tuple(required)), SENTENCES[0]])
        assert set(required) <= set(tree.spans) and len(tree.spans) == 5 and other == free
        assert Tree.from_spans(words, tree.spans) == tree
    for text, span in (
        ('the " old sea " dog', (2, 4)),
        ("old sea . the dog", (0, 3)),
        ("the dog .", (0, 2)),
        ("a b c", (1, 2)),
    ):
        tree = parser.parse(Sentence(1, tuple(text.split()), required_spans=(span,)))
        assert span in tree.spans and Tree.from_spans(tree.words, tree.spans) == tree
        assert len(tree.confidence) == len(tree.spans)
    with pytest.raises(ZspError, match="cross"):
        parser.parse(Sentence(1, words, required_spans=((0, 2), (1, 3))))


def test_counts_on_the_device_are_the_plain_scorers(parser, tiny_bert, tmp_path):
    gold = read_gold(write_gold(tmp_path / "gold", SENTENCES[:37]), "context")
    result = evaluate(gold, parser=parser)
    plain = [
        count_matches(scored_spans(ours), scored_spans(s.tree))
        for ours, s in zip(result.trees, gold.sentences, strict=True)
    ]
    assert result.counts == plain and 0 < result.sentence_f1 < 100

    model = load_model(tiny_bert)
    scorer = DeviceScorer(gold, parser.preset, model, batch_size=8)
    score = jax.jit(lambda params: (scorer.counts(params), scorer.sentence_f1(params)))
    assert np.isnan(score(jax.tree.map(lambda weight: np.full_like(weight, np.nan), model.params))[1])
    counts, f1 = score(model.params)
    assert list(map(tuple, counts.tolist())) == plain
    assert f1 == pytest.approx(result.sentence_f1)


def test_the_scorer_refuses_what_it_cannot_score(parser, tiny_bert, tmp_path):
    gold = write_gold(tmp_path / "gold", [["sea"] * 100])
    with pytest.raises(ZspError, match="gold:1: .*max_words"):
        DeviceScorer(gold, parser.preset)
    with pytest.raises(ZspError, match="does not have"):
        DeviceScorer(gold, replace(parser.preset, options=Options()), load_model(tiny_bert, HEADS[0][0]))
