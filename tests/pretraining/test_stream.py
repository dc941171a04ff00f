from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from training_samples import CONFIG

from zsp_jax.pretraining.corpus.storage import PreparedCorpus
from zsp_jax.pretraining.masking import Masker, tag_targets
from zsp_jax.pretraining.stream import Stream
from zsp_jax.tokens.packing import balanced_batches
from zsp_jax.tokens.rows import RowShape, pack
from zsp_jax.tokens.template import Template
from zsp_jax.tokens.tokenized import TokenizedSentences, windows
from zsp_jax.training.devices import Shards

quick = settings(max_examples=60, deadline=None, derandomize=True)


@pytest.fixture(scope="module")
def opened(corpus):
    opened = PreparedCorpus(corpus)
    return opened, opened.tokenizer()


def stream(opened, shards=None, **changes):
    return Stream(*opened, replace(CONFIG, **changes), shards or Shards())


def as_tuples(sentences):
    return [tuple(ids) for ids in np.split(sentences.ids, sentences.starts[1:])]


def unpacked(*shares):
    """Each sentence's (id, word target, tag target) triples, in the hosts' shares of one batch."""
    sentences = []
    for share in shares:
        batch = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), share)
        labels = np.full((2, len(batch.rows.ids), batch.rows.ids[0].size), -1)
        for kind, targets in enumerate((batch.words, batch.tags)):
            shard, slot = np.nonzero(targets.labels >= 0)
            labels[kind, shard, targets.places[shard, slot]] = targets.labels[shard, slot]
        triples = np.stack([batch.rows.ids.ravel(), *labels.reshape(2, -1)], axis=1)
        segments = batch.rows.segments.ravel()
        sentences += [triples[segments == number].tolist() for number in range(1, segments.max() + 1)]
    return sorted(sentences)


def shapes(batch):
    return tuple(array.shape for array in jax.tree.leaves(batch))


@pytest.mark.parametrize("batch_size", [1, 3, 16, 1000])
def test_each_epoch_has_every_sentence_once_in_a_new_order(opened, batch_size):
    source = stream(opened, batch_size=batch_size)
    steps = source.order.steps_per_epoch
    batches = [as_tuples(source.sentences_at(step)) for step in range(2 * steps)]
    first, second = (sum(batches[start : start + steps], []) for start in (0, steps))
    assert sorted(first) == sorted(second) == sorted(as_tuples(opened[0].read("train")))
    assert first != second and max(map(len, batches)) <= batch_size


def test_a_step_has_the_same_sentences_and_masks_however_it_is_reached_or_divided(opened):
    one, padded = stream(opened, tag_noise=0.2), stream(opened, packing=False, tag_noise=0.2)
    hosts = [stream(opened, Shards(3, host, 2, 2), tag_noise=0.2) for host in range(3)]
    in_order = [unpacked(one.batch_at(step)) for step in range(25)]
    for step in (24, 3, 19):
        shares = [host.batch_at(step) for host in hosts]
        assert unpacked(*shares) == unpacked(padded.batch_at(step)) == in_order[step]
        assert len(set(map(shapes, shares))) == 1
    assert unpacked(stream(opened, seed=1, tag_noise=0.2).batch_at(3)) != in_order[3]


def test_batches_share_one_shape_with_little_padding(opened):
    source = stream(opened, batch_size=60)
    batches = [source.batch_at(step) for step in range(50)]
    assert len(set(map(shapes, batches))) == 1
    assert np.mean([batch.rows.segments == 0 for batch in batches]) < 0.12


def test_a_step_beyond_the_plan_gets_rows_that_hold_it(opened):
    planned, surprised = stream(opened, batch_size=2, steps=3000), stream(opened, batch_size=2, steps=1)
    surprised.template = Template.packed(np.array([4, 4]), 1, 8, 4)
    assert unpacked(surprised.batch_at(200)) == unpacked(planned.batch_at(200))


@pytest.mark.parametrize("row_tokens", [512, 8192])
def test_long_rows_are_exactly_as_long_as_was_asked(opened, row_tokens):
    assert stream(opened, batch_size=200, row_tokens=row_tokens).batch_at(0).rows.ids.shape[-1] == row_tokens


@quick
@given(st.lists(st.integers(1, 6), min_size=1, max_size=80), st.integers(1, 30))
def test_batches_are_those_of_dealing_one_band_at_a_time(lengths, batch_size):
    lengths, rng = np.array(lengths), np.random.default_rng(0)
    count = -(-len(lengths) // batch_size)
    by_length = sorted(rng.permutation(len(lengths)).tolist(), key=lambda sentence: -lengths[sentence])
    batches = [[] for _ in range(count)]
    for start in range(0, len(lengths), count):
        emptiest = sorted(batches, key=lambda batch: lengths[batch].sum())
        for batch, sentence in zip(emptiest, by_length[start : start + count], strict=False):
            batch.append(sentence)
    ours = balanced_batches(lengths, batch_size, np.random.default_rng(0))
    assert [batch.tolist() for batch in ours] == [batches[number] for number in rng.permutation(count)]


def test_masking_takes_whole_words_at_the_papers_rates(opened):
    corpus, tokenizer = opened
    masker, sentences = Masker(tokenizer, 0.15), TokenizedSentences.join([corpus.read("train")] * 40)
    ids, chosen = masker.mask(sentences, np.random.default_rng(0))
    counts = sentences.count(chosen)
    special = np.isin(sentences.ids, tokenizer.all_special_ids)
    later = np.flatnonzero((sentences.labels < 0) & ~special)
    assert len(later) > 1000 and (chosen[later] == chosen[later - 1]).all()
    assert not chosen[special].any() and (ids[~chosen] == sentences.ids[~chosen]).all()
    assert chosen[sentences.labels >= 0].mean() == pytest.approx(0.15, abs=0.005)
    assert np.mean(ids[chosen] == tokenizer.mask_token_id) == pytest.approx(0.8, abs=0.01)
    assert np.mean(ids[chosen] == sentences.ids[chosen]) == pytest.approx(0.1, abs=0.01)
    assert set(ids[chosen]) & set(tokenizer.all_special_ids) == {tokenizer.mask_token_id}
    assert counts.tolist() == [part.sum() for part in np.split(chosen, sentences.starts[1:])]

    in_twenties = counts.reshape(-1, 20).sum(axis=1)
    bound = masker.most_chosen(sentences, int((~special).sum() / len(in_twenties)), chance=0.01)
    assert np.quantile(in_twenties, 0.99) < bound < 2 * in_twenties.mean()


def test_tokens_can_be_masked_one_by_one(opened):
    corpus, tokenizer = opened
    sentences = TokenizedSentences.join([corpus.read("train")] * 20)
    chosen = Masker(tokenizer, 0.3, whole_words=False).mask(sentences, np.random.default_rng(0)).chosen
    ordinary = ~np.isin(sentences.ids, tokenizer.all_special_ids)
    later = np.flatnonzero((sentences.labels < 0) & ordinary)
    assert chosen[ordinary].mean() == pytest.approx(0.3, abs=0.01) and not chosen[~ordinary].any()
    assert chosen[later][chosen[later - 1]].mean() == pytest.approx(0.3, abs=0.03)


def test_the_context_that_opens_a_window_is_not_masked_with_another_sentences_word(opened):
    sentences = TokenizedSentences(np.full(6, 9), np.array([-1, 1, -1, -1, 1, -1]), np.array([3, 3]))
    masked = Masker(opened[1], rate=1).mask(sentences, np.random.default_rng(0))
    assert masked.chosen.tolist() == [False, True, True] * 2


def test_tag_noise_is_one_percent_and_unk_is_no_target():
    labels = np.tile([-1, 0, 5], 100_000)
    targets = tag_targets(labels, 1000, 0.01, np.random.default_rng(0))
    none, unknown, known = targets.reshape(-1, 3).T
    assert (none == -1).all() and (unknown == -1).all()
    assert np.mean(known != 5) == pytest.approx(0.01, abs=0.001)


@quick
@given(st.lists(st.integers(1, 40), min_size=1, max_size=30), st.integers(1, 4), st.integers(1, 3))
def test_packing_keeps_every_sentence_whole_even_when_the_plan_is_too_small(lengths, shards, rows):
    ids = np.arange(1, sum(lengths) + 1)
    sentences = TokenizedSentences(ids, ids, np.array(lengths))
    packed = pack(sentences, RowShape(shards, rows, 8))
    for number, tokens in enumerate(as_tuples(sentences), 1):
        own = packed.rows.segments == number
        assert own.any(axis=-1).sum() == 1 and tuple(packed.rows.ids[own]) == tokens
        assert packed.rows.positions[own].tolist() == list(range(len(tokens)))
    index, labels = packed.targets(ids % 3 == 0, ids, planned=8)
    found = np.take_along_axis(packed.rows.ids.reshape(shards, -1), index, axis=1)
    assert (found == labels)[labels >= 0].all() and (labels >= 0).sum() == len(ids) // 3


@quick
@given(st.lists(st.integers(1, 12), min_size=1, max_size=60), st.integers(12, 40))
def test_windows_fit_and_label_each_word_once(sizes, room):
    found = list(windows(sizes, room))
    assert [word for _, labelled in found for word in labelled] == list(range(len(sizes)))
    for read, labelled in found:
        assert set(labelled) <= set(read) and sum(sizes[word] for word in read) <= room
