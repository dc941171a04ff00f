import json
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from corpus_contents import stored, write_tagged

from zsp_jax.cli.main import main
from zsp_jax.errors import ZspError
from zsp_jax.pretraining.corpus.preparation import PrepareOptions, prepare
from zsp_jax.pretraining.corpus.steps import shards, spill
from zsp_jax.pretraining.corpus.storage import PreparedCorpus
from zsp_jax.pretraining.corpus.vocabulary import choose_tags
from zsp_jax.treebanks.tagged import read_tagged


def decoded(corpus, split):
    """(words, tags) of each stored sentence."""
    sentences, tokenizer = corpus.read(split), corpus.tokenizer()
    for number in range(len(sentences)):
        one = sentences.take(np.array([number]))
        words = np.split(one.ids[:-1], np.flatnonzero(one.labels >= 0))[1:]
        tags = tuple(corpus.info.tags[label] for label in one.labels if label >= 0)
        yield tuple(tokenizer.decode(ids) for ids in words), tags


def test_the_corpus_holds_every_sentence_shuffled_with_tags_on_first_tokens(default_corpus, tagged):
    found = list(decoded(PreparedCorpus(default_corpus), "train"))
    expected = [sentence[:2] for sentence in read_tagged(tagged / "train.tsv")]
    assert sorted(found) == sorted(expected) and found != expected


def test_sanitation_is_done_and_reported(tmp_path, tiny_bert, capsys):
    train = write_tagged(
        tmp_path / "train", "the cat", "the cat", "dog sees", "The old , ferry", "word " * 9, "zebra"
    )
    dev, test = (
        write_tagged(tmp_path / "dev", "Dog sees !", "cat " * 20),
        write_tagged(tmp_path / "test", "the old ferry ."),
    )
    options = ["--tokenizer", str(tiny_bert), "--max-tokens", "8", "--tag-count", "1", "--exclude", test]
    assert main(["prepare", "--train", train, "--dev", dev, *options, "-o", str(tmp_path / "data")]) == 0
    counts = json.loads((tmp_path / "data" / "report.json").read_text())["counts"]
    assert [counts[name] for name in ("read", "overlap", "duplicates", "divided", "kept")] == [6, 2, 1, 1, 4]
    printed = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["cat", "C"] in printed and ["1", "dropped:", "duplicates"] in printed
    corpus = PreparedCorpus(tmp_path / "data")
    windows = [(("word",) * count, ("W",) * count) for count in (3, 6)]
    assert sorted(decoded(corpus, "train")) == [
        (("the", "cat"), ("[UNK]",) * 2),
        *windows,
        (("zebra",), ("[UNK]",)),
    ]
    assert (corpus.read("dev").labels >= 0).sum() == 23 and corpus.read("dev").lengths.max() <= 8


@pytest.mark.slow
def test_workers_and_partitions_do_not_change_the_corpus(default_corpus, tagged, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_CHARACTERS", 20_000)
    monkeypatch.setattr(spill, "_PARTITION_BYTES", 20_000)
    options = PrepareOptions(vocab_size=200, workers=2)
    again = prepare([tagged / "train.tsv"] * 2, [tagged / "dev.tsv"], tmp_path / "data", options)
    assert again.info == PreparedCorpus(default_corpus).info
    assert again.counts["duplicates"] == 300


@pytest.mark.parametrize("in_a_bucket", [False, True])
def test_a_corpus_is_replaced_only_on_request_and_only_by_a_whole_one(in_a_bucket, tagged, bucket, tmp_path):
    output = f"{bucket}/data" if in_a_bucket else tmp_path / "data"
    options, test, dev = PrepareOptions(vocab_size=200), [tagged / "test.tsv"], [tagged / "dev.tsv"]
    first = prepare(test, dev, output, options)
    again = prepare([shutil.copy(test[0], tmp_path / "renamed.tsv")], dev, output, options)
    assert (again.info, again.counts) == (first.info, first.counts) and not again.examples
    for train, other_options in (([tagged / "train.tsv"], options), (test, PrepareOptions(vocab_size=150))):
        with pytest.raises(ZspError, match="holds a finished corpus of other data or settings"):
            prepare(train, dev, output, other_options)
    with pytest.raises(ZspError, match="all 40 training sentences also occur"):
        prepare(dev, dev, output, options, overwrite=True)
    assert len(PreparedCorpus(output).lengths) == 40
    prepare([tagged / "train.tsv"], dev, output, options, overwrite=True)
    assert len(PreparedCorpus(output).lengths) == 300


def test_a_released_corpus_and_a_users_files_are_not_replaced(tagged, tmp_path, capsys):
    released = shutil.copytree(Path(__file__).parents[2] / "release" / "ba5feb3" / "corpus", tmp_path / "old")
    (released / "notes.txt").write_text("mine")
    command = ["prepare", "--train", str(tagged / "test.tsv"), "--vocab-size", "200", "-o"]
    for folder in (released, tmp_path):
        assert main([*command, str(folder)]) == 1 and "--overwrite" in capsys.readouterr().err
    assert main([*command, str(released), "--overwrite"]) == 0
    assert (
        PreparedCorpus(released).info.sentences["dev"] == 2 and (released / "notes.txt").read_text() == "mine"
    )


def test_no_path_of_this_machine_goes_into_a_corpus(tagged, tiny_bert, tmp_path):
    test = [tagged / "test.tsv"]
    prepare(
        [tagged / "dev.tsv"], [], tmp_path / "data", PrepareOptions(str(tiny_bert)), test, exclude_text=test
    )
    everything = b"".join(file.read_bytes() for file in (tmp_path / "data").rglob("*") if file.is_file())
    assert str(tmp_path.parent).encode() not in everything and b"test.tsv" in everything


def test_the_longest_sentences_are_dropped_only_on_request(tiny_bert, tmp_path):
    sentences = ["the" + " cat" * length for length in range(1, 41)]
    files = [write_tagged(tmp_path / "train", *sentences)], [write_tagged(tmp_path / "dev", "the cow")]
    prepare(*files, tmp_path / "all", PrepareOptions(str(tiny_bert), max_tokens=30))
    assert " ".join(stored(tmp_path / "all")).count("cat") == sum(range(41))
    counts = prepare(*files, tmp_path / "paper", PrepareOptions(str(tiny_bert), drop_longest=0.05)).counts
    assert sorted(stored(tmp_path / "paper")) == sentences[:38] and counts["longest_kept"] == 41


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


def test_by_default_only_a_long_tail_of_rare_tags_is_cut():
    few = Counter(noun=5000, verb=3000, adverb=20, interjection=1)
    assert choose_tags(few) == ["[UNK]", *few]
    assert choose_tags(few + Counter(f"once-{n}" for n in range(150))) == ["[UNK]", "noun", "verb", "adverb"]
    even = Counter({f"tag-{n}": 20 for n in range(3000)})
    assert len(choose_tags(even)) == 3001
    # However rare its tags are, at most a twentieth of the words lose theirs.
    assert len(choose_tags(Counter(f"once-{n}" for n in range(4000)))) == 3801
