"""Trees without gold trees: the cues of punctuation, and students that teach each other."""

from dataclasses import replace

import numpy as np
import pytest
from planted_heads import PLANTED, attention_for, write_treebank

from zsp_jax import PrecomputedAttention, select
from zsp_jax.parsing.batching.batcher import Batcher
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.preset import Member, Options
from zsp_jax.parsing.provenance import Teacher
from zsp_jax.tuning.heads import consensus
from zsp_jax.tuning.heads.punctuation_cues import PunctuationCues, fragments
from zsp_jax.tuning.raw_text import read_raw_text

HEAD_FIRST = [f"the n{n} v{n} of the m{n} , the o{n} w{n} ." for n in range(20)]


def read(lines, folder, punctuation="remove"):
    (folder / "text").write_text("".join(f"{line}\n" for line in lines))
    return read_raw_text(folder / "text", punctuation, kind="tokens").sentences


def mirrored(spans, length):
    return {(length - end, length - start) for start, end in spans}


@pytest.mark.parametrize(
    ("punctuation", "expected"),
    [
        ("remove", [(0, 1), (1, 5), (5, 7)]),
        ("context", [(0, 1), (1, 5), (5, 7)]),
        ("keep", [(0, 1), (1, 2), (2, 7), (7, 8), (8, 10), (10, 11), (11, 12)]),
    ],
)
def test_marks_cut_a_sentence_into_fragments_but_a_hyphen_does_not(punctuation, expected, tmp_path):
    (sentence,) = read(["Well , a half - baked idea ( said Ben ) ."], tmp_path, punctuation)
    assert fragments(sentence) == expected


def test_function_words_at_the_start_mean_right_branching(tmp_path):
    text = read(HEAD_FIRST, tmp_path)
    cues = PunctuationCues(text)
    assert (cues.branching, cues.leaning_words) == ("right", {"the", "of"})
    assert cues.branching_spans(text[0]) == {(0, 9), (0, 6), (1, 6), (2, 6), (3, 6), (4, 6), (6, 9), (7, 9)}
    chart = cues.chart(text[0])
    assert {tuple(span) for span in np.argwhere(chart > 0)} == {(0, 6), (6, 9)}
    assert set(np.argwhere(chart < 0)[:, 1]) == {1, 4, 5, 7}


def test_a_mirrored_text_gives_mirrored_cues(tmp_path):
    text = read(HEAD_FIRST, tmp_path)
    backwards = read([" ".join(line.split()[::-1]) for line in HEAD_FIRST], tmp_path)
    cues, mirror = PunctuationCues(text), PunctuationCues(backwards)
    assert (mirror.branching, mirror.leaning_words) == ("left", cues.leaning_words)
    assert mirror.branching_spans(backwards[0]) == mirrored(cues.branching_spans(text[0]), 9)
    np.testing.assert_array_equal(mirror.chart(backwards[0]), cues.chart(text[0])[::-1, ::-1].T)


def test_a_text_without_function_words_has_no_direction(tmp_path):
    cues = PunctuationCues(read([f"a{n} b{n} , c{n} d{n}" for n in range(20)], tmp_path))
    assert cues.branching is None and not cues.leaning_words


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Two models, in each of which three heads of one layer know the trees."""
    folder, rng = tmp_path_factory.mktemp("consensus"), np.random.default_rng(0)
    trees = [sentence.tree for sentence in write_treebank(folder / "dev", 60, 1).sentences]
    models = {}
    for name, layer in (("a", 0), ("b", 1)):
        attention = {tree.words: attention_for(tree, rng, False) for tree in trees}
        for tree in trees:
            attention[tree.words][layer, :3] = attention_for(tree, rng, True)[PLANTED[0] - 1, PLANTED[1] - 1]
        models[name] = PrecomputedAttention(attention)
    text = read([" ".join(tree.words) for tree in trees], folder)
    members = [Member(0, 2, 1, "cohesion"), Member(1, 2, 1, "cohesion")]
    return trees, text, models, Batcher(list(models.values()), Ensemble.of(members), Options(), "float32")


def recall(found, trees):
    pairs = zip(found, trees, strict=True)
    return np.mean([len(set(ours.tree.spans) & set(tree.spans)) / len(tree.spans) for ours, tree in pairs])


def test_the_students_find_the_trees_also_of_sentences_beyond_their_sample(world, monkeypatch):
    trees, text, _, batcher = world
    monkeypatch.setattr(consensus, "_MOST_SENTENCES", 30)
    assert recall(consensus.by_consensus(batcher, text), trees) > 0.8


def test_the_trees_respect_the_punctuation_against_the_heads(world):
    _, text, _, batcher = world
    with_commas = [
        replace(
            sentence,
            tokens=(*sentence.words[:3], ",", *sentence.words[3:]),
            token_in_chart=(*sentence.in_chart[:3], False, *sentence.in_chart[3:]),
        )
        for sentence in text
    ]
    for sentence in consensus.by_consensus(batcher, with_commas):
        assert {(0, 3), (3, len(sentence.words))} <= set(sentence.tree.spans)


def test_selection_by_consensus_chooses_the_heads_that_know_the_trees(world, tmp_path):
    trees, _, models, _ = world
    (tmp_path / "text").write_text("".join(f"{' '.join(tree.words)} .\n\n" for tree in trees))
    student = select(tmp_path / "text", models, "paper", top_k=6, teacher="consensus", controls=False)
    chosen = {(student.models[member.model], member.layer) for member in student.members}
    assert chosen <= {("a", 1), ("b", 2)}
    assert student.teachers == [Teacher("consensus")] and student.gold_trees == 0
