"""A large corpus is read as the run goes. Here a small one is made to count as large."""

import shutil
import stat
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from training_samples import CONFIG

from zsp_jax.errors import ZspError
from zsp_jax.pretraining.corpus import storage
from zsp_jax.pretraining.corpus.mixture import open_corpus
from zsp_jax.pretraining.corpus.steps import writing
from zsp_jax.pretraining.corpus.storage import PreparedCorpus, copy_corpus
from zsp_jax.pretraining.stream import Stream
from zsp_jax.tokens.tokenized import TokenizedSentences
from zsp_jax.training.devices import Shards

RELEASED_CORPUS = Path(__file__).parents[2] / "release" / "ba5feb3" / "corpus"
SENTENCES, SHARDS = 6400, 50


@pytest.fixture(scope="module")
def tokenizer():
    return PreparedCorpus(RELEASED_CORPUS).tokenizer()


@pytest.fixture(scope="module")
def large(tokenizer, tmp_path_factory):
    """Random sentences, in files of two records."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("large")
    lengths = rng.integers(8, 30, SENTENCES)
    sentences = TokenizedSentences(
        rng.integers(9, 99, lengths.sum()), rng.integers(0, 3, lengths.sum()), lengths
    )
    splits = {"train": [sentences], "dev": [sentences.take(np.arange(1))]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "_MOST_SHARD_TOKENS", 128 * 30)
        writing.write_corpus(
            folder, splits, tokenizer, ["[UNK]", "N", "V"], np.zeros(0, np.uint64), 30, False
        )
    return folder


@pytest.fixture(autouse=True)
def counts_as_large(monkeypatch):
    monkeypatch.setattr(storage, "_STREAMED_TOKENS", 50_000)
    monkeypatch.setattr(storage.PreparedCorpus.sample, "__defaults__", (1000,))


def as_tuples(sentences):
    return [tuple(ids) for ids in np.split(sentences.ids, sentences.starts[1:])]


def test_an_epoch_has_every_sentence_once_in_one_shape_however_a_step_is_reached(large, tokenizer):
    corpus, config = PreparedCorpus(large), replace(CONFIG, batch_size=64, steps=200)
    stream, resumed = (Stream(corpus, tokenizer, config, shards) for shards in (Shards(), Shards(2, 1)))
    batches = [stream.sentences_at(step) for step in range(100)]
    assert sorted(as_tuples(TokenizedSentences.join(batches))) == sorted(as_tuples(corpus.read("train")))
    assert all(stream.template.holds(batch.lengths) for batch in batches)
    assert sum(len(batch.ids) for batch in batches) > 0.85 * 100 * np.prod(stream.template.shape)
    for step in (77, 3):
        assert as_tuples(resumed.sentences_at(step)) == as_tuples(batches[step])


def test_a_bucket_is_read_a_few_files_at_a_time_and_leaves_only_a_private_tokenizer(
    large, tokenizer, bucket, tmp_path, monkeypatch
):
    copy_corpus(large, f"{bucket}/data")
    fetched, copy_file = [], storage.copy_file
    monkeypatch.setattr(
        storage, "copy_file", lambda source, to: fetched.append(Path(to)) or copy_file(source, to)
    )
    config = replace(CONFIG, batch_size=4, steps=10_000)
    streams = [
        Stream(PreparedCorpus(data), tokenizer, config, Shards()) for data in (large, f"{bucket}/data")
    ]
    jax.tree.map(np.testing.assert_array_equal, *(stream.batch_at(640) for stream in streams))

    shards = [path for path in fetched if "array_record" in path.name]
    assert 0 < len(shards) <= 4 < SHARDS and not any(path.exists() for path in shards)
    cache = tmp_path / "cache" / "zsp-jax"
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700 and not list(cache.rglob("*array_record*"))


def test_a_damaged_file_is_named_when_it_is_read_and_a_missing_one_at_once(large, tmp_path):
    copy = shutil.copytree(large, tmp_path / "copy")
    first, *_, last = sorted(copy.glob("*train.array_record*"))
    shutil.copy(first, last)
    corpus = PreparedCorpus(copy)
    assert len(corpus.read("train", [0, 2])) == 128
    with pytest.raises(ZspError, match=f"damaged .{last.name} does not have the checksum"):
        corpus.read("train", [99])
    last.unlink()
    with pytest.raises(ZspError, match=f"{last.name} is missing"):
        PreparedCorpus(copy)


def test_a_streamed_corpus_mixes_with_a_released_one(large, tokenizer):
    stream = Stream(
        open_corpus({large: 3, RELEASED_CORPUS: 1}), tokenizer, replace(CONFIG, steps=99), Shards()
    )
    sentences = TokenizedSentences.join([stream.sentences_at(step) for step in range(58)])
    is_released = sentences.ids[sentences.starts] == tokenizer.cls_token_id
    assert is_released.mean() == pytest.approx(0.25, abs=0.03)


def test_tensorflow_datasets_opens_a_corpus(large):
    import tensorflow_datasets as tfds

    source = tfds.builder_from_directory(large).as_data_source(split="train")
    assert (
        np.frombuffer(source[99]["ids"], "<i4").tolist()
        == PreparedCorpus(large).read("train", [99]).ids.tolist()
    )
