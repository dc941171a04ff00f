"""Selection and parsing end to end on a tiny model, against plain NumPy over PyTorch's attention."""

import json
import subprocess
import sys
import tracemalloc
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import combinations

import jax
import numpy as np
import pytest
from parsing_samples import HEADS, VOCABULARY, make_preset, random_sentences

from zsp_jax import Parser, PrecomputedAttention, Preset, ZspError
from zsp_jax.arrays import SPAN_SCORES
from zsp_jax.parsing.preset import Member
from zsp_jax.trees.scoring import scored_spans


@pytest.fixture(scope="module")
def pytorch_view(tiny_bert):
    """A function from words to their attention for each of HEADS, and their states in each layer."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(tiny_bert)
    model = AutoModel.from_pretrained(tiny_bert, attn_implementation="eager").double()

    def view(words, keep=None):
        encoded = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        with torch.no_grad():
            output = model(**encoded, output_attentions=True, output_hidden_states=True)
        pieces = [np.array(encoded.word_ids()) == index for index in keep or range(len(words))]
        attention = []
        for layer, head in HEADS:
            found = output.attentions[layer - 1][0].numpy()
            found = found[head - 1] if head else found.mean(0)
            attention.append(np.array([[found[q][:, k].sum(1).mean() for k in pieces] for q in pieces]))
        return attention, [
            [layer[0].numpy()[word].mean(0) for word in pieces] for layer in output.hidden_states
        ]

    return view


def plain_cky(cost, length):
    """The lowest total, its spans, and Algorithm 1's distances."""

    @cache
    def best(start, end):
        if end - start == 1:
            return 0, frozenset(), ()
        splits = sorted(range(start + 1, end), key=lambda split: abs(2 * split - start - end))
        children = ((best(start, split), best(split, end)) for split in splits)
        left, right = min(children, key=lambda pair: pair[0][0] + pair[1][0])
        total = cost(start, end) + left[0] + right[0]
        return total, left[1] | right[1] | {(start, end)}, (*left[2], total, *right[2])

    return best(0, length)


def pair_cost(rows):
    distance = np.linalg.norm(np.sqrt(rows)[:, None] - np.sqrt(rows), axis=-1) / np.sqrt(2)
    return lambda start, end: distance[start:end, start:end].sum() / (end - start) / (end - start - 1)


def plain_top_down(distances, start=0):
    if not len(distances):
        return set()
    gap = int(np.argmax(distances))
    below = plain_top_down(distances[:gap], start) | plain_top_down(distances[gap + 1 :], start + gap + 1)
    return below | {(start, start + len(distances) + 1)}


def plain_paper(attention):
    distances = [plain_cky(pair_cost(rows), len(rows))[2] for rows in attention]
    return plain_top_down(np.mean(distances, 0))


@pytest.fixture(scope="module")
def parser(tiny_bert):
    return Parser.load(make_preset(tiny_bert))


def test_the_papers_method_matches_plain_code(parser, pytorch_view):
    sentences = random_sentences(40, 14)
    for words, tree in zip(sentences, parser.parse_all(sentences), strict=True):
        assert tree.words == tuple(words)
        assert set(tree.spans) == plain_paper(pytorch_view(words)[0])


def test_punctuation_as_context_is_read_but_stays_out_of_the_chart(parser, tiny_bert, pytorch_view):
    context = Parser.load(parser.preset, punctuation="context")
    changed = 0
    for words in random_sentences(10, 8):
        marked = [words[0], ",", *words[1:], "!"]
        keep = [word not in ",!" for word in marked]
        tree = context.parse(marked)
        assert tree.words == tuple(marked)
        expected = plain_paper(pytorch_view(marked, np.flatnonzero(keep).tolist())[0])
        assert set(tree.restricted_to(keep).spans) == expected
        assert parser.parse(marked).restricted_to(keep) == parser.parse(words)
        changed += expected != set(parser.parse(words).spans)
    assert changed


def test_top_down_over_hidden_states_matches_plain_code(tiny_bert, pytorch_view):
    parser = Parser.load(make_preset(tiny_bert, score="topdown-l1", heads=[(1, 0), (3, 0)]))
    sentences = random_sentences(4, 8)
    for words, tree in zip(sentences, parser.parse_all(sentences), strict=True):
        states = np.array(pytorch_view(words)[1])[[1, 3]]
        assert set(tree.spans) == plain_top_down(np.abs(np.diff(states, axis=1)).sum(-1).mean(0))


def test_vote_matches_plain_code_and_flattens_on_request(tiny_bert, pytorch_view):
    parser = Parser.load(make_preset(tiny_bert, "vote"))
    sure = Parser.load(parser.preset, min_confidence=0.5)
    sentences = random_sentences(4, 8)
    for words, tree, flat in zip(
        sentences, parser.parse_all(sentences), sure.parse_all(sentences), strict=True
    ):
        trees = [plain_cky(pair_cost(rows), len(words))[1] for rows in pytorch_view(words)[0]]
        votes = Counter(span for spans in trees for span in spans)
        assert set(tree.spans) == plain_cky(lambda *span, votes=votes: -votes[span], len(words))[1]
        assert tree.confidence == pytest.approx([votes[span] / len(HEADS) for span in tree.spans])
        assert set(flat.spans) == {span for span in tree.spans if votes[span] >= 3}


@pytest.mark.parametrize("length", [7, 66])
def test_fit_matches_plain_code(tiny_bert, pytorch_view, length):
    weights = (3.0, -1.0, 5.0, 2.0, 4.0)
    parser = Parser.load(make_preset(tiny_bert, "fit", weights=weights, bias=6.0))
    words = np.random.default_rng(0).choice(VOCABULARY[:6], length).tolist()
    costs = [pair_cost(rows) for rows in pytorch_view(words)[0]]

    def probability(start, end):
        score = 6 - sum(weight * cost(start, end) for weight, cost in zip(weights, costs, strict=True))
        return 1 / (1 + (end - start) * np.exp(-score))

    tree = parser.parse(words)
    assert set(tree.spans) == plain_cky(lambda *span: -probability(*span), length)[1]
    assert tree.confidence == pytest.approx([1, *(probability(*span) for span in tree.spans[1:])], abs=1e-3)


def test_fit_adds_up_its_members_own_charts():
    rng, words = np.random.default_rng(0), tuple("abcdef")
    attention = rng.dirichlet(np.ones(7), (1, 2, 6))[..., :6].astype(np.float32)
    scores = ["pair-hellinger", "cohesion", "contrast", "before-last", "first-mass", "lookback"]
    members = tuple(Member(0, 1, head, score) for score in scores for head in (1, 2))
    weights = tuple(rng.normal(0, 2, len(members)))
    preset = Preset("fit", ("given",), members, weights=weights, bias=0.5)
    chart = (
        Parser.load(preset, models={"given": PrecomputedAttention({words: attention})}).explain(words).chart
    )

    charts = [jax.jit(SPAN_SCORES[member.score])(attention[0, member.head - 1], 6) for member in members]
    total = np.tensordot(weights, charts, 1) + 0.5
    for start, end in combinations(range(7), 2):
        if 1 < end - start < 6:
            expected = 1 / (1 + (end - start) * np.exp(-total[start, end]))
            assert chart[start, end] == pytest.approx(expected, abs=1e-5)


def test_neighbours_and_chunks_change_no_tree(parser, monkeypatch):
    sentences = [*random_sentences(40, 14, seed=1), VOCABULARY[:6] * 12]
    together = list(parser.parse_all(sentences))
    assert together == [parser.parse(words) for words in sentences]
    monkeypatch.setattr(parser._batcher, "budget", replace(parser._batcher.budget, chunk_sentences=7))
    assert list(parser.parse_all(reversed(sentences))) == together[::-1]


def test_input_is_streamed(parser, monkeypatch):
    monkeypatch.setattr(parser._batcher, "budget", replace(parser._batcher.budget, chunk_sentences=4))
    sentences = iter(random_sentences(100, 8))
    next(parser.parse_all(sentences))
    assert len(list(sentences)) == 96


@pytest.mark.slow
def test_device_count_changes_no_tree(tiny_bert, tmp_path, monkeypatch):
    sentences = random_sentences(40, 8, seed=2)
    expected = []
    for method, fields in (
        ("paper", {}),
        ("vote", {}),
        ("fit", {"weights": (3.0, -1.0, 5.0, 2.0, 4.0), "bias": 6.0}),
    ):
        make_preset(tiny_bert, method, **fields).save(tmp_path / f"{method}.json")
        expected += map(str, map(Parser.load(tmp_path / f"{method}.json").parse, sentences))
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "3")
    script = """if True:
        import json, sys, jax, zsp_jax
        assert jax.local_device_count() == 3
        sentences = json.load(sys.stdin)
        for path in sys.argv[1:]:
            print(*zsp_jax.Parser.load(path).parse_all(sentences), sep="\\n")
    """
    command = [
        sys.executable,
        "-c",
        script,
        *(tmp_path / f"{method}.json" for method in ("paper", "vote", "fit")),
    ]
    done = subprocess.run(command, input=json.dumps(sentences), capture_output=True, text=True)
    assert done.stdout.splitlines() == expected, done.stderr


def test_short_sentences_are_not_padded_to_a_long_neighbour():
    sentences = [("a", "b", str(n)) for n in range(63)] + [("a",) * 300]
    attention = {words: np.ones((3, 4, len(words), len(words)), np.float32) for words in sentences}
    parser = Parser.load(make_preset("flat", "vote"), models={"flat": PrecomputedAttention(attention)})
    list(parser.parse_all(sentences))  # compiles
    tracemalloc.start()
    trees = list(parser.parse_all(sentences))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [tree.words for tree in trees] == sentences
    assert peak < 10 * len(HEADS) * 300**2 * 4  # ten times the long one's attention, not 64


def test_attention_that_is_not_finite_is_refused():
    broken = {"broken": PrecomputedAttention({("a", "b", "c"): np.full((3, 4, 3, 3), np.nan)})}
    with pytest.raises(ZspError, match="NaN"):
        Parser.load(make_preset("broken", "vote"), models=broken).parse("a b c")


def test_a_sentence_beyond_the_window_is_whole_binary_and_marked(parser):
    words = ["unbelievable"] * 14 + ["x" * 99 + "-" * 200] + ["sea"] * 3
    tree = parser.parse(words)
    assert (tree.status, tree.words, len(tree.spans)) == ("pieces", tuple(words), len(words) - 1)
    assert not any(a < c < b < d for a, b in scored_spans(tree) for c, d in tree.spans)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda parser: parser.parse("  "), "at least one word"),
        (lambda parser: list(parser.parse_all(["dawn", ""])), "sentence 2"),
        (lambda parser: list(parser.parse_all("The old ferry")), "many sentences"),
        (lambda parser: Parser.load(parser.preset, min_confidence=50), "between 0 and 1"),
        (lambda parser: Parser.load(parser.preset, punctuation="drop"), "remove, keep, context"),
        (lambda parser: Parser.load(make_preset(*parser.preset.models, heads=[(9, 1)])), "layer 9"),
        (lambda parser: Parser.load(make_preset(*parser.preset.models, score="mine")), "unknown span score"),
    ],
)
def test_misuse_gets_a_clear_error(parser, call, message):
    with pytest.raises(ZspError, match=message):
        call(parser)
