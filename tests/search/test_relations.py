"""Every relation agrees with its definition, worked out a pair of nodes at a time, and with NLTK's tgrep."""

import random
from dataclasses import dataclass, field

import nltk
import pytest
from nltk import tgrep

from zsp_jax import Tree, count_matches, search_trees
from zsp_jax.trees.patterns.relations import SYMBOLS


@dataclass(eq=False)
class Node:
    label: str
    start: int
    end: int = 0
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)

    def preorder(self):
        return [self, *(node for child in self.children for node in child.preorder())]

    def words(self):
        return [node for node in self.preorder()[1:] if not node.children]

    def sisters(self):
        return self.parent.children if self.parent else [self]

    def later(self):
        return self.sisters()[self.sisters().index(self) + 1 :]

    def head(self):
        """Collins' rules, for the labels that these trees have."""
        labels = [child.label for child in self.children]
        if self.label == "VP":
            found = [labels.index(label) for label in ("VB", "VP", "NN", "NP") if label in labels]
            return self.children[found[0] if found else 0 :][:1]
        nouns = [child for child in self.children if child.label == "NN"]
        return (
            nouns[-1:] or [child for child in self.children if child.label == "NP"][:1] or self.children[-1:]
        )

    def __str__(self):
        return f"({self.label} {' '.join(map(str, self.children))})" if self.children else self.label


def grow(chance, start=0, depth=0):
    if depth and chance.random() < depth / 4:
        node = Node(
            chance.choice(["NN", "VB", "DT"]), start, children=[Node(chance.choice("ab"), start, start + 1)]
        )
    else:
        node = Node(chance.choice(["NP", "VP"]), start)
        for _ in range(chance.randint(1, 3)):
            node.children.append(grow(chance, node.children[-1].end if node.children else start, depth + 1))
    for child in node.children:
        child.parent = node
    node.end = node.children[-1].end
    return node


ROOTS = [grow(random.Random(seed)) for seed in range(12)]
TREES = [Tree.from_nltk(nltk.Tree.fromstring(str(root))) for root in ROOTS]


def repeated(step, through=lambda node: True):
    def reach(node, tree):
        first = step(node, tree)
        return first + [far for near in first if through(near) for far in reach(near, tree)]

    return reach


def mirror(relation):
    return lambda node, tree: [other for other in tree if node in relation(other, tree)]


# For each symbol, the nodes B that stand in the relation to A.
DEFINITIONS = {
    "<": lambda a, _: a.children,
    "<<": lambda a, _: a.preorder()[1:],
    "<2": lambda a, _: a.children[1:2],
    "<-2": lambda a, _: a.children[-2:-1],
    "<,": lambda a, _: a.children[:1],
    "<-": lambda a, _: a.children[-1:],
    "<:": lambda a, _: a.children if len(a.children) == 1 else [],
    "<#": lambda a, _: a.head(),
    ".": lambda a, tree: [b for b in tree if b.start == a.end],
    "..": lambda a, tree: [b for b in tree if b.start >= a.end],
    "$+": lambda a, _: a.later()[:1],
    "$++": lambda a, _: a.later(),
}
DEFINITIONS |= {f"<{step}": repeated(DEFINITIONS[step]) for step in ("<,", "<-", "<:", "<#")}
DEFINITIONS |= {
    f"{step}+(NP|DT)": repeated(DEFINITIONS[step], lambda b: b.label in ("NP", "DT")) for step in "<."
}
DEFINITIONS |= {
    ("," * len(symbol) if symbol.strip(".") == "" else symbol.replace("<", ">").replace(".+", ",+")): mirror(
        one
    )
    for symbol, one in DEFINITIONS.items()
    if symbol[0] != "$"
}
DEFINITIONS |= {
    "$-": mirror(DEFINITIONS["$+"]),
    "$--": mirror(DEFINITIONS["$++"]),
    "$": lambda a, _: [b for b in a.sisters() if b is not a],
    "==": lambda a, _: [a],
    "<=": lambda a, _: [a, *a.children],
    ":": lambda _, tree: tree,
    "<<<": lambda a, _: a.words(),
    "<<<2": lambda a, _: a.words()[1:2],
    "<<<-": lambda a, _: a.words()[-1:],
    "<<<-2": lambda a, _: a.words()[-2:-1],
}
SYNONYMS = {
    "<`": "<-",
    "<<`": "<<-",
    ">`": ">-",
    ">>`": ">>-",
    "$.": "$+",
    "$..": "$++",
    "$,": "$-",
    "$,,": "$--",
}
DEFINITIONS |= {symbol: DEFINITIONS[usual] for symbol, usual in SYNONYMS.items()}


def test_every_relation_has_a_definition_here():
    assert set(SYMBOLS) <= set(DEFINITIONS)


@pytest.mark.parametrize("symbol", DEFINITIONS)
def test_a_relation_holds_of_the_pairs_that_its_definition_gives(symbol):
    """Named nodes are matched by tables, and others by masks, so both are tried."""
    pairs = set()
    for number, root in enumerate(ROOTS, 1):
        nodes = root.preorder()
        for a in nodes:
            related = (b for b in DEFINITIONS[symbol](a, nodes) if b.label in ("NP", "NN", "a"))
            pairs |= {(number, nodes.index(a), nodes.index(b)) for b in related}
    # Trees in memory get no wrapper, so a node's number is its place in preorder.
    named = [(m.tree.id, m.node.number, m["b"].number) for m in search_trees(f"__ {symbol} NP|NN|a=b", TREES)]
    assert pairs and named == sorted(pairs)
    firsts = len({pair[:2] for pair in pairs})
    assert count_matches(f"__ {symbol} NP|NN|a", TREES).total == firsts
    assert (
        count_matches(f"__ !{symbol} NP|NN|a", TREES).total == sum(len(r.preorder()) for r in ROOTS) - firsts
    )


@pytest.mark.parametrize(
    "pattern",
    [
        "NP < NN < DT",
        "NP < (VP < (NN < a))",
        "NP !< NN > VP",
        "NP < NN | < VB < DT",
        "NP [< NN | < VB] $ VP",
        "NP ![< NN | > VP]",
        "/^N/ $.. (VP << DT)",
        "NP|VP <, DT !>> VP",
    ],
)
def test_combined_relations_find_what_tgrep_finds(pattern):
    parented = [nltk.ParentedTree.fromstring(str(root)) for root in ROOTS]
    theirs = [node.pformat(margin=9999) for nodes in tgrep.tgrep_nodes(pattern, parented) for node in nodes]
    assert theirs and [match.node.brackets for match in search_trees(pattern, TREES)] == theirs
