"""Build a clause with a verb phrase from its parts, in whatever order the language has them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..nodes import Node

Role = Literal["subject", "verb", "auxiliary", "complement", "adjunct", "aside", "punctuation"]
WordOrder = Literal["verb early", "verb second", "verb last"]


class Part(NamedTuple):
    """A daughter of a flat clause. The "verb" is the main verb, or the predicate that goes with a copula."""

    node: Node
    role: Role


def build_clause(parts: Sequence[Part], order: WordOrder, more_verb_phrases: Sequence[Node] = ()) -> Node:
    """Put the parts under an S, and the verb and what is beside it, up to the subject, under a VP.

    A clause stays flat where its subject parts the verb from its complements. `more_verb_phrases` are
    further conjuncts that share the subject, with their conjunctions.
    """
    nodes = [part.node for part in parts]
    span = _verb_phrase_span(parts, order)
    if span is None:
        return Node("S", [*nodes, *more_verb_phrases])
    start, end = span
    verb_phrase = _verb_phrase(parts[start:end], order)
    if more_verb_phrases and end == len(parts):
        return Node("S", [*nodes[:start], Node("VP", [verb_phrase, *more_verb_phrases])])
    return Node("S", [*nodes[:start], verb_phrase, *nodes[end:], *more_verb_phrases])


def _verb_phrase_span(parts: Sequence[Part], order: WordOrder) -> tuple[int, int] | None:
    roles = [part.role for part in parts]
    if "verb" not in roles:
        return None
    verb = roles.index("verb")
    barriers = [at for at, role in enumerate(roles) if role in ("subject", "aside")]
    first = max((at + 1 for at in barriers if at < verb), default=0)
    end = min((at for at in barriers if at > verb), default=len(roles))
    if roles[end : end + 1] == ["subject"] and ("complement" in roles[end:] or order == "verb second"):
        return None

    start = min(at for at in range(first, verb + 1) if roles[at] in ("verb", "auxiliary", "complement"))
    takes_adjuncts = order == "verb last" or "subject" in roles[:first] or "auxiliary" in roles[:first]
    if order == "verb second" and set(roles[verb + 1 :]) <= {"auxiliary"}:
        takes_adjuncts = True  # a subordinate clause, with its verb last
    while takes_adjuncts and start > first and roles[start - 1] == "adjunct":
        start -= 1
    while roles[end - 1] == "punctuation":
        end -= 1
    has_verb = any(part.node.label in ("VERB", "AUX") for part in parts[start:end])
    return (start, end) if has_verb else None


def _verb_phrase(parts: Sequence[Part], order: WordOrder) -> Node:
    """A Germanic auxiliary takes a VP, as an English one does. Elsewhere it is a sister of the main verb."""
    verbs = sum(part.node.label in ("VERB", "AUX") for part in parts)
    if order == "verb second" and verbs > 1:
        if parts[0].role == "auxiliary" and parts[0].node.label == "AUX":
            return Node("VP", [parts[0].node, _verb_phrase(parts[1:], order)])
        if parts[-1].role == "auxiliary" and parts[-1].node.label == "AUX":
            return Node("VP", [_verb_phrase(parts[:-1], order), parts[-1].node])
    return Node("VP", [part.node for part in parts])


def without_empty_subject(clause: Node) -> Node:
    """Return the verb phrase of a clause that holds nothing else, and otherwise the clause."""
    return clause.children[0] if clause.label == "S" and clause.labels() == ["VP"] else clause
