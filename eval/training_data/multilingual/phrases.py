"""Build constituents from Universal Dependencies' relations.

A noun phrase is flat, with its modifiers inside, as in the French, Spanish and Japanese treebanks. An
adposition takes an NP, a subordinator or relative word takes an S, and a verb heads a VP.
"""

from itertools import takewhile

from ..nodes import Node, leaf
from .clauses import Part, Role, WordOrder, build_clause, without_empty_subject
from .dependencies import SUBJECTS, FunctionWords, Word, make_projective
from .tidying import tidy

# These words get no phrase of their own, and the first kinds not even when they have dependents.
_PARTS_OF_A_WORD = ("fixed", "flat", "compound", "goeswith", "case", "mark", "cc", "punct", "aux", "cop")
_BARE_WHEN_ALONE = ("det", "clf", "nummod", "amod", "expl")
_IN_A_NOUN_PHRASE = (
    *("det", "clf", "nummod", "amod", "nmod", "acl"),
    *("appos", "case", "compound", "flat", "fixed"),
)
_IN_AN_ADJECTIVE_PHRASE = (*_IN_A_NOUN_PHRASE, "obl", "obj", "xcomp", "ccomp")
_INFINITIVE_MARKERS = ("te", "å", "to")
_SUBORDINATING_ADPOSITIONS = ("om", "als", "som")
_NEGATIONS = ("no", "não", "non", "nicht", "niet", "nie", "inte", "ikke", "ikkje")  # tagged as adverbs
_ROLES: dict[str, Role] = {
    **dict.fromkeys(SUBJECTS, "subject"),
    **dict.fromkeys(("aux", "cop"), "auxiliary"),
    **dict.fromkeys(("obj", "iobj", "xcomp", "ccomp", "expl", "compound", "fixed", "flat"), "complement"),
    **dict.fromkeys(("vocative", "dislocated", "cc"), "aside"),
    "punct": "punctuation",
}


class Constituents:
    """Converts the dependency trees of one language."""

    def __init__(self, order: WordOrder, function_words: FunctionWords) -> None:
        self._order = order
        self._function_words = function_words

    def convert(self, root: Word) -> Node:
        """Build the tree of a sentence, whose words are first reattached so that no phrase has a gap."""
        make_projective(root)
        nodes = self._nodes(root)
        main = next((node for node in nodes if node.children), nodes[0])
        tree = Node(main.label if main.children else "FRAG", nodes)
        if main.children:
            tree.dissolve(main)
        return tidy(tree)

    def _nodes(self, word: Word) -> list[Node]:
        """Build a word's phrase, between the punctuation and conjunction that hang from its edges."""
        if _has_no_phrase(word):
            return _leaves([word])
        if word.relation == "nummod" and not word.has("nmod", "acl", "appos"):
            return [Node("QP", _leaves([word]))]
        dependents = list(word.dependents)
        left, right = _sides(word, dependents)
        before = list(takewhile(lambda dependent: dependent.relation in ("punct", "cc"), left))
        after = list(takewhile(_closes_a_phrase, reversed(right)))
        dependents = dependents[len(before) : len(dependents) - len(after)]
        phrase = self._phrase(word, dependents)
        if word.relation == "acl" and not word.subtype and self._order != "verb last":
            phrase = without_empty_subject(phrase)  # a participle after its noun
        return [*_leaves(before), phrase, *_leaves(after[::-1])]

    def _all_nodes(self, words: list[Word]) -> list[Node]:
        return [node for word in words for node in self._nodes(word)]

    def _phrase(self, head: Word, dependents: list[Word], *, may_be_clause: bool = True) -> Node:
        """Build the phrase of a head with some of its dependents, from the outside in."""
        is_clause = may_be_clause and head.is_predicate()
        conjuncts = _conjuncts(head, dependents)
        if marked := self._marked_phrase(head, dependents, conjuncts, is_clause):
            return marked
        shares_subject = is_clause and all(
            word.is_predicate() and not self._opens_clause(word) for word in conjuncts
        )
        if conjuncts and not (shares_subject and head.has(*SUBJECTS) and dependents[-1] is conjuncts[-1]):
            return self._coordination(head, dependents, conjuncts, is_clause)
        if is_clause:
            return self._clause(head, dependents, conjuncts)
        before, after = _sides(head, dependents)
        children = [*self._all_nodes(before), leaf(head.tag, head.form), *self._all_nodes(after)]
        node = Node(head.phrase_label(), children)
        for child in children:
            if child.label == "ADVP" and len(child.children) == 1:
                node.dissolve(child)
        return node

    def _marked_phrase(
        self, head: Word, dependents: list[Word], conjuncts: list[Word], is_clause: bool
    ) -> Node | None:
        """Take an adposition, subordinator or relative phrase off an edge, unless a conjunct has one too."""
        before, after = _sides(head, dependents)
        markers = [word for word in dependents if self._is_marker(word, head, is_clause)]
        opener = next((word for word in before if word.relation != "advmod" or word in markers), None)
        is_stranded = is_clause and after and after[-1].tag == "ADP" and self._order != "verb last"
        if after and after[-1] in markers and not is_stranded:
            marker, outer = after[-1], after[-1:]
        elif opener in markers and opener and not any(self._has_opener(word) for word in conjuncts):
            marker, outer = opener, before[: before.index(opener) + 1]
        else:
            return None
        inner = self._phrase(
            head, [word for word in dependents if word not in outer], may_be_clause=is_clause
        )
        nodes = self._all_nodes(outer)
        children = [inner, *nodes] if marker in after else [*nodes, inner]
        node = Node("SBAR" if is_clause and not self._is_adposition(marker, head) else "PP", children)
        is_second_marker = inner.label == node.label and any(child.word for child in inner.children)
        if is_second_marker and not {"CCONJ", "PUNCT"} & set(inner.labels()):
            node.dissolve(inner)  # as in "out of", or round a Chinese noun
        return node

    def _is_adposition(self, marker: Word, verb: Word) -> bool:
        """Portuguese tags the "por" of "por ter feito" as a subordinator, where Spanish has an adposition."""
        if marker.relation not in ("case", "mark") or marker.form.lower() in _SUBORDINATING_ADPOSITIONS:
            return False
        has_subordinator = sum(word.relation == "mark" for word in verb.dependents) > 1
        may_be_nominal = has_subordinator or not verb.has(*SUBJECTS)
        last = marker.subtree()[-1]  # as in "depois de"
        is_preposition = last.position < verb.position and self._function_words.is_adposition(last)
        return marker.tag == "ADP" or (may_be_nominal and is_preposition)

    def _is_marker(self, word: Word, head: Word, is_clause: bool) -> bool:
        if word.relation == "case":
            belongs_to_predicate = is_clause and head.tag != "VERB"
            return word.tag != "PART" and not belongs_to_predicate
        if word.relation == "mark":
            if word.subtype.startswith("rel"):
                return is_clause  # Chinese "的" also follows adjectives
            is_particle = word.tag in ("PART", "ADV") and not word.has("fixed")
            is_connective = head.relation == "root"  # Chinese "但"
            return not (is_particle or is_connective or word.form.lower() in _INFINITIVE_MARKERS)
        is_subordinate = is_clause and head.relation not in ("root", "parataxis")
        return is_subordinate and word is _first_phrase(head) and self._function_words.is_relative(word)

    def _has_opener(self, conjunct: Word) -> bool:
        first = _first_phrase(conjunct)
        return first is not None and self._is_marker(first, conjunct, conjunct.is_predicate())

    def _opens_clause(self, conjunct: Word) -> bool:
        return conjunct.has(*SUBJECTS) or conjunct.relation == "parataxis" or self._has_opener(conjunct)

    def _coordination(
        self, head: Word, dependents: list[Word], conjuncts: list[Word], is_clause: bool
    ) -> Node:
        split = dependents.index(conjuncts[0])
        while (
            split
            and dependents[split - 1].relation == "cc"
            and dependents[split - 1].position > head.position
        ):
            split -= 1  # some treebanks hang the conjunction from the first conjunct
        first = self._phrase(head, dependents[:split], may_be_clause=is_clause)
        node = Node(first.label, [first, *self._all_nodes(dependents[split:])])
        phrases = [child for child in node.children if child.children]
        if all(len(child.children) == 1 and child.children[0].word for child in phrases):
            for child in phrases:
                node.dissolve(child)
        elif all(child.label == "S" and child.labels() == ["VP"] for child in phrases):
            for child in phrases:
                node.dissolve(child)
            return Node("S", [Node("VP", node.children)])
        return node

    def _clause(self, head: Word, dependents: list[Word], conjuncts: list[Word]) -> Node:
        split = dependents.index(conjuncts[0]) if conjuncts else len(dependents)
        more = [without_empty_subject(node) for node in self._all_nodes(dependents[split:])]
        own = [] if head.tag in ("VERB", "AUX") else _inside_predicate(head, dependents[:split])
        if head.tag in ("VERB", "AUX"):
            predicate = leaf(head.tag, head.form)
        else:
            predicate = self._phrase(head, own, may_be_clause=False)
        before, after = _sides(head, [word for word in dependents[:split] if word not in own])
        parts = [*self._parts(head, before), Part(predicate, "verb"), *self._parts(head, after)]
        if self._order == "verb early" and any(word.relation == "cop" for word in after):
            parts = _with_predicate_as_subject(parts)
        return build_clause(parts, self._order, more)

    def _parts(self, head: Word, words: list[Word]) -> list[Part]:
        parts = []
        for word in words:
            role = self._role(head, word)
            for node in self._nodes(word):
                parts.append(Part(node, "punctuation" if node.label == "PUNCT" else role))
        return parts

    def _role(self, head: Word, word: Word) -> Role:
        is_before = word.position < head.position
        is_set_off = word.subtree()[-1].tag == "PUNCT"
        if is_before and word.relation in ("advcl", "ccomp") and is_set_off and self._order != "verb last":
            return "aside"
        if word.relation == "expl" and not word.subtype and self._order == "verb second":
            return "subject"
        if word.relation == "nsubj" and word.form.lower() == "se" and not is_before:
            return "complement"  # the impersonal clitic of Portuguese
        if word.relation == "csubj" and not is_before and head.has("expl"):
            return "complement"  # the real subject, put last
        is_particle = word.tag == "PART" or word.form.lower() in _INFINITIVE_MARKERS or _is_negation(word)
        return "complement" if is_particle and is_before else _ROLES.get(word.relation, "adjunct")


def _is_negation(word: Word) -> bool:
    is_particle = word.tag in ("PART", "AUX", "SYM") or word.form.lower() in _NEGATIONS
    return is_particle and word.relation in ("advmod", "discourse")


def _has_no_phrase(word: Word) -> bool:
    if word.relation in _PARTS_OF_A_WORD:
        return not word.has("conj", "acl", "obj", "obl", "ccomp", "xcomp", "nmod", "case", *SUBJECTS)
    is_possessive_pronoun = word.subtype == "poss" and word.tag == "PRON"
    is_alone = all(dependent.relation in ("fixed", "punct", "clf") for dependent in word.dependents)
    return is_alone and (word.relation in _BARE_WHEN_ALONE or is_possessive_pronoun or _is_negation(word))


def _closes_a_phrase(word: Word) -> bool:
    """Chinese "的" links a noun phrase to the next, and is part of neither."""
    return word.relation in ("punct", "cc") or (word.relation == "case" and word.tag == "PART")


def _with_predicate_as_subject(parts: list[Part]) -> list[Part]:
    """In "lo importante es ganar", UD makes the first phrase the predicate. Treebanks make it the subject."""
    roles = [part.role for part in parts]
    predicate = roles.index("verb")
    if "subject" not in roles[predicate:] or parts[predicate].node.label != "NP":
        return parts
    swapped: dict[Role, Role] = {"verb": "subject", "subject": "verb"}
    return [Part(part.node, swapped.get(part.role, part.role)) for part in parts]


def _leaves(words: list[Word]) -> list[Node]:
    return [leaf(below.tag, below.form) for word in words for below in word.subtree()]


def _sides(head: Word, dependents: list[Word]) -> tuple[list[Word], list[Word]]:
    before = [word for word in dependents if word.position < head.position]
    return before, dependents[len(before) :]


def _first_phrase(head: Word) -> Word | None:
    before, _ = _sides(head, head.dependents)
    return next((word for word in before if word.relation not in ("punct", "cc")), None)


def _conjuncts(head: Word, dependents: list[Word]) -> list[Word]:
    """List the later conjuncts. A clause that is only set beside another, at its end, counts as one."""
    _, after = _sides(head, dependents)
    conjuncts = [word for word in after if word.relation == "conj"]
    if after and after[-1].relation == "parataxis" and head.is_predicate() and after[-1].is_predicate():
        conjuncts.append(after[-1])
    is_copular = head.is_predicate() and head.tag not in ("VERB", "AUX")
    return [word for word in conjuncts if word.is_predicate() or not is_copular]


def _inside_predicate(head: Word, dependents: list[Word]) -> list[Word]:
    """List the dependents of a predicate noun or adjective that are in its phrase, not in the clause."""
    before, after = _sides(head, dependents)
    is_noun = head.tag not in ("ADJ", "ADV")
    on_the_left = _IN_A_NOUN_PHRASE if is_noun else (*_IN_A_NOUN_PHRASE, "advmod")
    on_the_right = (*(_IN_A_NOUN_PHRASE if is_noun else _IN_AN_ADJECTIVE_PHRASE), "conj")
    inside: list[Word] = []
    for side, relations in ((before[::-1], on_the_left), (after, on_the_right)):
        for word in side:
            if word.relation not in (*relations, "punct") or word.tag == "PART" and word.relation == "advmod":
                break
            inside.append(word)
            if word.relation == "advmod":
                break  # one degree word; further adverbs modify the clause
    return sorted(inside, key=lambda word: word.position)
