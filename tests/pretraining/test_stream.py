from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from training_samples import CONFIG

from zsp_jax.pretraining.corpus.storage import PreparedCorpus
from zsp_jax.pretraining.stream import Masker, Stream, tag_targets
from zsp_jax.tokens.rows import RowShape, pack
from zsp_jax.tokens.tokenized import TokenizedSentences, windows

quick = settings(max_examples=60, deadline=None, derandomize=True)


def stream(corpus, shards=1, **changes):
    return Stream(
        PreparedCorpus(corpus), PreparedCorpus(corpus).tokenizer(), replace(CONFIG, **changes), shards
    )


def as_tuples(sentences):
    return [tuple(ids) for ids in np.split(sentences.ids, sentences.starts[1:])]


def unpacked(batch):
    """Each sentence's (id, word target, tag target) triples, by its segment number."""
    labels = np.full((2, len(batch.rows.ids), batch.rows.ids[0].size), -1)
    for kind, targets in enumerate((batch.words, batch.tags)):
        shard, slot = np.nonzero(targets.labels >= 0)
        labels[kind, shard, targets.places[shard, slot]] = targets.labels[shard, slot]
    triples = np.stack([batch.rows.ids.ravel(), *labels.reshape(2, -1)], axis=1)
    segments = batch.rows.segments.ravel()
    return [triples[segments == number].tolist() for number in range(1, segments.max() + 1)]


@pytest.mark.parametrize("batch_size", [1, 3, 16, 1000])
def test_each_epoch_has_every_sentence_once_in_a_new_order(corpus, batch_size):
    source = stream(corpus, batch_size=batch_size)
    steps = source.steps_per_epoch
    batches = [as_tuples(source.sentences_at(step)) for step in range(2 * steps)]
    first, second = (sum(batches[start : start + steps], []) for start in (0, steps))
    assert sorted(first) == sorted(second) == sorted(as_tuples(PreparedCorpus(corpus).read("train")))
    assert first != second and max(map(len, batches)) <= batch_size


def test_a_step_has_the_same_sentences_and_masks_however_it_is_reached_or_divided(corpus):
    one, four, padded = stream(corpus), stream(corpus, shards=4), stream(corpus, packing=False)
    in_order = [unpacked(one.batch_at(step)) for step in range(25)]
    for step in (24, 3, 19):
        assert unpacked(four.batch_at(step)) == unpacked(padded.batch_at(step)) == in_order[step]
    assert unpacked(stream(corpus, seed=1).batch_at(3)) != in_order[3]


def test_batches_share_one_shape_with_little_padding(corpus):
    source = stream(corpus, batch_size=60)
    batches = [source.batch_at(step) for step in range(50)]
    assert len({(b.rows.ids.shape, b.words.places.shape, b.tags.places.shape) for b in batches}) == 1
    assert np.mean([batch.rows.segments == 0 for batch in batches]) < 0.12


def test_masking_takes_whole_words_at_the_papers_rates(corpus):
    sentences, tokenizer = (
        TokenizedSentences.join([PreparedCorpus(corpus).read("train")] * 30),
        PreparedCorpus(corpus).tokenizer(),
    )
    ids, chosen = Masker(tokenizer, 0.15)(sentences, np.random.default_rng(0))
    special = np.isin(sentences.ids, tokenizer.all_special_ids)
    later = np.flatnonzero((sentences.labels < 0) & ~special)
    assert len(later) > 1000 and (chosen[later] == chosen[later - 1]).all()
    assert not chosen[special].any() and (ids[~chosen] == sentences.ids[~chosen]).all()
    assert chosen[sentences.labels >= 0].mean() == pytest.approx(0.15, abs=0.005)
    assert np.mean(ids[chosen] == tokenizer.mask_token_id) == pytest.approx(0.8, abs=0.01)
    assert np.mean(ids[chosen] == sentences.ids[chosen]) == pytest.approx(0.1, abs=0.01)
    assert set(ids[chosen]) & set(tokenizer.all_special_ids) == {tokenizer.mask_token_id}


def test_tag_noise_is_one_percent_and_unk_is_no_target():
    labels = np.tile([-1, 0, 5], 100_000)
    none, unknown, known = tag_targets(labels, 1000, 0.01, np.random.default_rng(0)).reshape(-1, 3).T
    assert (none == -1).all() and 0 not in unknown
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
