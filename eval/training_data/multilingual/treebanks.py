"""Bring the English, Indonesian and Japanese treebanks to the common labels and tags."""

from zsp_jax.trees.tree import category

from ..nodes import Node, table
from .tidying import tidy

_ENGLISH_LABELS = table(
    "S: S SQ SINV SBARQ; SBAR: SBAR; NP: NP WHNP NAC; VP: VP RRC; PP: PP WHPP; ADJP: ADJP WHADJP; "
    "ADVP: ADVP WHADVP; QP: QP; PRN: PRN; INTJ: INTJ; FRAG: FRAG"
)
_ENGLISH_TAGS = table(
    "NOUN: NN NNS; PROPN: NNP NNPS; ADJ: JJ JJR JJS; ADV: RB RBR RBS WRB; PRON: PRP PRP$ WP WP$ EX; "
    "NUM: CD LS; CCONJ: CC; INTJ: UH; AUX: MD; PART: POS; SYM: $ # SYM; DET: DT PDT WDT; ADP: IN RP TO; "
    "VERB: VB VBD VBG VBN VBP VBZ"
) | dict.fromkeys((".", ",", ":", "``", "''", "-LRB-", "-RRB-"), "PUNCT")
_ENGLISH_COPULAS = ("be", "been", "being", "am", "is", "are", "was", "were", "'m", "'s", "'re")
_INDONESIAN_LABELS = _ENGLISH_LABELS | {"CP": "SBAR", "RPN": "SBAR"}
_INDONESIAN_TAGS = table(
    "NOUN: NNO; PROPN: NNP; VERB: VBI VBT VBP; ADP: PPO; ADV: ADV; ADJ: ADJ; NUM: NUM; CCONJ: CCN; "
    "SCONJ: CSN; DET: ART KUA; PRON: PRN PRR PRK PRI; PUNCT: PUN; AUX: TAME VBL; PART: NEG PAR; SYM: SYM; "
    "INTJ: INT"
)
_JAPANESE_LABELS = table(
    "S: IP multi; SBAR: CP; NP: NP NML; PP: PP; ADJP: ADJP; ADVP: ADVP; QP: NUMCLP; PRN: PRN; FRAG: FRAG; "
    "INTJ: INTJP"
)
_JAPANESE_TAGS = table(
    "NOUN: N CL FN Q QN; PROPN: NPR; VERB: VB; AUX: AX AXD PASS PASS2 NEG VB0 VB2 VB3 MD; ADJ: ADJI ADJN; "
    "ADV: ADV WADV; PRON: PRO WPRO; NUM: NUM WNUM; DET: D WD PNL; CCONJ: CONJ; ADP: P; INTJ: INTJ; SYM: SYM; "
    "PUNCT: PU -LRB- -RRB- QUOT"
)


def english(tree: Node) -> Node:
    """Convert a tree in the older Penn style."""
    for node in tree.phrases():
        for word in [child for child in node.children if child.word]:
            word.label = _english_tag(word, node)
    return _relabel(tree, _ENGLISH_LABELS)


def _english_tag(word: Node, parent: Node) -> str:
    tag = _ENGLISH_TAGS.get(word.label, "X")
    if tag == "VERB":
        takes_verb_phrase = "VP" in parent.labels() and "CC" not in parent.labels()
        return "AUX" if takes_verb_phrase or word.word.lower() in _ENGLISH_COPULAS else tag
    if (word.label == "TO" and parent.label == "VP") or word.word.lower() in ("not", "n't"):
        return "PART"
    if word.label == "IN" and parent.label in ("SBAR", "S"):
        return "SCONJ"
    return "PRON" if tag == "DET" and len(parent.children) == 1 else tag


def indonesian(tree: Node) -> Node:
    """Convert an ICON tree. Its subordinate clauses get the S that they often lack."""
    for word in tree.leaves():
        word.label = _INDONESIAN_TAGS.get(word.label, "X")
    tree = _relabel(tree, _INDONESIAN_LABELS)
    for node in tree.phrases():
        if node.label == "SBAR" and "VP" in node.labels() and "S" not in node.labels():
            node.group(1 if node.children[0].word else 0, len(node.children), "S")
    return tree


def japanese(tree: Node) -> Node:
    """Convert a Keyaki tree. Its clauses stay flat, since a Japanese subject may stand anywhere."""
    for node in tree.phrases():
        for before, word in zip([None, *node.children], node.children, strict=False):
            if word.word:
                follows_verb = before is not None and category(before.label) in ("IP", "VERB", "AUX")
                tag = _JAPANESE_TAGS.get(category(word.label).partition(";")[0], "X")
                word.label = "SCONJ" if tag == "ADP" and follows_verb else tag
        if category(node.label) == "PP" and node.labels()[0].startswith("IP-ADV"):
            node.label = "CP"  # a clause and its conjunctive particle
    return _relabel(tree, _JAPANESE_LABELS)


def _relabel(tree: Node, labels: dict[str, str]) -> Node:
    """A phrase without a common label loses its bracket."""
    for node in tree.phrases():
        node.label, node.functions = labels.get(category(node.label).partition(";")[0], ""), ()
        for child in [child for child in node.children if not child.label]:
            node.dissolve(child)
    tree.label = tree.label or "FRAG"
    return tidy(tree)
