import gzip

import nltk
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.evaluation.results import evaluate
from zsp_jax.treebanks.gold import read_gold
from zsp_jax.treebanks.reading import read_trees

CAT = "(S (NP (DT the) (NN cat)) (VP (VBZ sleeps)))"
SPREAD = "( (S\n    (NP (DT the)\n        (NN cat))\n    (VP (VBZ sleeps))) )"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "gold.mrg").write_bytes(text if isinstance(text, bytes) else text.encode())
        return list(read_trees(tmp_path / "gold.mrg", **options))

    return read


@pytest.mark.parametrize(
    "text",
    [
        CAT,
        f"( {CAT} )",
        f"({CAT})",
        f"(TOP {CAT})",
        f"(ROOT {CAT})",
        f"(VROOT {CAT})",
        f"( (TOP {CAT}))",
        SPREAD,
        SPREAD.replace("    ", "\u00a0\u00a0 "),
        CAT.replace("(", "( ").replace(")", " )"),
        CAT.replace(" (", "\n("),
        f"# sent_id = 1 (first\n{CAT}  # the end\n;; done",
        f"*x* Copyright (C) 1995 *x*\n\nA small treebank (version 2)\n{SPREAD}",
        f"<DOC>\n<S ID=1>\n( {CAT} )\n</S>\n</DOC>",
        f"<s id=2> ( {CAT}) </s>",
        CAT[:-1] + " (ID story_12))",
        "(S (NP (DT##lem=(|x=y## the) (NN##lem=house cat## cat)) (VP (*T1* -) (VBZ sleeps)))",
        f"sentence-1\t{CAT}\t-12.5",
        f"( {CAT} (ID 1_story;EN))",
        f"( (CODE <TURN>))\n( (CODE <p>) {CAT})",
        f"( (METADATA (AUTHOR Ann Lee) (YEAR 1990)) {CAT} (COMMENT {{check this}}))",
        "(S (NP##case=n## (DT##lem=the## the) (NN##lem=cat|num=s## cat)) (VP (VBZ##_## sleeps)))",
        "(S (NP (DT the) (NN cat)) (VP (VBZ sleeps) (NP (-NONE- *T*-1)) (SBAR (-NONE- 0) (S (-NONE- *?*)))))",
        "(S (NP-TPC *T*) (NP (DT the) (NN cat)) (sn.e *0*) (VP (VBZ sleeps) (C 0)))",
        "(S (NP (DT the) (NN cat)) (VP (VB *nap*) (NP-OB1 *を*) (VBZ sleeps) (AX *)))",
        f"(S1 {CAT})",
        "(S (NP (DT the-the) (NN cat-cat)) (VP (VBZ sleeps-sleep)))",
        "(S (NP (DT the (lemma the))\n  (NN cat (lemma cat)\n  (exp_seg c-at))) (VP (VBZ sleeps)))",
        "(S (VP (VBZ 2=sleeps)) (NP (DT 0=the) (NN 1=cat)))",
        "(S (VP (VBZ 2)) (NP (DT 0) (NN 1)))\tthe cat sleeps",
    ],
)
def test_dialects_give_the_same_tree(read, text):
    assert list(map(str, read(text))) == [CAT]


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_encodings(read, encode):
    assert list(map(str, read(encode(f"{SPREAD}\n\n{CAT}{CAT}")))) == [CAT] * 3


def test_another_encoding_must_be_named(read):
    text = "(NP (DT le) (NC café))".encode("latin-1")
    with pytest.raises(InputError, match="--encoding"):
        read(text)
    assert read(text, encoding="latin-1")[0].words == ("le", "café")


def test_a_wrapper_with_two_children_stays(read):
    (tree,) = read(f"( {CAT} (. .) )")
    assert (tree.spans[:2], tree.labels[:2]) == (((0, 4), (0, 3)), ("ROOT", "S"))


def test_escapes_are_undone_and_real_asterisks_stay(read):
    (tree,) = read(
        r"(S (-LRB- -LRB-) (NN pen-LRB-s-RRB-) (CD 1\/2) (SYM \*) (SYM *) (NN *P) (UH *sigh*) (CD 0))"
    )
    assert tree.words == ("(", "pen(s)", "1/2", "*", "*", "*P", "*sigh*", "0")


def test_backslashes_escape_brackets_only_where_the_balance_shows_it(read):
    assert read(r"(S (P \() (NN a) (P \)))")[0].words == ("(", "a", ")")
    assert read(r"(S (LS 1\)) (NN a))")[0].words == ("1)", "a")
    assert read(r"(S (NN a) (SYM \))")[0].words == ("a", "\\")


def test_hyphens_divide_word_from_lemma_only_in_a_file_where_all_leaves_have_one(read):
    assert read("(S (N Rúnar$-rúnar) (D $nir-hinn) (A vel-gerðir-vel-gerður) (. .-.))")[0].words == (
        "Rúnar",
        "nir",
        "vel-gerðir",
        ".",
    )
    assert read("(NP (JJ well-known) (JJ so-called) (NN art))")[0].words[:2] == ("well-known", "so-called")
    assert read("(NP (N hús-hús) (A stór))", leaves="word-lemma")[0].words == ("hús", "stór")


def test_a_discbracket_phrase_with_a_gap_is_counted(read, tmp_path):
    (tree,) = read("(S (VP (PRT 3=op) (V 1=belt)) (N 0=zij) (N 2=hem))")
    assert (tree.words, tree.tags) == (("zij", "belt", "hem", "op"), ("N", "V", "N", "PRT"))
    assert tree.labels == ("S",)
    assert read_gold(tmp_path / "gold.mrg").left_out["discontinuous phrases"] == 1
    for text in ("(S (A 1) (B 0) (C 2))", "(S (A 0=a) (B 2=b))"):
        with pytest.raises(InputError, match="discbracket"):
            read(text)
    assert read("(NP (CD 1) (CD 2) (CD 3))")[0].words == ("1", "2", "3")


def test_our_own_brackets_keep_every_word_and_their_status(read):
    (tree,) = read("(PIECES (X (X *T*) (X 0))\n  (X *a*))")
    assert (tree.words, tree.labels, tree.status) == (("*T*", "0", "*a*"), ("X", "X"), "pieces")


def test_only_ascii_spaces_separate(read):
    assert read("(NP (CD 12\u00a0500) (PU \u3000))")[0].words == ("12\u00a0500", "\u3000")


@pytest.mark.parametrize("leaf", ["(interp *)", "(MID *)", "(NP##lem=*## *)"])
def test_an_asterisk_under_an_unknown_tag_is_a_word(read, leaf):
    assert read(f"(S (subst kot) {leaf} ($*LRB* *LRB*))")[0].words == ("kot", "*", "(")


@pytest.mark.parametrize("text", [f"#3 {CAT}\n{CAT}", f"{CAT} ; {CAT}"])
def test_a_tree_in_a_comment_is_reported(read, text):
    with pytest.warns(ZspWarning, match=":1: the tree in this comment"):
        assert len(read(text)) == 1


def test_id_and_meta_may_hold_real_words(read):
    assert read("(TOP (META (NP (NN Photo) (NN caption))))")[0].words == ("Photo", "caption")
    assert read("(S (PR i) (ID dag) (VV regnar))")[0].words == ("i", "dag", "regnar")
    assert read("(S (PP (PR på) (ID grund)) (VV går))")[0].words == ("på", "grund", "går")


def test_two_fields_in_a_leaf_need_an_option(read):
    text = "(S\n (NP (NNP Den Haag)) (VBZ sleeps))"
    with pytest.raises(InputError, match=r"gold.mrg:2: the leaf \(NNP Den Haag\).*--leaves join"):
        read(text)
    assert read(text, leaves="join")[0].words == ("Den Haag", "sleeps")
    assert read("(S (NNS cats cat) (VBD slept sleep))", leaves="first")[0].words == ("cats", "slept")


@pytest.mark.parametrize(
    ("text", "leaves"), [("(S (NP the cat) sleeps)", "words"), ("( ( the cat ) sleeps )", "unlabelled")]
)
def test_words_without_tags(read, text, leaves):
    with pytest.raises(InputError, match="--leaves"):
        read(text)
    (tree,) = read(text, leaves=leaves)
    assert (tree.words, tree.spans) == (("the", "cat", "sleeps"), ((0, 3), (0, 2)))


@pytest.mark.parametrize("extra", ["(DATE 1990-01-01)", "(INFO (AUTHOR Lee) (YEAR 1990))"])
def test_unknown_metadata_beside_the_tree_needs_an_option(read, extra):
    text, label = f"( {CAT} {extra})", extra[1:5]
    with pytest.raises(InputError, match=f"--drop-label {label}"):
        read(text)
    assert str(read(text, drop_labels=(label,))[0]) == CAT
    assert read(text, keep_labels=(label,))[0].words[-1].startswith("1990")


@pytest.mark.parametrize("good", [CAT, SPREAD])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tree: tree.replace("cat", ""), r"\(NN \) holds no word"),
        (lambda tree: tree[:-1], "unclosed bracket"),
        (lambda tree: tree + ")", "closing bracket too many"),
        (lambda tree: tree.replace("the)", "the)))))"), "closing bracket too many"),
        (lambda tree: tree + " stray", "outside any tree"),
    ],
)
def test_a_broken_tree_is_located_or_skipped_and_counted(read, tmp_path, good, damage, message):
    with pytest.raises(InputError, match=message) as caught:
        read(f"{good}\n{damage(good)}\n{good}\n{good}\n")
    lines = good.count("\n") + 1
    assert lines < caught.value.line <= 2 * lines
    with pytest.warns(ZspWarning, match="skipped"):
        gold = read_gold(tmp_path / "gold.mrg", skip_malformed=True)
    assert [str(sentence.tree) for sentence in gold.sentences] == [CAT] * 3
    assert gold.left_out["malformed trees"] == 1


def test_plain_text_is_no_treebank(read):
    with pytest.raises(InputError, match=":1: this is not a treebank"):
        read("The cat sleeps.\n")
    assert read("") == []


@pytest.mark.parametrize("baseline", ["right", "oracle"])
def test_a_tree_1500_levels_deep(read, tmp_path, baseline):
    text = "(S (NN w) " * 1500 + "(NN w)" + ")" * 1500
    assert str(read(text)[0]) == text
    assert evaluate(tmp_path / "gold.mrg", baseline=baseline).sentence_f1 == 100


def test_a_million_nested_brackets(read):
    (tree,) = read("(S " * 1_000_000 + "(NN deep)" + ")" * 1_000_000)
    assert (tree.words, len(tree.spans)) == (("deep",), 1_000_000)


LEAVES = st.builds(lambda word: nltk.Tree("NN", [word]), st.text("abé#;<.", min_size=1, max_size=3))
TREES = st.recursive(
    LEAVES,
    lambda inner: st.builds(
        nltk.Tree, st.sampled_from(["S", "NP-1"]), st.lists(inner, min_size=1, max_size=3)
    ),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(TREES.filter(lambda tree: tree.height() > 2), max_size=3), st.integers(5, 80))
def test_what_nltk_writes_is_read_back(tmp_path_factory, trees, margin):
    path = tmp_path_factory.getbasetemp() / "written.mrg"
    path.write_text("\n".join(tree.pformat(margin) for tree in trees), encoding="utf-8")
    assert [nltk.Tree.fromstring(str(tree)) for tree in read_trees(path)] == trees


def only_tree(tmp_path, text, **options):
    (tmp_path / "one.trees").write_text(text, "utf-8")
    return list(read_trees(tmp_path / "one.trees", **options))[-1]


def test_a_mark_without_a_tag_is_a_word(tmp_path):
    tree = only_tree(tmp_path, "(QUE+fcl («) (P+v-fin Chove) (-LRB-) (ADVL+adv hoje) (-RRB- ) (?!) (»))")
    assert tree.words == ("«", "Chove", "(", "hoje", ")", "?!", "»")


@pytest.mark.parametrize("empty", ["(NP-OBJ )", "(grup.nom)"])
def test_an_empty_phrase_is_passed_over_and_counted(tmp_path, empty):
    tree = only_tree(tmp_path, f"(S (grup.nom (n gatos)) (v duermen) {empty})")
    assert (tree.words, tree.labels) == (("gatos", "duermen"), ("S", "grup.nom"))
    assert read_gold(tmp_path / "one.trees").left_out["empty phrases"] == 1


@pytest.mark.parametrize("empty", ["(NNP )", "(VVPP )", "($. )", "(unseen )", "()"])
def test_a_tag_without_its_word_is_still_an_error(tmp_path, empty):
    with pytest.raises(InputError, match="holds no word"):
        only_tree(tmp_path, f"(S (NE Ute) (VVPP gesehen) {empty})")


def test_brackets_under_code_are_words_but_other_markup_is_not(tmp_path):
    text = "(NP (CODE <TURN>) (NN salt) (CODE -LSB-) (CODE {) (NN sea) (CODE }) (CODE -RSB-) (CODE {COM:x}))"
    tree = only_tree(tmp_path, text)
    assert tree.words == ("salt", "[", "{", "sea", "}", "]")
    assert tree.tags == ("NN", "-LRB-", "-LRB-", "NN", "-RRB-", "-RRB-")
    assert only_tree(tmp_path, text, drop_labels=("CODE",)).words == ("salt", "sea")
