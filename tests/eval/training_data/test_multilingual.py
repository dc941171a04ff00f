"""Constituents built from dependencies, and real treebanks in the same labels."""

import nltk
import pytest

from eval.training_data.multilingual import build, romance, treebanks
from eval.training_data.multilingual.dependencies import FunctionWords, dependency_yields, read_root
from eval.training_data.multilingual.phrases import Constituents
from eval.training_data.multilingual.running_text import contract_articles, split_compounds
from eval.training_data.nodes import from_tree, parse
from zsp_jax import Tree, read_trees
from zsp_jax.held_out import sentence_key
from zsp_jax.parsing.schemes import scheme_of
from zsp_jax.treebanks.conllu import read_conllu


def conllu(sentence):
    """Make a CoNLL-U sentence of words written as form/TAG/head/relation."""
    words = [word.split("/") for word in sentence.split()]
    rows = [
        f"{n}\t{w}\t_\t{tag}\t_\t_\t{head}\t{rel}\t_\t_\n" for n, (w, tag, head, rel) in enumerate(words, 1)
    ]
    return "".join(rows) + "\n"


def shape(node):
    return node.word or f"[{node.label} {' '.join(map(shape, node.children))}]"


@pytest.fixture
def convert(tmp_path):
    def convert(sentence, order="verb early", *others):
        """The sentence is given twice, since a relative word is known by recurring."""
        path = tmp_path / "sample.conllu"
        path.write_text("".join(map(conllu, [sentence, sentence, *others])), encoding="utf-8")
        roots = [read_root(each) for each in read_conllu(path)]
        return Constituents(order, FunctionWords(roots)).convert(roots[0])

    return convert


SPANISH = (
    "Ana/PROPN/3/nsubj no/ADV/3/advmod habla/VERB/0/root de/ADP/6/case el/DET/6/det barco/NOUN/3/obl "
    "que/PRON/8/obj vendió/VERB/6/acl:relcl ./PUNCT/3/punct"
)
NON_PROJECTIVE = (
    "Ein/DET/2/det Mann/NOUN/3/nsubj kam/VERB/0/root ,/PUNCT/6/punct der/PRON/6/nsubj sang/VERB/2/acl:relcl"
)
CASES = {
    "a relative clause and a negation": (
        "verb early",
        SPANISH,
        "[S [NP Ana] [VP no habla [PP de [NP el barco [SBAR [NP que] [S [VP vendió]]]]]] .]",
    ),
    "a verb at the end of a subordinate clause keeps its objects": (
        "verb second",
        "Er/PRON/2/nsubj sagt/VERB/0/root dass/SCONJ/8/mark sie/PRON/8/nsubj heute/ADV/8/advmod "
        "das/DET/7/det Boot/NOUN/8/obj gekauft/VERB/2/ccomp hat/AUX/8/aux",
        "[S [NP Er] [VP sagt [SBAR dass [S [NP sie] [VP [VP [ADVP heute] [NP das Boot] gekauft] hat]]]]]",
    ),
    "a subject after the auxiliary": (
        "verb second",
        "Morgen/ADV/5/advmod wil/AUX/5/aux ik/PRON/5/nsubj vis/NOUN/5/obj eten/VERB/0/root",
        "[S [ADVP Morgen] wil [NP ik] [VP [NP vis] eten]]",
    ),
    "a subject between the verb and its object leaves the clause flat": (
        "verb early",
        "Chonaic/VERB/0/root Seán/PROPN/1/nsubj an/DET/4/det bád/NOUN/1/obj",
        "[S Chonaic [NP Seán] [NP an bád]]",
    ),
    "a postposition and a final verb": (
        "verb last",
        "Ali/PROPN/5/nsubj Ayşe/PROPN/5/obl için/ADP/2/case balık/NOUN/5/obj aldı/VERB/0/root",
        "[S [NP Ali] [VP [PP [NP Ayşe] için] [NP balık] aldı]]",
    ),
    "the copula heads the verb phrase": (
        "verb early",
        "El/DET/2/det mar/NOUN/5/nsubj está/AUX/5/cop muy/ADV/5/advmod frío/ADJ/0/root",
        "[S [NP El mar] [VP está [ADJP muy frío]]]",
    ),
    "a predicate before the copula": (
        "verb early",
        "El/DET/2/det plan/NOUN/0/root es/AUX/2/cop ganar/VERB/2/csubj",
        "[S [NP El plan] [VP es [S [VP ganar]]]]",
    ),
    "verbs that share a subject": (
        "verb early",
        "Ana/PROPN/2/nsubj canta/VERB/0/root y/CCONJ/4/cc toca/VERB/2/conj jazz/NOUN/4/obj",
        "[S [NP Ana] [VP [VP canta] y [VP toca [NP jazz]]]]",
    ),
    "a number with its modifiers": (
        "verb early",
        "Más/ADV/3/advmod de/ADP/3/case 90/NUM/4/nummod barcos/NOUN/5/nsubj salieron/VERB/0/root",
        "[S [NP [QP Más de 90] barcos] [VP salieron]]",
    ),
    "a closing mark stays with its partner": (
        "verb early",
        "Vi/VERB/0/root o/DET/4/det «/PUNCT/4/punct Sagres/PROPN/1/obj »/PUNCT/4/punct ./PUNCT/1/punct",
        "[S [VP Vi [NP o « Sagres »]] .]",
    ),
    "the Chinese linker": (
        "verb early",
        "我/PRON/3/nmod 的/PART/1/case 船/NOUN/4/nsubj 走/VERB/0/root",
        "[S [NP [NP 我] 的 船] [VP 走]]",
    ),
    "a relative clause that is cut off from its noun": (
        "verb second",
        NON_PROJECTIVE,
        "[S [NP Ein Mann] [VP kam , [SBAR [NP der] [S [VP sang]]]]]",
    ),
}


@pytest.mark.parametrize(("order", "sentence", "expected"), CASES.values(), ids=CASES)
def test_constituents_by_rule(convert, order, sentence, expected):
    assert shape(convert(sentence, order)) == expected


def test_a_preposition_before_an_infinitive_heads_a_pp_whatever_its_tag(convert):
    sentence = "Saiu/VERB/0/root sem/SCONJ/3/mark pagar/VERB/1/advcl"
    assert shape(convert(sentence)) == "[S [VP Saiu [SBAR sem [S [VP pagar]]]]]"
    with_nouns = ["sem/ADP/2/case sal/NOUN/0/root"] * 3
    assert shape(convert(sentence, "verb early", *with_nouns)) == "[S [VP Saiu [PP sem [S [VP pagar]]]]]"


def test_words_are_respelt_as_in_running_text(convert):
    tree = convert(SPANISH)
    contract_articles(tree, "es")
    assert "[PP del [NP barco [SBAR" in shape(tree)
    tree = parse("(NP (PROPN Nueva_York) (SYM _))")
    split_compounds(tree)
    assert str(tree) == "(NP (PROPN Nueva) (PROPN York) (SYM _))"


@pytest.mark.parametrize(
    ("convert_tree", "tree", "expected"),
    [
        (
            romance.french,
            "(SENT (VN (CLS-SUJ Il) (V voit)) (NP-OBJ (DET le) (NC port) (VPpart (VPP bâti) (PP (P en) "
            "(NP (NC 1900)))) (Srel (NP-SUJ (PROREL qui)) (VN (V dort)))) (PONCT .))",
            "[S [NP Il] [VP voit [NP le port [VP bâti [PP en [NP 1900]]] [SBAR [NP qui] [S [VP dort]]]]] .]",
        ),
        (
            romance.spanish,
            "(sentence (sn (grup.nom (np00000 Ana))) (grup.verb (vmip3s0 dice)) (S (conj (cs que)) "
            "(sn (grup.nom (pp3msa00 lo))) (grup.verb (vaip3s0 ha) (vmp00sm visto))) (fp .))",
            "[S [NP Ana] [VP dice [SBAR que [S [VP [NP lo] ha visto]]]] .]",
        ),
        (
            treebanks.english,
            "(SBARQ (WHNP (WP Who)) (SQ (VP (VBD gave) (PRT (RP up)))) (. ?))",
            "[S [NP Who] [S [VP gave up]] ?]",
        ),
        (
            treebanks.indonesian,
            "(NP (NP (NNO kapal)) (SBAR (PRR yang) (VP (VBI tenggelam))))",
            "[NP [NP kapal] [SBAR yang [S [VP tenggelam]]]]",
        ),
        (
            treebanks.japanese,
            "(IP-MAT (PP (IP-ADV (VB 降る)) (P が)) (PP (NP (N 船)) (P は)) (VB 出る) (PU 。))",
            "[S [SBAR [S 降る] が] [PP [NP 船] は] 出る 。]",
        ),
    ],
    ids=["French", "Spanish", "English", "Indonesian", "Japanese"],
)
def test_real_treebanks_get_the_common_labels(convert_tree, tree, expected):
    is_read_flat = convert_tree in (treebanks.indonesian, treebanks.japanese)  # their labels stay whole
    node = from_tree(Tree.from_nltk(nltk.Tree.fromstring(tree))) if is_read_flat else parse(tree)
    assert shape(convert_tree(node)) == expected


@pytest.mark.parametrize("sentence", [SPANISH, NON_PROJECTIVE])
def test_yields_have_the_spans_that_are_scored(tmp_path, sentence):
    (tmp_path / "gold.conllu").write_text(conllu(sentence), encoding="utf-8")
    (root,) = map(read_root, read_conllu(tmp_path / "gold.conllu"))
    (tmp_path / "ours.trees").write_text(
        str(dependency_yields(root, FunctionWords([root]))), encoding="utf-8"
    )
    (gold,), (ours,) = read_trees(tmp_path / "gold.conllu"), read_trees(tmp_path / "ours.trees")
    assert (ours.words, ours.spans) == (gold.words, gold.spans)


def test_the_files_hold_no_excluded_sentence_and_are_known_by_their_scheme(tmp_path):
    names = [f"Ana{number}" for number in range(30)]
    sentences = [conllu(SPANISH.replace("Ana", name)) for name in names + names[:5]]
    (tmp_path / "es.conllu").write_text("".join(sentences), encoding="utf-8")
    excluded = {sentence_key("ANA7 no habla de el barco que vendió")}
    subjects = {}
    for treebank in build.from_dependencies("es-ud", [tmp_path / "es.conllu"], excluded):
        treebank.write(tmp_path)
        trees = list(read_trees(tmp_path / f"{treebank.name}.trees"))
        assert treebank.name.endswith(scheme_of(trees))
        subjects[treebank.name] = sorted(tree.words[0] for tree in trees)
    assert subjects["multi/dev/es-ud.dependency"] == subjects["multi/dev/es-ud.constituency"]
    for scheme in ("dependency", "constituency"):
        both = subjects[f"multi/dev/es-ud.{scheme}"] + subjects[f"multi/train/es-ud.{scheme}"]
        assert sorted(both) == sorted(set(names) - {"Ana7"})


def test_no_treebank_is_of_a_language_that_is_measured_as_unseen():
    names = [*build.UD_LANGUAGES.split(), *build.UD_DEV_FILES, *(real.name for real in build.REAL_TREEBANKS)]
    assert {name.partition("-")[0] for name in names}.isdisjoint({"de", "eu", "he", "hu", "pl"})
