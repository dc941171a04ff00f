import os
import pickle
from dataclasses import replace
from types import SimpleNamespace

import nltk
import pytest

from zsp_jax import Tree, ZspError

spacy = pytest.importorskip("spacy")


def test_constituents_are_spans_that_survive_saving(text_preset):
    import zsp_jax.parsing.spacy_component  # noqa: F401  (an installed package has an entry point for it)

    nlp = spacy.blank("en")
    component = nlp.add_pipe("zsp", config={"preset": text_preset})
    with pytest.raises(ZspError, match="sentencizer"):
        nlp("The old ferry")
    nlp.add_pipe("sentencizer", first=True)

    empty, doc = nlp.pipe(["", "The dog sees. The old\nferry leaves."])
    doc = spacy.tokens.Doc(nlp.vocab).from_bytes(doc.to_bytes())
    trees = [component.parser.parse(text) for text in ("The dog sees.", "The old ferry leaves.")]
    group = doc.spans["constituents"]
    assert [tuple(token.text for token in span if not token.is_space) for span in group] == [
        tree.words[start:end] for tree in trees for start, end in tree.spans
    ]
    assert list(group.attrs["confidence"]) == pytest.approx([c for tree in trees for c in tree.confidence])
    assert len(empty.spans["constituents"]) == 0


def test_labels_and_tags_reach_the_document(tiny_probe):
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    component = nlp.add_pipe("zsp", config={"preset": tiny_probe})
    text = "The old baker sees Anna Rossi near the small garden."
    doc, tree = nlp(text), component.parser.parse(text)
    assert [(span.label_, span.text) for span in doc.spans["constituents"]] == [
        phrase[:2] for phrase in tree.phrases()
    ]
    assert tuple(token.tag_ for token in doc) == tree.tags


def test_a_spawned_worker_loads_its_own_parser_and_a_forked_one_is_refused(text_preset, monkeypatch):
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    component = nlp.add_pipe("zsp", config={"preset": text_preset})
    pickled = pickle.dumps(component)
    expected = component.parser.parse("The dog sees.")
    monkeypatch.setattr(os, "getpid", lambda: -1)
    assert pickle.loads(pickled).parser.parse("The dog sees.") == expected
    with pytest.raises(ZspError, match="n_process=1"):
        nlp("The dog sees.")


@pytest.fixture
def pipeline(monkeypatch):
    """A pipeline whose parser looks its trees up, by their words."""
    from zsp_jax.parsing.parser import Parser

    brackets = [
        "(S (NP (PRP$ Her) (NN son-in-law)) (VP (VBZ likes) (S (VP (VBG rowing)))) (. .))",
        "(NP (NP (NNS Oars)) (PRN (-LRB- [) (JJ new) (-RRB- ])))",
    ]
    trees = [Tree.from_nltk(nltk.Tree.fromstring(text)) for text in brackets]
    known = {tree.words: replace(tree, confidence=(1.0,) * len(tree.spans)) for tree in trees}
    parser = SimpleNamespace(parse_all=lambda sentences: (known[tuple(words)] for words in sentences))
    monkeypatch.setattr(Parser, "load", lambda **_: parser)
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    nlp.add_pipe("zsp")
    return nlp


def test_the_parser_reads_a_hyphenated_word_whole_and_spacy_keeps_its_tokens(pipeline):
    doc = pipeline("Her son-in-law likes rowing.")
    assert [token.tag_ for token in doc] == ["PRP$", "NN", "HYPH", "NN", "HYPH", "NN", "VBZ", "VBG", "."]
    assert [span.text for span in doc.spans["constituents"]][1:3] == ["Her son-in-law", "likes rowing"]
    assert "token.tag" in pipeline.get_pipe_meta("zsp").assigns


def test_benepars_attributes_work_after_saving(pipeline):
    saved = spacy.tokens.DocBin(docs=[pipeline("Her son-in-law likes rowing.\n\nOars [new]\n")]).to_bytes()
    (doc,) = spacy.tokens.DocBin().from_bytes(saved).get_docs(pipeline.vocab)
    first, second = doc.sents
    assert (first._.labels, first._.parent, second._.parent) == (("S",), None, None)
    assert [child.text for child in first._.children] == ["Her son-in-law", "likes rowing", "."]
    assert second._.parse_string == "(NP (NP (NNS Oars)) (PRN (-LRB- -LSB-) (JJ new) (-RRB- -RSB-)))"
    assert [span.text for span in second._.constituents] == ["Oars [new]", "Oars", "[new]", "[", "new", "]"]

    likes, rowing = doc[6], doc[7]
    assert (likes._.labels, likes._.parse_string) == ((), "(VBZ likes)")
    assert (rowing._.labels, rowing._.parse_string) == (("S", "VP"), "(S (VP (VBG rowing)))")
    assert rowing._.parent.text == "likes rowing" and rowing._.parent._.parent == first
    assert list(doc[7:8]._.children) == []
    with pytest.raises(ZspError, match="'law likes' is not a constituent"):
        doc[5:7]._.labels  # noqa: B018
    with pytest.raises(ZspError, match="no trees"):
        pipeline.make_doc("Oars")[0]._.labels  # noqa: B018
