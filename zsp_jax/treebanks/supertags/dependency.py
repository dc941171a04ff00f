"""Dependency supertags (after Ouchi, Duh and Matsumoto, 2014): a relation, a head's side, and arguments."""

from collections.abc import Sequence

from zsp_jax.treebanks.conllu import Row

# Universal Dependencies' core arguments, then the names that SUD, Stanford and CoNLL-X treebanks use.
_ARGUMENTS = frozenset(
    {"nsubj", "obj", "iobj", "csubj", "ccomp", "xcomp", "expl", "obl:arg", "obl:agent"}
    | {"subj", "comp", "dobj", "nsubjpass", "csubjpass", "sbj", "su", "obj1", "obj2"}
)


def dependency_supertags(rows: Sequence[Row]) -> list[str]:
    """Give each word a supertag of its relation and its arguments.

    `ccomp/L+nsubj/L+obj/R` is a ccomp of a head to its left, with a subject before and an object after.

    The rows' heads must form a tree.
    """
    heads = [int(row.head) - 1 for row in rows]
    tags = []
    for word, (row, head) in enumerate(zip(rows, heads, strict=True)):
        tags.append("root" if head < 0 else f"{row.deprel}/{side(head, word)}")
    for word, (row, head) in enumerate(zip(rows, heads, strict=True)):
        if head >= 0 and _is_argument(row.deprel):
            tags[head] += f"+{row.deprel}/{side(word, head)}"
    return tags


def side(other: int, word: int) -> str:
    """Give "L" if the word at `other` is to the left of `word`, and otherwise "R"."""
    return "L" if other < word else "R"


def _is_argument(relation: str) -> bool:
    relation = relation.lower()
    return relation in _ARGUMENTS or relation.partition(":")[0] in _ARGUMENTS
