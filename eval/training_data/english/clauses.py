"""Clauses and verb phrases as the older Penn Treebank brackets them."""

from ..nodes import Node, leaf
from .punctuation import content

CLAUSES = ("S", "SINV", "SQ", "SBARQ")
_CONJUNCTION_PHRASES = (
    *("as well as", "rather than", "instead of", "not to mention", "let alone"),
    *("not only", "not just", "but also", "but not", "but rather", "if not", "and not"),
)
# After these verbs, the object is the subject of the infinitive's S. After "tell" or "ask" it is not.
_TAKES_A_WHOLE_CLAUSE = (
    *("allow", "enabl", "permit", "requir", "caus", "forc", "expect", "want", "order"),
    *("help", "get", "got", "let", "mak", "made"),
)
_FORMS_OF_BE = ("be", "been", "being", "am", "is", "are", "was", "were", "'m", "'s", "'re")
_SENTENCE_ADVERBS = (
    *("only", "actually", "really", "probably", "certainly", "definitely", "apparently", "obviously"),
    *("usually", "generally", "currently", "finally", "already", "simply", "merely", "basically"),
    *("typically", "normally", "recently", "eventually", "essentially", "likely"),
)


def split_conjunction_phrases(node: Node) -> None:
    """Make "and then" a conjunction and an adverb, which belongs to the clause that follows."""
    for child in [child for child in node.children if child.label == "CONJP"]:
        if child.text() in _CONJUNCTION_PHRASES:
            continue
        if len(child.children) == 1 or child.text() == "and / or":
            node.dissolve(child)
        elif child.labels()[0] == "CC" and len(child.children) == 2 and child.children[1].word:
            conjunction, adverb = child.children
            adverb.label = "RB"
            adverb_phrase = Node("ADVP", [adverb], functions=("TMP",) * (adverb.word == "then"))
            following = node.children[node.children.index(child) + 1 :][:1]
            if following and following[0].label == "S":
                following[0].children.insert(0, adverb_phrase)
                node.replace(child, conjunction)
            else:
                node.replace(child, conjunction, adverb_phrase)


def relabel_coordinated_clauses(node: Node) -> None:
    """A statement and a question together are an S, not a UCP."""
    conjuncts = [child for child in content(node) if child.label not in ("CC", "INTJ", "ADVP", "PRN")]
    labels = {child.label for child in conjuncts} - {"FRAG"}
    if node.label == "UCP" and labels and labels <= set(CLAUSES):
        node.label = "S"


def coordinate_with_so(node: Node) -> None:
    """Make "so" a bare conjunction where it starts a sentence or joins two clauses."""
    if node.label not in CLAUSES:
        return
    _raise_result_clause(node)
    children = content(node)
    for before, child in zip([None, *children], children, strict=False):
        follows_clause = before is not None and before.label in CLAUSES
        if _is_so(child) and (before is None or before.label == "CC" or follows_clause):
            node.replace(child, leaf("IN" if follows_clause else "RB", child.leaves()[0].word))
        elif follows_clause and child.label in CLAUSES and child.children[1:] and _is_so(child.children[0]):
            node.replace(child, leaf("IN", child.children.pop(0).leaves()[0].word), child)


def _is_so(node: Node) -> bool:
    return node.label in ("ADVP", "INTJ", "CC", "IN", "RB") and node.text() == "so" and not node.functions


def _raise_result_clause(clause: Node) -> None:
    """In "it rained, so we left", the second clause is no part of the first one's verb phrase."""
    if clause.label != "S" or "NP" not in clause.labels() or content(clause)[-1].label != "VP":
        return
    host = content(clause)[-1]
    end = clause.children.index(host) + 1
    while host.children[-1].label == "VP":
        host = host.children[-1]
    result = host.children[-1]
    if host.labels()[-2:] != [",", "SBAR"] or result.labels()[1:] != ["S"] or not _is_so(result.children[0]):
        return
    if not {"can", "could", "would"} & set(result.text().split()[:5]):  # these mark a purpose
        comma = host.children[-2]
        del host.children[-2:]
        clause.group(0, end, "S")
        clause.children[1:1] = [comma, *result.children]


def unbracket_subordinators(node: Node) -> None:
    """Leave "once", and the "even" of "even if", without a bracket."""
    if node.label != "SBAR" or node.labels()[0] != "ADVP" or len(node.children) < 2:
        return
    adverb = node.children[0]
    if adverb.text() == "once" and node.labels()[1] == "S":
        node.replace(adverb, leaf("IN", adverb.leaves()[0].word))
    elif adverb.text() in ("even", "just") and node.labels()[1] == "IN":
        node.dissolve(adverb)


def join_object_to_infinitive(node: Node) -> None:
    """Make one clause of "us to go" in "allowed us to go"."""
    if node.label == "VP" and node.labels()[1:3] == ["NP", "S"]:
        verb, noun_phrase, clause = node.children[:3]
        is_complement = not noun_phrase.functions and set(clause.functions) <= {"CLR"}
        is_infinitive = clause.labels() == ["VP"] and clause.leaves()[0].label in ("TO", "VB")
        if is_complement and is_infinitive and verb.word.lower().startswith(_TAKES_A_WHOLE_CLAUSE):
            noun_phrase.functions, clause.functions = ("SBJ",), ()
            node.replace(noun_phrase)
            clause.children.insert(0, noun_phrase)


def dissolve_predicate_clauses(node: Node) -> None:
    """Remove the clause that MASC sees round "as text" in "label it as text", and in "make sure that"."""
    if node.label != "VP":
        return
    for child in list(node.children):
        if child.label == "S" and child.labels() == ["PP"]:
            child.children[0].functions = ("CLR",)
            node.dissolve(child)
        elif child.label == "SINV" and child.labels() == ["ADJP", "SBAR"]:
            adjective, statement = child.children
            statement.functions = ()
            node.replace(child, Node("ADJP", [*adjective.children, statement], functions=("PRD",)))


def lower_adverbs(node: Node) -> None:
    """Put an adverb inside the verb phrase that it precedes, wherever the older annotators mostly did."""
    children = content(node)
    for place, (adverb, verb_phrase) in enumerate(zip(children, children[1:], strict=False)):
        if adverb.label != "ADVP" or verb_phrase.label != "VP" or verb_phrase.labels()[0] == "VP":
            continue
        if node.children[node.children.index(adverb) + 1] is not verb_phrase:
            continue
        if _belongs_to_verb(node, children[:place], adverb, verb_phrase.children[0].label):
            node.replace(adverb)
            verb_phrase.children.insert(0, adverb)


def _belongs_to_verb(parent: Node, before: list[Node], adverb: Node, verb_tag: str) -> bool:
    last_word = adverb.leaves()[-1].word.lower()
    is_manner = "MNR" in adverb.functions or (last_word.endswith("ly") and last_word not in _SENTENCE_ADVERBS)
    if parent.label == "S":
        return not before and verb_tag in ("VBG", "VBN")
    if parent.label != "VP" or not before:
        return False
    if before[-1].label == "CC":
        return last_word != "then"
    is_passive = before[0].word.lower() in _FORMS_OF_BE and verb_tag == "VBN"
    return is_manner and (is_passive or before[-1].label == "TO")


def lower_final_adjuncts(node: Node) -> None:
    """Put what follows a verb phrase inside that of the main verb, as in "has (risen by half)"."""
    if node.label not in ("S", "VP") or node.labels().count("VP") != 1 or "CC" in node.labels()[1:]:
        return
    host = node.children[node.labels().index("VP")]
    start, end = node.children.index(host) + 1, node.children.index(content(node)[-1]) + 1
    following = node.children[start:end]
    if all(
        child.label in ("PP", "SBAR", "ADVP", "PRN", ",") or "EXT" in child.functions for child in following
    ):
        del node.children[start:end]
        while host.children[0].word and host.labels()[-1] == "VP":
            host = host.children[-1]
        host.children += following
