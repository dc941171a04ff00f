"""Untagged text, shards and resuming."""

import gzip
import json
import os
import pickle
import random
from itertools import chain

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from corpus_contents import stored

from zsp_jax.cli.main import main
from zsp_jax.errors import InputError
from zsp_jax.files.reading import block_lines, read_blocks, read_lines
from zsp_jax.pretraining.corpus.preparation import PrepareOptions, prepare
from zsp_jax.pretraining.corpus.steps import shards, spill
from zsp_jax.pretraining.corpus.storage import PreparedCorpus
from zsp_jax.treebanks.tagged import Layout, read_tagged

DOCUMENTS = ["The old ferry leaves. Anna sees the cat!", "The dog sleeps, and the cat waits."]
SENTENCES = ["Anna sees the cat !", "The dog sleeps , and the cat waits .", "The old ferry leaves ."]


@pytest.fixture
def dev(tmp_path):
    (tmp_path / "dev.txt").write_text("The dog leaves.")
    return tmp_path / "dev.txt"


def write_documents(path):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.table({"id": [0.5, 1.5], "body": DOCUMENTS}), path)
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress("\n".join(json.dumps({"body": text}) for text in DOCUMENTS).encode()))
    else:
        path.write_text("\n\n".join(DOCUMENTS))
    return path


@pytest.mark.parametrize("name", ["text.txt", "text.jsonl.gz", "text.parquet"])
def test_documents_become_sentences_without_tags(name, dev, tmp_path):
    source = write_documents(tmp_path / name)
    command = ["prepare", "--untagged", source, "--dev", dev, "--vocab-size", 100]
    command += [] if name == "text.txt" else ["--column", "body"]
    assert main([*map(str, command), "-o", str(tmp_path / "data")]) == 0
    assert sorted(stored(tmp_path / "data")) == SENTENCES
    assert PreparedCorpus(tmp_path / "data").info.tags == ["[UNK]"]


@pytest.mark.parametrize("name", ["held.txt", "held.jsonl"])
def test_held_out_text_is_kept_out(name, dev, tmp_path):
    held_out = "Nobody came. ANNA sees the cat."
    (tmp_path / name).write_text(held_out if name == "held.txt" else json.dumps({"text": held_out}))
    command = ["prepare", "--untagged", write_documents(tmp_path / "text.txt"), "--dev", dev]
    command += ["--exclude-text", tmp_path / name, "--vocab-size", 100, "-o", tmp_path / "data"]
    assert main(list(map(str, command))) == 0
    assert sorted(stored(tmp_path / "data")) == SENTENCES[1:]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("held.jsonl", '{"text": "Anna sees the cat."}', {"kind": "paragraphs"}),
        ("held.jsonl", '{"body": "Anna sees the cat."}', {"column": "body"}),
        ("held.conll", "x x Anna\nx x sees\nx x the\nx x cat\n", {"exclude_word_column": 3}),
    ],
)
def test_held_out_text_may_differ_in_form_from_the_training_text(dev, tmp_path, name, content, options):
    (tmp_path / name).write_text(content)
    sources = {"untagged": [write_documents(tmp_path / "text.txt")], "exclude_text": [tmp_path / name]}
    prepared = prepare([], [], tmp_path / "data", PrepareOptions(vocab_size=100, **options), **sources)
    assert prepared.counts["overlap"] == 1
    assert SENTENCES[0] not in stored(tmp_path / "data")


def test_bad_held_out_text_is_refused(dev, tmp_path):
    (tmp_path / "held").mkdir()
    (tmp_path / "held/latin.txt").write_bytes("Café closed.".encode("latin-1"))
    sources = {"untagged": [write_documents(tmp_path / "text.txt")], "exclude_text": [tmp_path / "held"]}
    with pytest.raises(InputError, match="latin.txt.*--exclude-encoding"):
        prepare([], [dev], tmp_path / "data", PrepareOptions(vocab_size=100), **sources)
    with pytest.raises(InputError, match="which is read as text"):
        prepare([], [dev], tmp_path / "held/data", PrepareOptions(vocab_size=100), **sources)


def test_a_column_is_never_ignored(dev, tmp_path):
    (tmp_path / "table.txt").write_text("The old ferry leaves.\n")
    options = PrepareOptions(vocab_size=100, column="body")
    with pytest.raises(InputError, match="table.txt: .* would be read as prose"):
        prepare([], [dev], tmp_path / "data", options, untagged=[tmp_path / "table.txt"])

    (tmp_path / "words.conll").write_text("Cats\tcat\tN\nslept\tsleep\tV\n")
    (shard,) = shards.untagged_shards(
        tmp_path / "words.conll", PrepareOptions(vocab_size=100, column="2").text
    )
    assert [sentence.words for sentence in shard.read()] == [("cat", "sleep")]


def test_a_corpus_may_not_lie_among_its_own_text(dev, tmp_path):
    with pytest.raises(InputError, match="which is read as text"):
        prepare([], [], tmp_path / "data", PrepareOptions(vocab_size=100), untagged=[tmp_path])
    assert list(tmp_path.iterdir()) == [dev]


def test_the_sentences_of_a_treebank_can_be_excluded(dev, tmp_path):
    source, trees = write_documents(tmp_path / "text.txt"), tmp_path / "test.mrg"
    trees.write_text("( (S (NP (DT The) (JJ old) (NN ferry)) (VP (VBZ leaves)) (. .)) )\n")
    prepare([], [dev], tmp_path / "data", PrepareOptions(vocab_size=100), [trees], [source])
    assert sorted(stored(tmp_path / "data")) == SENTENCES[:2]


def test_a_dataset_is_read_by_its_name(dev, tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    class LocalDocuments(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = tfds.features.FeaturesDict({"body": tfds.features.Text()})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            return enumerate({"body": text} for text in DOCUMENTS)

    def prepare_from(source, column):
        options = PrepareOptions(vocab_size=100, column=column)
        prepare([], [dev], tmp_path / "data", options, untagged=[source], overwrite=True)

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    prepare_from("tfds:local_documents", "body")
    assert sorted(stored(tmp_path / "data")) == SENTENCES
    with pytest.raises(InputError, match="no feature is called text among body"):
        prepare_from("tfds:local_documents", "text")
    with pytest.raises(InputError, match="tfds:local_documents@dev: .*dev"):
        prepare_from("tfds:local_documents@dev", "body")


def test_long_text_is_divided_and_loses_no_token(dev, tiny_bert, tmp_path):
    words = random.Random(0).choices(["the", "ferry", "harbour", "xq" * 20], [9, 9, 9, 1], k=300)
    (tmp_path / "long.txt").write_text(" ".join(words))
    options = PrepareOptions(str(tiny_bert), max_tokens=16)
    prepare([], [dev], tmp_path / "data", options, untagged=[tmp_path / "long.txt"])
    corpus = PreparedCorpus(tmp_path / "data")
    windows, tokenizer = corpus.read("train"), corpus.tokenizer()
    inner = chain.from_iterable(ids[1:-1] for ids in np.split(windows.ids, windows.starts[1:]))
    assert list(inner) == tokenizer(" ".join(words), add_special_tokens=False)["input_ids"]
    assert windows.lengths.max() == 16 and (windows.labels == 0).sum() == 300


def test_tagged_and_untagged_sentences_share_a_corpus_and_dev_is_set_aside(tagged, tmp_path):
    twin = " ".join(next(read_tagged(tagged / "test.tsv")).words)
    (tmp_path / "text.txt").write_text("\n".join([twin, *SENTENCES]))
    options = PrepareOptions(vocab_size=200, kind="tokens")
    counts = prepare(
        [tagged / "test.tsv"], [], tmp_path / "data", options, untagged=[tmp_path / "text.txt"]
    ).counts
    assert [counts[name] for name in ("read", "duplicates", "kept", "dev")] == [44, 1, 41, 2]
    corpus = PreparedCorpus(tmp_path / "data")
    train = corpus.read("train")
    has_tags = np.maximum.reduceat(train.labels, train.starts) > 0
    assert sorted(np.array(stored(tmp_path / "data"))[~has_tags]) == SENTENCES
    assert corpus.read("dev").labels.max() > 0
    assert set(stored(tmp_path / "data", "dev")).isdisjoint(stored(tmp_path / "data"))


def test_words_that_the_input_tags_unk_are_no_part_of_the_coverage(tmp_path):
    tags = ["[UNK]"] * 100 + ["a"] * 96 + ["b"] * 4
    (tmp_path / "train.tsv").write_text("".join(f"w{number}\t{tag}\n\n" for number, tag in enumerate(tags)))
    (tmp_path / "dev.tsv").write_text("v\ta\n")
    options = PrepareOptions(vocab_size=50, tag_coverage=0.95)
    prepared = prepare([tmp_path / "train.tsv"], [tmp_path / "dev.tsv"], tmp_path / "data", options)
    assert prepared.info.tags == ["[UNK]", "a"]
    assert (prepared.counts["train_known"], prepared.counts["train_words"]) == (96, 100)


def test_an_interrupted_run_resumes_but_never_with_stale_work(default_corpus, tagged, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    def attempt(train):
        return prepare([train], [tagged / "dev.tsv"], tmp_path / "data", PrepareOptions(vocab_size=200))

    monkeypatch.setattr(shards, "_SHARD_CHARACTERS", 10_000)
    train, text = tmp_path / "train.tsv", (tagged / "train.tsv").read_text()
    train.write_text("Q" + text[1:])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("zsp_jax.pretraining.corpus.preparation.write_corpus", interrupt)
        attempt(train)
    train.write_text(text)
    spilled, real = [], spill._spill
    monkeypatch.setattr(
        spill, "_spill", lambda shard, *rest: spilled.append(shard.number) or real(shard, *rest)
    )
    resumed = attempt(train)
    assert spilled == [0] and resumed.counts["resumed_shards"] == resumed.counts["shards"] - 1 > 2
    assert resumed.info == PreparedCorpus(default_corpus).info
    assert not (tmp_path / "data" / ".preparing").exists()


def test_what_lies_in_the_work_folder_is_never_unpickled(default_corpus, tagged, tmp_path, monkeypatch):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    def interrupt(*_):
        raise KeyboardInterrupt

    arguments = (
        [tagged / "train.tsv"],
        [tagged / "dev.tsv"],
        tmp_path / "data",
        PrepareOptions(vocab_size=200),
    )
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("zsp_jax.pretraining.corpus.steps.writing.write_tokenizer", interrupt)
        prepare(*arguments)
    pieces = list((tmp_path / "data" / ".preparing").iterdir())
    for piece in pieces:
        piece.write_bytes(pickle.dumps(Trap()))
    assert prepare(*arguments).info == PreparedCorpus(default_corpus).info
    assert len(pieces) == 4 and not (tmp_path / "sprung").exists()


def test_an_oddly_named_table_in_a_folder_is_read_as_a_table(dev, tmp_path):
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/part-00").write_text(f'id,text\n7,"{DOCUMENTS[1]}"\n')
    (tmp_path / "texts/notes.txt").write_text(DOCUMENTS[0])
    prepare([], [dev], tmp_path / "data", PrepareOptions(vocab_size=100), untagged=[tmp_path / "texts"])
    assert sorted(stored(tmp_path / "data")) == SENTENCES


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (
            "text.parquet",
            ["--column", "prose"],
            "text.parquet: no column or field is called \"prose\" among 'id', 'body'",
        ),
        ("blank.txt", [], "blank.txt: holds no sentences"),
        ("blank.jsonl", [], "blank.jsonl: holds no sentences"),
        ("latin.txt", [], "latin.txt:3: this is not utf-8 text"),
        ("absent.txt", [], "absent.txt: no such file"),
    ],
)
def test_bad_text_gets_one_line_and_leaves_nothing(source, options, message, dev, tmp_path, capsys):
    write_documents(tmp_path / "text.parquet")
    (tmp_path / "blank.txt").write_text(" \n\n")
    (tmp_path / "blank.jsonl").write_text('{"text": ""}\n{"text": null}\n')
    (tmp_path / "latin.txt").write_bytes(b"One.\n\ncaf\xe9\n")
    command = ["prepare", "--untagged", tmp_path / source, *options, "--dev", dev, "--vocab-size", 100]
    assert main([*map(str, command), "--language", "en", "-o", str(tmp_path / "data")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "data").exists()


@pytest.mark.parametrize("seed", range(40))
def test_shards_of_an_untidy_file_hold_what_is_read_line_by_line(seed, tmp_path, monkeypatch):
    def outcome(sentences):
        try:
            return [(tuple(words), tuple(tags)) for words, tags, *_ in sentences]
        except InputError as error:
            return str(error)

    rng = random.Random(seed)
    odd = [
        "",
        " ",
        "# id = 1",
        "#\tSYM",
        "# a\tb",
        "#tbt\tX",
        "-DOCSTART-\tO",
        " pad \t N ",
        "e\u0301\te\u0301",
    ]
    odd += ['"1,000"\tCD', "New York\tNP\t", "\ufeffa\tb", *['"\tQ', "three\tof\tthem"][: seed % 3]]
    lines = rng.choices(["cat\tN", "sees\tV", "", *odd], [30, 30, 15, *[1] * len(odd)], k=150)
    path = tmp_path / "untidy.tsv"
    path.write_bytes(rng.choice(["\n", "\r\n"]).join(["the\tD", *lines]).encode())
    blocks = read_blocks(path, None, rng.randint(1, 50))
    assert list(chain.from_iterable(map(block_lines, blocks))) == list(read_lines(path))

    monkeypatch.setattr(shards, "_SHARD_CHARACTERS", 300)
    in_shards = chain.from_iterable(shard.read() for shard in shards.tagged_shards(path, Layout()))
    assert outcome(in_shards) == outcome(read_tagged(path))
