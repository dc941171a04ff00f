"""Documents stay together, and text is tokenised as it was written."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
from corpus_contents import stored, write_tagged
from training_samples import CONFIG

from zsp_jax.cli.main import main
from zsp_jax.errors import ZspWarning
from zsp_jax.pretraining.corpus.preparation import PrepareOptions, prepare
from zsp_jax.pretraining.corpus.steps import shards
from zsp_jax.pretraining.corpus.storage import PreparedCorpus
from zsp_jax.pretraining.stream import Stream
from zsp_jax.training.devices import Shards

# Every document ends in the same sentence, which is no reason to drop it.
DOCUMENTS = [
    [f"The cat sees {name} {number} ." for number in range(3)] + ["The dog leaves ."] for name in "abcdef"
]
WHOLE = [" ".join(document) for document in DOCUMENTS]


def write_documents(folder, form):
    """Returns the options that name them."""
    path = folder / form
    if form == "folder":
        path.mkdir()
        for number, text in enumerate(WHOLE):
            (path / f"{number}.txt").write_text(text)
    elif form == "rows.jsonl":
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in WHOLE))
    elif form == "tagged.jsonl":
        records = [
            {"words": sentence.split(), "tags": list("DNVXC."[-len(sentence.split()) :]), "document": number}
            for number, document in enumerate(DOCUMENTS)
            for sentence in document
        ]
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    else:
        rows = [
            ["".join(f"{word}\t{word[0]}\n" for word in text.split()) for text in own] for own in DOCUMENTS
        ]
        path.write_text("".join("# newdoc\n" + "\n".join(document) + "\n" for document in rows))
    return ["--train" if form.startswith("tagged") else "--untagged", str(path), "--language", "en"]


@pytest.mark.parametrize("form", ["folder", "rows.jsonl", "tagged.jsonl", "tagged.tsv"])
def test_documents_stay_whole_and_one_is_set_aside(form, tiny_bert, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_CHARACTERS", 300)
    command = ["prepare", *write_documents(tmp_path, form), "--tokenizer", str(tiny_bert), "--workers", "1"]
    assert main([*command, "--documents", "-o", str(tmp_path / "data")]) == 0
    (dev,) = stored(tmp_path / "data", "dev")
    # The sentence that dev shares with the others has left them, and only that.
    expected = [text.removesuffix(" The dog leaves .") for text in WHOLE if text != dev]
    assert dev in WHOLE and sorted(stored(tmp_path / "data")) == expected


def test_documents_stay_whole_through_parse_and_extract(tiny_probe, tiny_bert, tmp_path):
    _, text, *language = write_documents(tmp_path, "rows.jsonl")
    trees, tagged, data = (str(tmp_path / name) for name in ("trees.jsonl", "tagged.tsv", "data"))
    assert main(["parse", text, *language, "--preset", tiny_probe, "-o", trees]) == 0
    assert main(["extract", trees, "--punctuation", "-o", tagged]) == 0
    dev = write_tagged(tmp_path / "dev.tsv", "old boats")
    with pytest.warns(ZspWarning, match="same column"):  # its tags are made up
        prepare([tagged], [dev], data, PrepareOptions(str(tiny_bert), documents=True))
    assert sorted(stored(data)) == WHOLE


def test_long_documents_are_cut_between_sentences_and_fill_rows_of_the_asked_length(tiny_bert, tmp_path):
    rng = random.Random(0)
    sentences = [
        f"The {' '.join(rng.choices(['old', 'cat'], k=rng.randint(1, 4)))} {n} ." for n in range(10, 99)
    ]
    (tmp_path / "book.txt").write_text(" ".join(sentences))
    options = PrepareOptions(str(tiny_bert), max_tokens=40, documents=True, language="en")
    prepare([], [], tmp_path / "data", options, untagged=[tmp_path / "book.txt"])
    book, pieces = " ".join(sentences), stored(tmp_path / "data")
    in_order = sorted(pieces, key=book.index)
    assert " ".join([*in_order, *stored(tmp_path / "data", "dev")]) == book and pieces != in_order
    assert all(piece.endswith(".") for piece in pieces)

    corpus = PreparedCorpus(tmp_path / "data")
    assert np.sort(corpus.lengths)[1] > 40 - 8 and corpus.info.longest <= 40
    stream = Stream(corpus, corpus.tokenizer(), replace(CONFIG, batch_size=4, row_tokens=128), Shards())
    assert stream.batch_at(0).rows.ids.shape[-1] == 128


TEXT = "The ferry didn't leave (in 2019)."


@pytest.fixture(scope="module")
def byte_level(tmp_path_factory):
    """A RoBERTa tokenizer that has learnt `TEXT`, and so has a token for `).`."""
    from tokenizers import ByteLevelBPETokenizer
    from transformers import RobertaTokenizer

    learner, folder = ByteLevelBPETokenizer(add_prefix_space=True), tmp_path_factory.mktemp("bytes")
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    learner.train_from_iterator([TEXT] * 2, special_tokens=specials, show_progress=False)
    learner.save_model(str(folder))
    RobertaTokenizer.from_pretrained(folder).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", ["tiny_bert", "byte_level"])
def test_the_ids_are_the_tokenizers_for_the_text_as_it_was_written(family, request, tmp_path):
    lines = [TEXT, "“Café crème,” she said—twice…", "It's 3.5%, or $20/day!"]
    if family == "tiny_bert":
        lines[1] = '"Café," she said--twice...'
    (tmp_path / "text.txt").write_text("\n".join(lines))
    (tmp_path / "dev.txt").write_text("We can't (yet).")
    options = PrepareOptions(str(request.getfixturevalue(family)), kind="lines", language="en")
    prepare([], [tmp_path / "dev.txt"], tmp_path / "data", options, untagged=[tmp_path / "text.txt"])
    corpus = PreparedCorpus(tmp_path / "data")
    for split, expected in (("train", lines), ("dev", ["We can't (yet)."])):
        sentences = corpus.read(split)
        ids = [part.tolist() for part in np.split(sentences.ids, sentences.starts[1:])]
        assert sorted(ids) == sorted(corpus.tokenizer()(expected)["input_ids"])


def test_a_tag_goes_on_the_first_token_that_begins_in_its_word(byte_level, tmp_path):
    words = ["The", "ferry", "did", "n't", "leave", "(", "in", "2019", ")", "."]
    (tmp_path / "train.tsv").write_text(f"# text = {TEXT}\n" + "".join(f"{w}\t{w.upper()}\n" for w in words))
    (tmp_path / "dev.tsv").write_text("ferry\tFERRY\n")
    prepared = prepare(
        [tmp_path / "train.tsv"], [tmp_path / "dev.tsv"], tmp_path / "data", PrepareOptions(str(byte_level))
    )
    corpus = PreparedCorpus(tmp_path / "data")
    sentence, tokenizer = corpus.read("train"), corpus.tokenizer()
    tokens = [tokenizer.decode([id_]) for id_ in sentence.ids[1:-1]]
    assert tokens == [" The", " ferry", " didn", "'t", " leave", " (", "in", " 2019", ")."]
    assert [corpus.info.tags[label] for label in sentence.labels[1:-1]] == [
        word.upper() for word in words[:-1]
    ]
    assert prepared.counts["merged_words"] == 1


def test_an_unknown_letter_does_not_swallow_the_words_beside_it(tiny_bert, tmp_path):
    (tmp_path / "train.tsv").write_text("# text = catжdog\ncat\tN\nж\tX\ndog\tN\n")
    (tmp_path / "dev.tsv").write_text("ferry\tN\n")
    prepare(
        [tmp_path / "train.tsv"], [tmp_path / "dev.tsv"], tmp_path / "data", PrepareOptions(str(tiny_bert))
    )
    assert stored(tmp_path / "data") == ["cat [UNK] dog"]
