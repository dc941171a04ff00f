import json
import re
from collections import Counter

import numpy as np
import pytest

from zsp_jax.cli.main import main
from zsp_jax.errors import ZspError
from zsp_jax.pretraining.corpus import shards, spill
from zsp_jax.pretraining.corpus.preparation import PrepareOptions, prepare
from zsp_jax.pretraining.corpus.storage import PreparedCorpus
from zsp_jax.pretraining.corpus.vocabulary import choose_tags
from zsp_jax.treebanks.tagged import read_tagged


def write(path, *sentences):
    """Words are tagged with their first letter."""
    path.write_text("".join("".join(f"{w}\t{w[0].upper()}\n" for w in s.split()) + "\n" for s in sentences))
    return str(path)


def decoded(corpus, split):
    """(words, tags) of each stored sentence."""
    sentences, tokenizer = corpus.read(split), corpus.tokenizer()
    for number in range(len(sentences)):
        one = sentences.take(np.array([number]))
        words = np.split(one.ids[:-1], np.flatnonzero(one.labels >= 0))[1:]
        tags = tuple(corpus.info.tags[label] for label in one.labels if label >= 0)
        yield tuple(tokenizer.decode(ids) for ids in words), tags


def test_the_corpus_holds_every_sentence_shuffled_with_tags_on_first_tokens(corpus, tagged):
    stored, known = list(decoded(PreparedCorpus(corpus), "train")), PreparedCorpus(corpus).info.tags
    read = read_tagged(tagged / "train.tsv")
    expected = [(words, tuple(tag if tag in known else "[UNK]" for tag in tags)) for words, tags, _ in read]
    assert sorted(stored) == sorted(expected) and stored != expected


def test_sanitation_is_done_and_reported(tmp_path, tiny_bert, capsys):
    train = write(
        tmp_path / "train", "the cat", "the cat", "dog sees", "The old , ferry", "word " * 9, "zebra"
    )
    dev, test = (
        write(tmp_path / "dev", "Dog sees !", "cat " * 20),
        write(tmp_path / "test", "the old ferry ."),
    )
    options = ["--tokenizer", str(tiny_bert), "--max-tokens", "8", "--tag-count", "2", "--exclude", test]
    assert main(["prepare", "--train", train, "--dev", dev, *options, "-o", str(tmp_path / "data")]) == 0
    counts = json.loads((tmp_path / "data" / "report.json").read_text())["counts"]
    assert [counts[name] for name in ("read", "overlap", "duplicates", "too_long", "kept")] == [6, 2, 1, 1, 2]
    printed = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["cat", "C"] in printed and ["1", "dropped:", "duplicates"] in printed
    corpus = PreparedCorpus(tmp_path / "data")
    assert sorted(decoded(corpus, "train")) == [(("the", "cat"), ("[UNK]", "C")), (("zebra",), ("[UNK]",))]
    assert (corpus.read("dev").labels >= 0).sum() == 23 and corpus.read("dev").lengths.max() <= 8


@pytest.mark.slow
def test_workers_and_partitions_do_not_change_the_corpus(corpus, tagged, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_CHARACTERS", 20_000)
    monkeypatch.setattr(spill, "_PARTITION_BYTES", 100_000)
    options = PrepareOptions(vocab_size=200, workers=2)
    again = prepare([tagged / "train.tsv"] * 2, [tagged / "dev.tsv"], tmp_path / "data", options)
    assert again.info == PreparedCorpus(corpus).info
    assert again.counts["duplicates"] == 300


def test_a_corpus_goes_to_a_bucket_and_back(corpus, tagged, bucket):
    prepare([tagged / "train.tsv"], [tagged / "dev.tsv"], f"{bucket}/data", PrepareOptions(vocab_size=200))
    np.testing.assert_array_equal(
        PreparedCorpus(f"{bucket}/data").read("train").ids, PreparedCorpus(corpus).read("train").ids
    )


def test_a_failure_leaves_the_old_corpus_and_other_folders_are_never_replaced(tagged, tmp_path):
    options, dev = PrepareOptions(vocab_size=200), [tagged / "dev.tsv"]
    before = prepare([tagged / "test.tsv"], dev, tmp_path / "data", options).info
    with pytest.raises(ZspError, match="all 40 training sentences also occur"):
        prepare(dev, dev, tmp_path / "data", options)
    assert PreparedCorpus(tmp_path / "data").info == before
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    (tmp_path / "data" / "notes.txt").write_text("mine")
    assert prepare([tagged / "train.tsv"], dev, tmp_path / "data", options).info != before
    assert (tmp_path / "data" / "notes.txt").read_text() == "mine"
    with pytest.raises(ZspError, match="is not empty"):
        prepare([tagged / "test.tsv"], dev, tmp_path, options)


def test_a_file_with_its_tags_in_another_column_is_refused(tagged, tmp_path):
    (tmp_path / "wide.tsv").write_text(re.sub(r"(?m)^.+", r"\g<0>\t_", (tagged / "dev.tsv").read_text()))
    good, wide = tagged / "test.tsv", tmp_path / "wide.tsv"
    for train, dev in (([good], [wide]), ([good, wide], [tagged / "dev.tsv"])):
        with pytest.raises(ZspError, match="wide.tsv: 100% of its words have a tag, such as '_'"):
            prepare(train, dev, tmp_path / "data", PrepareOptions(vocab_size=200))
    assert not (tmp_path / "data").exists()


def test_tags_are_chosen_by_coverage_or_count():
    counts = Counter(a=70, b=20, c=6, d=4)
    assert choose_tags(counts, 0.95) == ["[UNK]", "a", "b", "c"]
    assert choose_tags(counts, 0.9) == ["[UNK]", "a", "b"]
    assert choose_tags(counts, 0.95, size=1) == ["[UNK]", "a"]
