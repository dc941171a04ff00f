import pytest

from eval import build_panel, sentence_splitting


def test_documents_go_to_the_smaller_half_largest_first():
    assert build_panel.by_size([["a"], ["b"] * 3, ["c"] * 2]) == (["b"] * 3, ["a", "c", "c"])


def test_the_sample_is_even_over_the_sentences_that_can_be_scored():
    trees = [f"(S (NN w{number}) (VB is))" for number in range(7)]
    pool = ["(S (NN one) (. .))", "( (CODE x))", *trees, "(S" + " (NN w)" * 51 + ")"]
    assert build_panel.sample(pool, "trees", 3) == trees[::3]


def test_boundaries_are_scored_within_paragraphs():
    def at_full_stops(text, _):
        return [piece + "." for piece in text.split(".")[:-1]]

    paragraphs = [["Dr. No left.", "We stayed."], ["Why?", "Rain."]]
    assert sentence_splitting.wrongly_cut(at_full_stops, paragraphs, "en") == 25
    assert sentence_splitting.boundary_f1(at_full_stops, paragraphs, "en") == 50


@pytest.mark.parametrize("treebank", ["hu_ud_szeged", "pl_ud_pdb"])
def test_few_real_sentences_are_wrongly_cut(corpora, treebank):
    paragraphs = sentence_splitting.read_paragraphs(corpora / "treebanks" / treebank / "dev.conllu")
    assert sentence_splitting.wrongly_cut(sentence_splitting.split_zsp, paragraphs, treebank[:2]) < 1
