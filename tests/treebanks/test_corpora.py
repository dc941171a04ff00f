"""Real treebanks, against words found by much simpler means and against independently computed baselines."""

import re
from xml.etree import ElementTree

import pytest

from zsp_jax.evaluation.results import evaluate
from zsp_jax.treebanks.reading import read_trees

FOLDERS = ["de_pcc", "en_craft", "en_masc", "fr_sequoia", "ja_keyaki", "eu_ud_bdt", "he_ud_htb"]
FOLDERS += ["hu_ud_szeged", "ko_ud_kaist", "pl_ud_pdb", "sv_ud_talbanken"]


def plain_words(path):
    if path.suffix == ".xml":
        return [terminal.get("word") for terminal in ElementTree.parse(path).iter("t")]
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".conllu":
        return re.findall(r"^\d+\t([^\t]+)", text, re.MULTILINE)
    words = []
    for tag, word in re.findall(r"\(([^() \n\t]+) +([^() \n\t]+) *\)", text):
        starred = word.startswith("*") and "craft" not in str(path)
        if tag not in ("-NONE-", "CODE", "ID") and not starred:
            for escape, bracket in zip(("LRB", "RRB", "LSB", "RSB"), "()[]", strict=True):
                word = word.replace(f"-{escape}-", bracket)
            words.append(word)
    return words


@pytest.mark.parametrize("name", FOLDERS)
def test_every_file_reads_with_the_right_words(corpora, name):
    folder = corpora / "treebanks" / name
    files = [*folder.glob("dev.*"), *folder.glob("test.*"), *folder.glob("raw_samples/*")]
    assert len(files) >= 2
    for path in files:
        assert [word for tree in read_trees(path) for word in tree.words] == plain_words(path), path


def test_greynir_reads_whole_without_its_lemmas(corpora):
    result = evaluate(corpora / "treebanks/is_greynir/test.gld", baseline="right")
    assert len(result.trees) == 500 and result.sentence_f1 == pytest.approx(42.7, abs=0.05)


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("en.test.trees", [49.4, 8.7, 84.2]),
        ("fr.test.trees", [38.1, 8.9, 76.2]),
        ("de.test.xml", [18.9, 11.5, 58.2]),
        ("hu.test.conllu", [14.8, 9.1, 59.1]),
        ("ko.test.conllu", [3.3, 24.1, 65.4]),
        ("ja.test.trees", [3.0, 25.8, 78.2]),
    ],
)
def test_panel_baselines(corpora, file, expected):
    scores = [
        evaluate(corpora / "panel" / file, baseline=name).sentence_f1 for name in ("right", "left", "oracle")
    ]
    assert scores == pytest.approx(expected, abs=0.05)
