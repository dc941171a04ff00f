import os
import pickle

import pytest

from zsp_jax.errors import ZspError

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
