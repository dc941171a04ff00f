"""Untagged words, and several corpora in one run."""

import json
import os
import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from corpus_contents import texts, write_tagged
from safetensors.numpy import load_file, save_file
from training_samples import CONFIG, write_config

from zsp_jax.cli.main import main
from zsp_jax.errors import ZspWarning
from zsp_jax.pretraining.corpus.mixture import open_corpus
from zsp_jax.pretraining.corpus.preparation import PrepareOptions, prepare
from zsp_jax.pretraining.corpus.storage import PreparedCorpus
from zsp_jax.pretraining.run import Pretraining
from zsp_jax.treebanks.tagged import Layout

RELEASED_CORPUS = Path(__file__).parents[1] / "release" / "1c70fc6" / "corpus"


@pytest.fixture(scope="module")
def untagged(corpus, tagged, tmp_path_factory):
    """The 40 test sentences without their tags."""
    folder = tmp_path_factory.mktemp("untagged")
    options = PrepareOptions(str(corpus / "tokenizer"), kind="conll")
    prepare([], [tagged / "dev.tsv"], folder, options, untagged=[tagged / "test.tsv"])
    return folder


def tag_names(corpus, split):
    return [corpus.info.tags[label] for label in corpus.read(split).labels if label >= 0]


def test_untagged_words_are_masked_but_are_no_tag_targets_whatever_the_noise(corpus, untagged):
    stream = Pretraining({corpus: 1, untagged: 3}, replace(CONFIG, tag_noise=0.5, mask_rate=0.9)).stream
    drawn = []
    for step in range(stream.order.steps_per_epoch):
        batch, sentences = stream.batch_at(step), stream.sentences_at(step)
        is_tagged = sentences.count(sentences.labels > 0) > 0
        segments = batch.rows.segments.ravel()
        with_words, with_tags = (
            set(segments[targets.places[targets.labels >= 0]]) for targets in (batch.words, batch.tags)
        )
        assert len(with_words) == len(is_tagged) and len(with_tags) == is_tagged.sum()
        drawn += is_tagged.tolist()
    assert np.mean(drawn) == pytest.approx(0.25, abs=0.01)


def test_a_corpus_of_version_1_gets_the_tag_noise_of_any_other(untagged, tmp_path):
    old = shutil.copytree(untagged, tmp_path / "old")
    info = json.loads((old / "corpus.json").read_text())
    (old / "corpus.json").write_text(json.dumps(info | {"version": 1, "tags": ["[UNK]", "N", "V"]}))
    assert (Pretraining(old, replace(CONFIG, tag_noise=0.9)).stream.batch_at(0).tags.labels < 0).all()


def test_tags_are_joined_by_name_and_dev_is_that_of_the_tagged_corpora(corpus, untagged, tagged, tmp_path):
    options = PrepareOptions(str(corpus / "tokenizer"), layout=Layout(tag_column=2))
    prepare([tagged / "test.tsv"], [tagged / "dev.tsv"], tmp_path, options)
    mixture, first, last = open_corpus([corpus, untagged, tmp_path]), *map(PreparedCorpus, (corpus, tmp_path))
    assert tag_names(mixture, "dev") == tag_names(first, "dev") + tag_names(last, "dev")
    assert tag_names(mixture, "train")[-50:] == tag_names(last, "train")[-50:]
    assert open_corpus({corpus: 1, "never opened": 0}).info == first.info


@pytest.mark.filterwarnings("ignore:.*not in the training files")
@pytest.mark.parametrize("documents", [False, True])
def test_a_mixture_leaves_out_what_any_of_its_corpora_holds_out(
    documents, tiny_bert, tmp_path, capsys, monkeypatch
):
    long = "her two brothers had sold the old orchard long ago"
    (tmp_path / "text.txt").write_text(f"Cats purr. THE DOG SLEEPS! Sadly {long}. Snow fell. Owls hunt.")
    (tmp_path / "dev.txt").write_text("Boats sail.")
    options = PrepareOptions(str(tiny_bert), language="en", documents=documents)
    prepare([], [tmp_path / "dev.txt"], tmp_path / "text", options, untagged=[tmp_path / "text.txt"])
    files = {
        "train": ["Boats sail .", "Dogs bark ."],
        "dev": ["the dog sleeps", long],
        "test": ["Snow fell ."],
    }
    train, dev, test = ([write_tagged(tmp_path / name, *sentences)] for name, sentences in files.items())
    prepare(train, dev, tmp_path / "treebank", PrepareOptions(str(tiny_bert)), test)

    tagbert = Pretraining([tmp_path / "text", tmp_path / "treebank"], replace(CONFIG, batch_size=1))
    stream, tokenizer = tagbert.stream, tagbert.corpus.tokenizer()
    steps = range(stream.order.steps_per_epoch)
    seen = sorted(text for step in steps for text in texts(stream.sentences_at(step), tokenizer))
    left = ["Cats purr . Owls hunt ."] if documents else ["Cats purr .", "Owls hunt ."]
    assert seen == sorted([*left, "Dogs bark ."])
    in_rows = sum(np.count_nonzero(stream.batch_at(step).rows.segments) for step in steps)
    assert in_rows == sum(tagbert.work_at(step).tokens for step in steps)
    assert stream.leaks.counts == [1 if documents else 3, 1]

    config = write_config(tmp_path / "config.toml", steps=2)
    command = [
        "pretrain",
        "--data",
        str(tmp_path / "text"),
        str(tmp_path / "treebank"),
        "--config",
        str(config),
    ]
    monkeypatch.setattr("os.environ", dict(os.environ))  # which planning for a TPU changes
    assert main([*command, "--dry-run", "--topology", "v4:2x2x1"]) == 0
    assert "treebank: 1 sentences are left out" in capsys.readouterr().err


def test_a_run_on_text_alone_is_exported_as_a_plain_masked_language_model(untagged, tmp_path, capsys):
    config = write_config(tmp_path / "config.toml", steps=2)
    command = ["pretrain", "--data", untagged, "--config", config, "-o", tmp_path / "run"]
    assert main([*map(str, command), "--export", str(tmp_path / "model")]) == 0
    assert "tag" not in capsys.readouterr().out
    files = Counter(path.name for path in (tmp_path / "model").rglob("*"))
    assert files["model.safetensors"] == 1 and not files["tagger.json"]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("0 0", "weights sum to zero"),
        ("1 -1", "at least 0, not -1"),
        ("1 nan", "not nan"),
        ("1", "a number for each of the 2 corpora"),
        ("1 1", "another vocabulary than .* with the tokenizer .*tokenizer"),
    ],
)
def test_bad_mixtures_get_one_line(weights, message, corpus, tmp_path, capsys):
    data = ["--data", str(corpus), str(RELEASED_CORPUS), "--weights", *weights.split()]
    assert main(["pretrain", *data, "--config", "tiny", "-o", str(tmp_path / "run")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line) and not (tmp_path / "run").exists()


def test_starting_from_a_model_without_a_word_classifier_says_so(corpus, exported, tmp_path):
    model = shutil.copytree(exported, tmp_path / "model")
    weights = load_file(model / "model.safetensors")
    save_file(
        {name: array for name, array in weights.items() if "cls." not in name}, model / "model.safetensors"
    )
    with pytest.warns(ZspWarning, match="no masked-word classifier"):
        assert "word_classifier" in Pretraining(corpus, replace(CONFIG, start_from=str(model))).task.params
