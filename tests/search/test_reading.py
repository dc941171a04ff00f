"""Searching reads brackets in bulk, and must see the very trees that `read_trees` gives."""

import tracemalloc
from dataclasses import replace

import pytest

from zsp_jax import InputError, count_matches, read_trees, search_trees
from zsp_jax.parsing.formats import Formatter
from zsp_jax.text.sentences import Sentence
from zsp_jax.treebanks import forests
from zsp_jax.trees.labels import WRAPPERS

PLAIN = "(S (NP (DT The) (NN ferry)) (VP (VBD left)) (. .))\n"
AWKWARD = [
    "( (S (NP-SBJ-1 (NN Café))\r\n     (VP (VBD shut) (NP (-NONE- *-1)))) )\r\n",
    "(TOP (NP (-LRB- -LRB-) (CD 3\\/4) (-RRB- -RRB-)))\n\n",
    "(ROOT (S (-NONE- *)))",
    "( (IP (NP *pro*) (VB left)) (ID text.1))\n",
    "(S (NP (NN oar)) (CODE <p>) (SYM *))\n",
    "( (NP (NN one)) (NP (NN two)))\n",
]


def without_wrappers(tree):
    phrases = zip(tree.labels, tree.spans, strict=True)
    return tree.words, tree.tags, [(label, span) for label, span in phrases if label not in WRAPPERS]


def searched(path):
    return [without_wrappers(match.tree) for match in search_trees("_ROOT_", path)]


def read(path):
    return list(map(without_wrappers, read_trees(path)))


@pytest.mark.parametrize("block", [64, 2**19])
def test_awkward_trees_among_plain_ones(tmp_path, monkeypatch, block):
    monkeypatch.setattr(forests, "_BLOCK_CHARACTERS", block)
    path = tmp_path / "mixed.trees"
    path.write_bytes("".join(PLAIN * 3 + tree for tree in AWKWARD).encode())
    assert searched(path) == read(path)


@pytest.mark.parametrize("name", ["en_masc/dev.trees", "ja_keyaki/dev.trees", "fr_sequoia/dev.trees"])
def test_real_treebanks(corpora, tmp_path, name):
    lines = (corpora / "treebanks" / name).read_text("utf-8").splitlines(keepends=True)
    path = tmp_path / "sample.trees"
    path.write_text("".join(lines[::8]), "utf-8")
    assert searched(path) == read(path)


def test_a_broken_tree_far_into_a_file_is_named_by_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(forests, "_BLOCK_CHARACTERS", 200)
    path = tmp_path / "cut.trees"
    path.write_text(PLAIN * 30 + PLAIN[:25])
    with pytest.raises(InputError) as raised:
        count_matches("NP", path)
    assert raised.value.line == 31


def test_memory_does_not_grow_with_the_corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(forests, "_BLOCK_CHARACTERS", 2**14)
    peaks = {}
    for trees in (10, 1000, 10_000):  # the first builds the grammar
        path = tmp_path / f"{trees}.trees"
        path.write_text(PLAIN * trees)
        tracemalloc.start()
        assert count_matches("NP < DT", path).total == trees
        peaks[trees] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peaks[10_000] < 1.5 * peaks[1000]


@pytest.mark.parametrize("format", ["brackets", "indented", "jsonl"])
def test_an_n_best_list_counts_each_sentence_once(tmp_path, format):
    path = tmp_path / "parsed"
    path.write_text(f"1\t{PLAIN}2\t{PLAIN.replace('VP', 'NP')}")
    best, other = read_trees(path)  # numbered trees are no such list
    ranked = replace(best, probability=0.7, alternatives=(replace(other, probability=2e-5),))
    path.write_text(Formatter(format).render(Sentence(1, best.words), ranked) * 2)
    assert [tree.labels for tree in read_trees(path)] == [best.labels] * 2
    assert count_matches("NP", path).total == 2
