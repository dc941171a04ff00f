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
