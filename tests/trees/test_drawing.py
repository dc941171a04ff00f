import shutil
import subprocess
import unicodedata
from xml.etree import ElementTree

import pytest
from hypothesis import given
from tree_strategies import quick, trees

from zsp_jax.trees.tree import Tree

FERRY = Tree.from_spans(["The", "old", "ferry", "left"], [(0, 3), (1, 3)])


def svg_words(svg):
    return [element for element in ElementTree.fromstring(svg).iter() if element.get("class") == "word"]


def test_a_tree_stands_on_its_words():
    assert FERRY.to_text().splitlines() == [
        "     ┌────────────┐",
        " ┌───┴───┐        │",
        " │    ┌──┴──┐     │",
        "The  old  ferry  left",
    ]


def test_a_wide_tree_becomes_an_outline():
    assert FERRY.to_text(width=20).splitlines() == ["┬─┬─ The", "│ └─┬─ old", "│   └─ ferry", "└─ left"]


def test_labels_and_tags_are_drawn():
    tree = Tree(("Dogs", "bark"), ((0, 2),), ("S",), ("NNS", "VBP"))
    assert tree.to_text().splitlines() == ["    S", " ┌──┴──┐", "NNS   VBP", " │     │", "Dogs  bark"]
    assert " [{S} [{NNS} [{Dogs}]] [{VBP} [{bark}]]]" in tree.to_latex()


def test_a_notebook_gets_the_svg():
    assert [word.text for word in svg_words(FERRY._repr_svg_())] == list(FERRY.words)


def test_a_deep_tree_needs_no_recursion():
    tree = Tree.from_spans(["w"] * 1501, [(start, 1501) for start in range(1500)])
    assert tree.to_text().count("w") == len(svg_words(tree.to_svg())) == tree.to_latex().count("{w}") == 1501
    assert Tree.from_nltk(tree.to_nltk()) == tree


@quick
@given(trees())
def test_any_words_give_sound_pictures(tree):
    drawn = svg_words(tree.to_svg())
    assert len(drawn) == len(tree.words)
    assert all(ours.text == word for ours, word in zip(drawn, tree.words, strict=True) if word.isalpha())
    for text in (tree.to_text(), tree.to_text(width=0), tree.to_latex()):
        assert not any(unicodedata.category(char) == "Cc" for char in text.replace("\n", ""))
    assert len(tree.to_text(width=0).splitlines()) == len(tree.words)


@pytest.mark.slow
def test_latex_compiles(tmp_path):
    if not shutil.which("pdflatex") or subprocess.run(["kpsewhich", "forest.sty"]).returncode:
        pytest.skip("needs pdflatex and the forest package")
    tree = Tree.from_spans(["a&b", "5%", "a_b", "\\end", "[x],", "a=b", "{", "~^#$", "<s>"], [(1, 3)])
    preamble = r"\documentclass{article}\usepackage{forest}\begin{document}"
    (tmp_path / "tree.tex").write_text(preamble + tree.to_latex() + r"\end{document}")
    result = subprocess.run(["pdflatex", "-halt-on-error", "tree.tex"], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stdout
