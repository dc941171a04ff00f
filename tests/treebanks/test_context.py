"""Documents and spacing, in tagged files and on their way through `zsp extract`."""

import json

import pytest

from zsp_jax.cli.main import main
from zsp_jax.files.reading import read_lines
from zsp_jax.treebanks.tagged import Layout, tagged_sentences
from zsp_jax.treebanks.tagged.context import Context, Placed, attached_in


def placed(path):
    context = Context()
    return [context.place(one) for one in tagged_sentences(path, context.watch(read_lines(path)), Layout())]


@pytest.mark.parametrize(
    ("text", "words", "expected"),
    [
        ("It didn't  work (yet).", "It did n't work ( yet ) .", "It didn't work (yet)."),
        ("It didn't work (yet).", "It did n't work yet", "It didn't work yet"),
        ("Le goût du sel, l'eau.", "Le goût de le sel , l' eau .", "Le goût de le sel, l'eau."),
        ("Vino del mar.", "Vino de el mar .", "Vino de el mar."),
        ("Something else entirely.", "It rains .", "It rains ."),
        ("雨が降る。", "雨 が 降る 。", "雨が降る。"),
    ],
)
def test_words_get_the_spacing_of_their_text(text, words, expected):
    assert Placed(words.split(), (), attached_in(text, words.split())).text == expected


def test_conll_2003_marks_its_documents(tmp_path):
    (tmp_path / "ner.txt").write_text("-DOCSTART- O\n\nOne O\n\nTwo O\n\n-DOCSTART- O\nThree O\n")
    first, second, third = (sentence.document for sentence in placed(tmp_path / "ner.txt"))
    assert first == second != third


@pytest.mark.parametrize("output", ["out.tsv", "out.jsonl"])
def test_extract_carries_the_documents_and_spacing_of_parses(output, tmp_path):
    tree = {"spans": [[0, 2]], "labels": ["S"], "tags": ["VB", "."], "offsets": [[7, 11], [11, 12]]}
    sentences = [("Stop", "a\tb"), ("Wait", "a\tb"), ("Look", 0)]
    records = [tree | {"words": [word, "!"], "document": document} for word, document in sentences]
    (tmp_path / "trees.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    assert (
        main(["extract", str(tmp_path / "trees.jsonl"), "--punctuation", "-o", str(tmp_path / output)]) == 0
    )
    found = placed(tmp_path / output)
    assert [sentence.text for sentence in found] == ["Stop!", "Wait!", "Look!"]
    assert found[0].document == found[1].document != found[2].document == "0"


def test_extract_ends_a_document_at_newdoc_and_at_the_end_of_a_file(tmp_path):
    row = "1\tGo\t_\tVERB\t_\t_\t0\troot\t_\t_\n\n"
    (tmp_path / "a.conllu").write_text(f"# newdoc\n{row}{row}# newdoc id = x\n{row}")
    (tmp_path / "b.conllu").write_text(row * 2)
    assert (
        main(["extract", *(str(tmp_path / f"{n}.conllu") for n in "ab"), "-o", str(tmp_path / "t.tsv")]) == 0
    )
    documents = [sentence.document for sentence in placed(tmp_path / "t.tsv")]
    assert [documents.index(document) for document in documents] == [0, 0, 2, 3, 3]
