"""Bring a tree to the convention of the Penn Treebank II, which most users' own gold trees follow.

MASC, CRAFT and GUM follow newer guidelines, or their own habits. Each rule here removes one difference.
"""

from ..nodes import Node, prune
from . import clauses, modifiers, noun_phrases, words
from .clauses import CLAUSES
from .punctuation import PUNCTUATION, bracket_asides, content, lower_paired_marks, raise_punctuation
from .soundness import TAGS

_DOCUMENT_PARTS = ("CAPTION", "HEADING", "TITLE")


def to_older_penn(tree: Node, *, join_hyphens: bool = True) -> list[Node]:
    """Convert a repaired tree, in place. Return its sentences, or none if it is beyond repair."""
    for node in tree.phrases():
        noun_phrases.attach_complement_clause(node)
        _dissolve_newer_phrases(node)
    for node in tree.phrases():
        node.children = [child for child in node.children if child.label != "-NONE-"]
    prune(tree)
    if not tree.children:
        return []
    words.flatten_compounds(tree, join=join_hyphens)
    words.retag(tree)
    if any(word.label not in TAGS for word in tree.leaves()) or not bracket_asides(tree):
        return []
    raise_punctuation(tree)
    for node in tree.phrases():
        noun_phrases.replace_nominals(node)
    for rule in _PHRASE_RULES:
        for node in tree.phrases():
            rule(node)
    sentences = [_with_root(sentence) for sentence in _split_sentences(tree)]
    for sentence in sentences:
        lower_paired_marks(sentence)
    return sentences


def _dissolve_newer_phrases(node: Node) -> None:
    """References and citations are plain asides. A newer NAC is a stranded conjunct, which had no label."""
    for child in list(node.children):
        is_stranded_conjunct = child.label == "NAC" and child.children[0].label in ("CC", "CONJP")
        if child.label in ("REF", "CIT", *_DOCUMENT_PARTS) or is_stranded_conjunct:
            node.dissolve(child)
        child.functions = tuple(function for function in child.functions if function != "FRM")


def _merge_repeated_bracket(node: Node) -> None:
    """Removing an empty element may leave (NP (NP it))."""
    while node.labels() == [node.label] and node.children[0].children:
        node.functions = node.functions or node.children[0].functions
        node.children = node.children[0].children


_PHRASE_RULES = (
    _merge_repeated_bracket,
    noun_phrases.dissolve_reduced_relative,
    noun_phrases.split_partitive,
    noun_phrases.unbracket_plain_amounts,
    noun_phrases.flatten_titles,
    noun_phrases.flatten_single_conjuncts,
    noun_phrases.unbracket_premodifiers,
    noun_phrases.bracket_head,
    noun_phrases.flatten_postmodifiers,
    modifiers.rebracket_idioms,
    modifiers.unbracket_degree_word,
    modifiers.flatten_compound_adjective,
    modifiers.attach_complement_to_head,
    modifiers.adjoin_comparison,
    clauses.split_conjunction_phrases,
    clauses.relabel_coordinated_clauses,
    clauses.coordinate_with_so,
    clauses.unbracket_subordinators,
    clauses.join_object_to_infinitive,
    clauses.dissolve_predicate_clauses,
    clauses.lower_adverbs,
    clauses.lower_final_adjuncts,
    _merge_repeated_bracket,
)


def _split_sentences(tree: Node) -> list[Node]:
    """Cut a root that only strings whole sentences together."""
    pieces: list[list[Node]] = [[]]
    has_ended = False
    for child in tree.children:
        if has_ended and child.label not in (".", "''"):
            pieces.append([])
            has_ended = False
        pieces[-1].append(child)
        has_ended = has_ended or child.label == "."
    sentences = [Node("ROOT", piece) for piece in pieces]
    are_whole = all(len(content(sentence)) == 1 and content(sentence)[0].children for sentence in sentences)
    return sentences if len(sentences) > 1 and are_whole else [tree]


def _with_root(tree: Node) -> Node:
    """Where a caption or the like holds one phrase and its punctuation, that phrase becomes the root."""
    children = content(tree)
    is_wrapper = tree.label in ("ROOT", "", *_DOCUMENT_PARTS)
    if len(children) == 1 and children[0].children and (is_wrapper or children[0].label == tree.label):
        tree.label, tree.functions = children[0].label, tree.functions or children[0].functions
        tree.dissolve(children[0])
    elif is_wrapper or tree.label == "UCP":
        tree.label = "S" if all(child.label in (*CLAUSES, "CC") for child in children) else "FRAG"
    if tree.label == "VP":
        marks = [at for at, child in enumerate(tree.children) if child.label not in PUNCTUATION]
        tree.group(marks[0], marks[-1] + 1, "VP")
        tree.label = "S"
    return tree
