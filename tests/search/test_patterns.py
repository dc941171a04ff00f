"""The pattern language, the named patterns, and walking a tree."""

import nltk
import pytest

from zsp_jax import Tree, ZspError, score_patterns
from zsp_jax.trees.patterns import matching


def tree_of(brackets):
    return Tree.from_nltk(nltk.Tree.fromstring(brackets))


def found(pattern, brackets):
    return [match.text for match in tree_of(brackets).search(pattern)]


FERRY = (
    "(S (NP-SBJ-1 (DT The) (JJ old) (NN ferry)) (VP (VBZ carries) (NP (NP (NNS cars)) (CC and) "
    "(NP (NNS carts))) (PP-TMP (IN at) (NP (NN dawn)))) (. .))"
)


@pytest.mark.parametrize(
    ("pattern", "texts"),
    [
        ("NP < DT", []),
        ("@NP < DT", ["The old ferry"]),
        ("!@NP|VP|S|PP > VP", ["carries"]),
        ("/^car/ > NNS", ["cars", "carts"]),
        ("NP=a < NNS $ (NP !== =a)", ["cars", "carts"]),
        ("NNS=a .. ~a", ["cars"]),
        ("/^(...)/#1%start .. /^(...)ts/#1%start", ["carries", "cars"]),
        ("NP <... { NP ; CC ; NP < NNS }", ["cars and carts"]),
        ("(JJ < old) | (IN < at)", ["old", "at"]),
        ("_ROOT_ <- /^[.]$/", ["The old ferry carries cars and carts at dawn ."]),
        ("__ > (S > ROOT) <# VBZ", ["carries cars and carts at dawn"]),
        ("NNS >> %object", ["cars", "carts"]),
    ],
)
def test_the_language(pattern, texts):
    assert found(pattern, FERRY) == texts


def test_a_match_is_a_choice_of_the_first_node_and_the_named_ones():
    tree = tree_of(FERRY)
    assert len(tree.search("VP << NNS")) == 1
    assert [match["noun"].text for match in tree.search("VP << NNS=noun")] == ["cars", "carts"]
    optional = tree.search("@NP < NN ?< JJ=adjective")
    assert [{name: node.text for name, node in m.named.items()} for m in optional] == [
        {"adjective": "old"},
        {},
    ]


@pytest.mark.parametrize(
    ("pattern", "place", "cause"),
    [
        ("NP < (PP < IN", 13, "the pattern ends"),
        ("NP < PP)", 7, "closes nothing"),
        ("NP < /[a/", 8, "regular expression is wrong"),
        ("NP < PRP$", 9, r"written /\^PRP\\\$\$/"),
        ("NP <0 DT", 3, "counted from 1"),
        ("NP !< DT=a", 8, "cannot be named"),
        ("NP < =a", 5, "no node before this"),
        ("NP < NN | NNS", 8, "without spaces"),
        ("VP < %passiv", 5, "no named pattern"),
    ],
)
def test_a_mistake_is_pointed_at(pattern, place, cause):
    with pytest.raises(ZspError, match=cause) as raised:
        found(pattern, FERRY)
    assert str(raised.value).splitlines()[1:] == [f"  {pattern}", f"  {' ' * place}^"]


def test_a_pattern_that_explodes_is_stopped(monkeypatch):
    flat = f"(NP {'(NN a) ' * 300})"
    with pytest.raises(ZspError, match="over 1,000,000 partial matches"):
        found("NP < __=a < __=b < __=c", flat)
    assert len(found("NP < __ < __ < __ < __", flat)) == 1
    with pytest.raises(ZspError, match="levels deep"):
        found("NP < (" * 100 + "NP" + ")" * 100, flat)
    monkeypatch.setattr(matching, "MAX_REGEX_SECONDS", 0.02)
    with pytest.raises(ZspError, match="which is the limit"):
        found("/^(a|aa)+$/", f"(NP (NN {'a' * 60}b))")


WH_QUESTION = "(SBARQ (WHADVP (WRB Why)) (SQ (VBD was) (NP (PRP it)) (VP (VBN sold))) (. ?))"
RELATIVES = (
    "(S (NP (NP (NNS Boats)) (SBAR (WHNP (WDT that)) (S (VP (VBP leak))))) "
    "(VP (VBP are) (NP (NP (NNS boats)) "
    "(SBAR (S (NP (PRP we)) (VP (VBP say) (SBAR (IN that) (S (NP (PRP we)) (VP (VBP hate))))))))))"
)
JOINED = (
    "(S (S (NP (PRP She)) (VP (VBD gave) (NP (PRP him)) (NP (NNS oars)) (NP (JJ last) (NN week)))) (CC and) "
    "(S (NP (PRP he)) (VP (VBZ has) (VP (VBN tried) (S (VP (TO to) (VP (VB row))))))))"
)


@pytest.mark.parametrize(
    ("name", "brackets", "texts"),
    [
        ("passive", WH_QUESTION, ["sold"]),
        ("passive", JOINED, []),
        (
            "passives",
            "(VP (VBZ has) (VP (VBN been) (VP (VP (VBN built)) (CC and) (VP (VBD sold)))))",
            ["built", "sold"],
        ),
        ("question", WH_QUESTION, ["Why was it sold ?"]),
        (
            "question",
            "(SQ (SQ (VBZ Is) (NP (PRP it))) (CC or) (SQ (VBD was) (NP (PRP it))))",
            ["Is it", "was it"],
        ),
        ("question", "(S (NP (PRP You)) (VP (VBD left)) (. ?))", ["You left ?"]),
        ("question", "(S (NP (PRP I)) (VP (VBD asked) (SBAR (WHNP (WP who)) (S (VP (VBD left))))))", []),
        ("relative clauses", RELATIVES, ["that leak", "we say that we hate"]),
        ("subject", WH_QUESTION, ["it"]),
        ("subject", JOINED, ["She", "he"]),
        ("subject", "(S (NP-TMP (NNS Mornings)) (S-NOM-SBJ (VP (VBG rowing))) (VP (VBZ helps)))", ["rowing"]),
        ("object", JOINED, ["him", "oars"]),
        ("object", RELATIVES, []),
        ("object", "(S (NP-SBJ (PRP I)) (VP (VBD rowed) (NP (PRP it)) (NP-EXT (NNS miles))))", ["it"]),
        ("clause", JOINED, ["She gave him oars last week", "he has tried to row"]),
        ("clause", "(S (VP (VB Row)) (. !))", ["Row !"]),
        ("clause", "(NP (NP (NNS boats)) (SBAR (WHNP (WDT that)) (VP (VBP leak))))", ["leak"]),
        ("T-unit", JOINED, ["She gave him oars last week and he has tried to row", "he has tried to row"]),
        ("t-unit", RELATIVES, ["Boats that leak are boats we say that we hate"]),
    ],
)
def test_named_patterns(name, brackets, texts):
    assert found(name, brackets) == texts


def test_named_patterns_refuse_a_tree_without_labels():
    with pytest.raises(ZspError, match="en-parser"):
        Tree.from_spans(["It", "sank"], []).search("passive")


def test_a_tree_can_be_walked():
    tree = tree_of(FERRY)
    subject, verb_phrase, stop = tree.root.children
    assert (subject.category, subject.function_tags, stop.kind) == ("NP", ("SBJ",), "tag")
    assert subject.parent == tree.root and tree.root.parent is None
    assert tree.root.head_child == verb_phrase
    heads = [phrase.head_word.text for phrase in tree.phrases()]
    assert heads == ["carries", "ferry", "carries", "cars", "cars", "carts", "at", "dawn"]
    assert tree.phrases("PP")[0].brackets == "(PP-TMP (IN at) (NP (NN dawn)))"


def test_a_pattern_is_scored_by_words_and_by_heads():
    gold = tree_of("(S (NP-SBJ (PRP I)) (VP (VBD saw) (NP (NNS men)) (PP (IN with) (NP (NNS hats)))) (. .))")
    guess = tree_of(
        "(S (NP (PRP I)) (VP (VBD saw) (NP (NP (NNS men)) (PP (IN with) (NP (NNS hats) (. .))))))"
    )
    scores = score_patterns(["NP", "object", "NP-SBJ", "SBAR"], [gold], [guess])
    assert scores["NP"] == pytest.approx((3, 4, 75, 100, 600 / 7, 600 / 7))
    assert scores["object"] == (1, 1, 0, 0, 0, 100)
    assert scores["NP-SBJ"] == (1, 0, None, 0, 0, 0)
    assert scores["SBAR"] == (0, 0, None, None, None, None)
    with pytest.raises(ZspError, match="other words"):
        score_patterns("NP", [gold], [tree_of(FERRY)])
