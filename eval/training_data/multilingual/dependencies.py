"""Dependency trees as nested words, and the phrases of the dependency scheme."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from zsp_jax import Tree
from zsp_jax.treebanks.conllu import ConlluSentence

from ..nodes import Node, from_tree

SUBJECTS = ("nsubj", "csubj")
_PHRASE_OF_TAG = {"ADJ": "ADJP", "ADV": "ADVP", "PART": "ADVP", "NUM": "NP", "INTJ": "INTJ", "ADP": "PP"}


@dataclass(eq=False)
class Word:
    """`relation` is the universal one, and `subtype` what follows its colon. `dependents` are in order."""

    position: int
    form: str
    tag: str
    relation: str
    subtype: str
    dependents: list["Word"] = field(default_factory=list)

    def subtree(self) -> list["Word"]:
        """List this word and all that depend on it, in the sentence's order."""
        words = [self, *(word for dependent in self.dependents for word in dependent.subtree())]
        return sorted(words, key=lambda word: word.position)

    def has(self, *relations: str) -> bool:
        """Say whether a dependent has one of these relations."""
        return any(dependent.relation in relations for dependent in self.dependents)

    def is_predicate(self) -> bool:
        """Say whether this word heads a clause."""
        is_verb = self.tag in ("VERB", "AUX") and self.relation not in ("amod", "compound", "nmod")
        is_nominalised = self.has("det") and not self.has("aux", "obj")  # Dutch "het sprinten"
        return (is_verb and not is_nominalised) or self.has(*SUBJECTS, "cop")

    def phrase_label(self) -> str:
        """Name the phrase of a word that heads no clause."""
        if self.tag == "NUM" and self.relation == "nummod":
            return "QP"
        if self.tag == "VERB" and self.relation == "amod":
            return "ADJP"
        is_argument = self.relation in (*SUBJECTS, "obj", "iobj", "nmod", "appos") or self.has("det", "clf")
        is_date = self.relation == "obl" and self.has("flat", "nmod")  # Russian's is headed by an ordinal
        return "NP" if (is_argument or is_date) and self.tag != "ADV" else _PHRASE_OF_TAG.get(self.tag, "NP")


def read_root(sentence: ConlluSentence) -> Word | None:
    """Link a sentence's words, and return its root, or None if it has several."""
    words = []
    for position, row in enumerate(sentence.rows):
        relation, _, subtype = row.deprel.partition(":")
        words.append(Word(position, row.form, row.upos, relation, subtype))
    roots: list[Word] = []
    for word, row in zip(words, sentence.rows, strict=True):
        (roots if row.head == "0" else words[int(row.head) - 1].dependents).append(word)
    return roots[0] if len(roots) == 1 else None


def make_projective(root: Word) -> None:
    """Reattach each word that is cut off from its head to a higher word, until no phrase has a gap."""
    heads = {dependent: word for word in root.subtree() for dependent in word.dependents}
    while crossing := [word for word, head in heads.items() if _is_cut_off(word, head)]:
        word = min(crossing, key=lambda word: abs(word.position - heads[word].position))
        heads[word].dependents.remove(word)
        heads[word] = heads[heads[word]]
        heads[word].dependents = sorted([*heads[word].dependents, word], key=lambda word: word.position)


def _is_cut_off(word: Word, head: Word) -> bool:
    first, last = sorted((word.position, head.position))
    return last - first > 1 and not set(range(first, last)) <= {below.position for below in head.subtree()}


class FunctionWords:
    """Learns a language's relative words and adpositions from how its treebank uses them."""

    def __init__(self, roots: Iterable[Word]) -> None:
        everywhere: Counter[tuple[str, str]] = Counter()
        opening: Counter[tuple[str, str]] = Counter()
        self._relations: Counter[tuple[str, str]] = Counter()
        for word in (word for root in roots for word in root.subtree()):
            everywhere[_entry(word)] += 1
            self._relations[word.form.lower(), word.relation] += 1
            if word.relation == "acl" and (first := _opener(word)) is not word:
                opening[_entry(first)] += first.tag in ("PRON", "DET", "ADV")
        # A relative word opens a noun's clause in at least a quarter of its uses.
        self._relatives = {entry for entry, count in opening.items() if 4 * count >= everywhere[entry] > 1}

    def is_adposition(self, word: Word) -> bool:
        """Say whether a word goes with nouns more often than with clauses, whatever its tag is here."""
        form = word.form.lower()
        return self._relations[form, "case"] > self._relations[form, "mark"]

    def is_relative(self, dependent: Word) -> bool:
        """Say whether a phrase starts with a relative word, or has one for its head as "the which" does."""
        return not dependent.is_predicate() and bool(
            {_entry(_opener(dependent)), _entry(dependent)} & self._relatives
        )


def _entry(word: Word) -> tuple[str, str]:
    return word.form.lower(), word.tag


def _opener(head: Word) -> Word:
    """Find a subtree's first word, past punctuation, prepositions and an article before a pronoun."""
    for word in head.subtree():
        is_article = word.tag == "DET" and any(
            word in other.dependents and other.tag == "PRON" for other in head.subtree()
        )
        if word.tag not in ("PUNCT", "ADP", "CCONJ") and not is_article:
            return word
    return head


def dependency_yields(root: Word, function_words: FunctionWords) -> Node:
    """Make a phrase of each subtree of several words that has no gap, as `zsp evaluate` does with CoNLL-U."""
    words = root.subtree()
    phrases = []
    for head in words:
        below = head.subtree()
        start, end = below[0].position, below[-1].position + 1
        if head is root or 1 < len(below) == end - start:
            phrases.append(((start, end), _yield_label(head, function_words)))
    phrases.sort(key=lambda phrase: (phrase[0][0], -phrase[0][1]))
    spans, labels = zip(*phrases, strict=True)
    return from_tree(
        Tree(tuple(word.form for word in words), spans, labels, tuple(word.tag for word in words))
    )


def _yield_label(head: Word, function_words: FunctionWords) -> str:
    dependents = [word for word in head.dependents if word.relation not in ("punct", "cc")]
    if not head.is_predicate():
        has_adposition = any(word.relation == "case" and word.tag != "PART" for word in dependents)
        return "PP" if has_adposition else head.phrase_label()
    is_relative = bool(dependents) and function_words.is_relative(dependents[0])
    has_subordinator = any(word.relation == "mark" and word.tag != "PART" for word in dependents)
    return "SBAR" if head.relation != "root" and (is_relative or has_subordinator) else "S"
