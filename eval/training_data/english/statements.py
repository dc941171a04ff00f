"""Find the plain statements inside trees. They are the raw material of all the derived sentences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..nodes import Node, leaf
from .punctuation import PUNCTUATION
from .soundness import FINITE_TAGS

MAX_WORDS = 18
FORMS_OF_BE = ("am", "is", "are", "was", "were")
_FULL_FORMS = {"'m": "am", "'re": "are", "'ve": "have", "'ll": "will"}
_ADJUNCTS = {"TMP", "LOC", "MNR", "ADV", "PRP"}
_NOT_PLAIN = ("PRN", "INTJ", "FRAG", "X", "LST", "SYM", "``", "''", ":", ".", "FW")
# Such a clause may lack a part that stands outside it, as "I lent you" does in "the book I lent you".
_MAY_HAVE_A_GAP = ("NP", "ADJP", "ADVP", "PRN", "SBARQ")


@dataclass
class Statement:
    """A finite clause: its subject, the adverbs before its verb, and its verb phrase."""

    subject: Node
    adverbs: list[Node]
    predicate: Node

    @property
    def verb(self) -> Node:
        """The finite verb."""
        return self.predicate.children[0]

    @property
    def main_phrase(self) -> Node:
        """The verb phrase of the main verb, below any auxiliaries."""
        node = self.predicate
        while (lower := node.child("VP")) and node.children[0].word:
            node = lower
        return node

    def copy(self) -> "Statement":
        """Copy all parts, so that a rule may edit them."""
        return Statement(
            self.subject.copy(), [adverb.copy() for adverb in self.adverbs], self.predicate.copy()
        )

    def clause(self) -> Node:
        """Put the parts under an S."""
        return Node("S", [self.subject, *self.adverbs, self.predicate])


def find_statements(trees: Iterable[Node]) -> list[Statement]:
    """Copy each short, complete clause of the trees, with its first word in the case it has mid-sentence."""
    found = []
    for tree in trees:
        for clause in _complete_clauses(tree):
            statement = _as_statement(clause)
            if statement is not None:
                first = statement.subject.leaves()[0]
                if not first.label.startswith("NNP") and first.word != "I" and not first.word[1:2].isupper():
                    first.word = first.word.lower()
                found.append(statement)
    return found


def _complete_clauses(node: Node) -> Iterator[Node]:
    if node.label in _MAY_HAVE_A_GAP or "TPC" in node.functions and node.label not in ("S", "SINV"):
        return
    if node.label == "SBAR" and (
        node.labels()[0].startswith("WH") or node.leaves()[0].word in ("as", "than")
    ):
        return
    if node.label == "S" and not any("TPC" in child.functions for child in node.children):
        yield node
    for child in node.children:
        yield from _complete_clauses(child)


def _as_statement(clause: Node) -> Statement | None:
    parts = [child for child in clause.children if child.label not in PUNCTUATION]
    subjects = [at for at, part in enumerate(parts) if part.label == "NP" and "SBJ" in part.functions]
    if len(subjects) != 1 or parts[-1].label != "VP" or parts[-1].children[0].label not in FINITE_TAGS:
        return None
    subject, *adverbs, predicate = parts[subjects[0] :]
    if any(adverb.label != "ADVP" for adverb in adverbs) or "CC" in predicate.labels():
        return None
    statement = Statement(subject, adverbs, predicate).copy()
    statement.verb.word = _FULL_FORMS.get(statement.verb.word, statement.verb.word)
    while len(statement.clause().leaves()) > MAX_WORDS:
        if not drop_last_adjunct(statement):
            return None
    whole = statement.clause()
    is_plain = not any(node.label in _NOT_PLAIN for node in whole.walk())
    return statement if is_plain and statement.verb.word.isalpha() and statement.verb.word.islower() else None


def drop_last_adjunct(statement: Statement) -> bool:
    """Remove the main verb's last phrase if it is an optional one, and say whether it was."""
    children = statement.main_phrase.children
    functions = set(children[-1].functions)
    if not functions & _ADJUNCTS or functions & {"PRD", "CLR"}:
        return False
    children.pop()
    while children[-1].label in PUNCTUATION:
        children.pop()
    return True


def as_sentence(tree: Node, mark: str = ".") -> Node:
    """Give a tree a capital letter and, unless `mark` is empty, a final mark."""
    first = next(word for word in tree.leaves() if word.label != "``")
    first.word = first.word[0].upper() + first.word[1:]
    if mark:
        tree.children.append(leaf(".", mark))
    return tree
