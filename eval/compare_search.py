"""Compare `zsp search` and L2SCA's nine counts with pytregex, node for node, on files of one tree a line.

    pip install --no-deps --target /tmp/oracle pytregex==0.0.2
    PYTHONPATH=/tmp/oracle python eval/compare_search.py dialogue.trees forum.trees law.trees

pytregex is under the GPL, and is no dependency of this project.
"""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path

from zsp_jax.search.complexity import UNITS, measure_trees
from zsp_jax.treebanks.forests import TreeBatch, read_batches
from zsp_jax.treebanks.reading import ReadOptions
from zsp_jax.trees.patterns.matching import Matcher
from zsp_jax.trees.patterns.pattern import Pattern

PATTERNS = r"""
NP
NP|VP
/^NN/
__
@NP < DT
!NP > S
_ROOT_ < S
TOP < SQ|SBARQ
NN < time
NP < PP
PP > NP
VP << JJ
JJ >> SBAR
NP <2 NN
NP <-2 JJ
NN >2 NP
JJ >-2 NP
NP <, DT
DT >, NP
VP <- PP
VP <` SBAR
PP >- VP
SBAR >` VP
NP <: PRP
VP >: S
S <<, PRP
PRP >>, S
VP <<- NN
S <<` /^\.$/
NN >>- SBAR
NNS >>` VP
S <<: TO|VBG|VB
NP <<: it
it >>: NP
NP <<< the
NP <<<2 of
VP <<<-1 it
PP <<<- it
DT .. VBD
VBD ,, WDT
DT . JJ
NP . VP
__ , MD
NP , IN
NP $ PP
NP $ NP
NP $++ VP
NP $.. PP
PP $-- NP
PP $,, VBD
DT $+ NN
NP $. VP
NN $- JJ
VP $, MD
VP <+(VP) VBN
S <+(!S) NN
VBN >+(VP) S
NN >+(@NP|PP) VP
DT .+(JJ) NN
MD .+(RB|ADVP) VB
NN ,+(JJ) DT
VB ,+(RB) MD
NP <# NNS
VP <# VBZ
S <# VP
PP <# IN
SBAR <# WHNP
ADJP <# JJ
__ ># NP
__ ># VP
__ ># S|SQ|SINV|SBAR|SBARQ
__ ># PP|ADJP|ADVP|QP|WHNP|PRN|UCP|FRAG|INTJ|CONJP|NX|NAC|X
S <<# MD
NP <<# NN
VP <<# is
NN >># PP|NP
is >># S
NP == /P$/
NP <= NN|NP
SQ : WRB
NP <... { DT ; NN }
VP <... { /^VB/ ; NP ; PP < IN }
NP < DT < JJ
NP < DT & < JJ
NP < (PP < (IN < of))
NP !< DT
NP < !DT
NP !<< /^NN/
NP !> PP & !$ VP
NP ?< JJ
NP < DT | < CD
NP < DT < JJ | < CD
NP < DT [< JJ | < CD]
NP ![< DT | < PRP]
(NP < NN) > VP
S < (NP $+ (VP < VBD))
VP < (/^VB/ < /^(is|was|were|been)$/) < (VP < VBN)
""".strip().splitlines()

_FINITE = "MD|VBZ|VBP|VBD"
_CLAUSE = (
    f"S|SINV|SQ [> ROOT <, (VP <# VB) | <# {_FINITE} | < (VP [<# {_FINITE} | < CC < (VP <# {_FINITE})])]"
)
_T_UNIT = "S|SBARQ|SINV|SQ [> ROOT | [$-- S|SBARQ|SINV|SQ & !>> SBAR|VP]]"
# The rules of each unit as L2SCA states them, with exact labels. The oracle's nodes are added up.
RULES = {
    "W": [r"/^[A-Z]+\$?$/ < (__ !< __)"],
    "S": ["ROOT !> __"],
    "VP": ["VP > S|SINV|SQ", f"{_FINITE} > (SQ !< VP)"],
    "C": [_CLAUSE, f"FRAG > ROOT & !<< ({_CLAUSE})"],
    "T": [_T_UNIT, f"FRAG > ROOT & !<< ({_T_UNIT})"],
    "DC": [f"SBAR < ({_CLAUSE})"],
    "CT": [f"{_T_UNIT} << (SBAR < ({_CLAUSE}))"],
    "CP": ["ADJP|ADVP|NP|VP < CC"],
    "CN": [
        "NP !> NP [<< JJ|POS|PP|S|VBG | << (NP $++ NP & !$+ CC)]",
        "SBAR [<# WHNP | <# (IN < That|that|For|for) | <, S] [$+ VP | > VP]",
        "S < (VP <# VBG|TO) $+ VP",
    ],
}
Place = tuple[int, int]  # a tree's number, and a node's place in its preorder


class Oracle:
    """pytregex, over trees that it reads itself."""

    def __init__(self, lines: Iterable[str]) -> None:
        from pytregex.tree import Tree

        self._trees = list(Tree.fromstring("\n".join(lines)))
        self._places = {
            id(node): (number, place)
            for number, tree in enumerate(self._trees)
            for place, node in enumerate(tree.preorder_iter())
        }

    def nodes(self, pattern: str) -> set[Place]:
        """Find the nodes that match a pattern's first node."""
        from pytregex.tregex import TregexPattern

        # pytregex writes "or" as ||. It reads A < B !< C as A < (B !< C), so the patterns have & before !.
        found = TregexPattern(pattern.replace(" | ", " || ")).findall(self._trees)
        return {self._places[id(node)] for node in found}


def main() -> None:
    """Print each pattern with the number of nodes that both find, and the numbers that only one does."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", help="trees under TOP, without empty elements or function tags")
    parser.add_argument("--only", default="", help="a regular expression that chooses patterns and counts")
    args = parser.parse_args()
    lines = [line for file in args.files for line in Path(file).read_text("utf-8").splitlines()]
    batches = [batch for file in args.files for batch in read_batches(file, ReadOptions())]

    oracle = Oracle(lines)
    print("both\tours\ttheirs\tpattern")
    for pattern in filter(re.compile(args.only).search, PATTERNS):
        print(_agreement(_our_nodes(pattern, batches), oracle.nodes(pattern), pattern))

    oracle = Oracle(line.replace("(TOP ", "(ROOT ", 1) for line in lines)
    documents = measure_trees(args.files).documents
    for unit in filter(re.compile(args.only).search, RULES):
        theirs = [oracle.nodes(rule) for rule in RULES[unit]]
        total = sum(document.measures[unit] for document in documents)
        totals = f"{unit}: zsp stats counts {total}, and the oracle {sum(map(len, theirs))}"
        if unit in UNITS:
            print(_agreement(_our_nodes(UNITS[unit], batches), set().union(*theirs), totals))
        else:
            print(f"\t\t\t{totals}")


def _agreement(ours: set[Place], theirs: set[Place], title: str) -> str:
    example = f"\tfirst at {min(ours ^ theirs)}" if ours != theirs else ""
    return f"{len(ours & theirs)}\t{len(ours - theirs)}\t{len(theirs - ours)}\t{title}{example}"


def _our_nodes(text: str, batches: list[TreeBatch]) -> set[Place]:
    pattern, earlier = Pattern(text), 0
    found: set[Place] = set()
    for batch in batches:
        forest = pattern.view(batch.forest)
        nodes = pattern.first_nodes(Matcher(forest))
        trees = forest.tree_of[nodes]
        found.update(
            zip((earlier + trees).tolist(), (nodes - forest.tree_bounds[trees]).tolist(), strict=True)
        )
        earlier += len(batch)
    return found


if __name__ == "__main__":
    main()
