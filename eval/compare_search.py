"""Compare `zsp search` and L2SCA's nine counts with pytregex, node for node, on files of one tree a line.

    pip install --no-deps --target /tmp/oracle pytregex==0.0.2
    PYTHONPATH=/tmp/oracle python eval/compare_search.py dialogue.trees forum.trees law.trees

pytregex is under the GPL, and is no dependency of this project. It takes about 3 minutes on 3,000 trees.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from zsp_jax.treebanks.forests import read_batches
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
S < (NP=subject $+ (VP < VBD=verb))
VP < (/^VB/ < /^(is|was|were|been)$/) < (VP < VBN)
""".strip().splitlines()

_FINITE = "MD|VBZ|VBP|VBD"
_CLAUSE = (
    f"S|SINV|SQ [> ROOT <, (VP <# VB) | <# {_FINITE} | < (VP [<# {_FINITE} | < CC < (VP <# {_FINITE})])]"
)
_T_UNIT = "S|SBARQ|SINV|SQ [> ROOT | [$-- S|SBARQ|SINV|SQ & !>> SBAR|VP]]"
# The rules of each unit as L2SCA states them, with exact labels. The oracle's nodes are added up.
UNITS = {
    "ROOT !> __": ["ROOT !> __"],
    r"/^[A-Z]+\$?$/ < (__ !< __)": [r"/^[A-Z]+\$?$/ < (__ !< __)"],
    "verb-phrase": ["VP > S|SINV|SQ", f"{_FINITE} > (SQ !< VP)"],
    "clause": [_CLAUSE, f"FRAG > ROOT & !<< ({_CLAUSE})"],
    "t-unit": [_T_UNIT, f"FRAG > ROOT & !<< ({_T_UNIT})"],
    "dependent-clause": [f"SBAR < ({_CLAUSE})"],
    "complex-t-unit": [f"{_T_UNIT} << (SBAR < ({_CLAUSE}))"],
    "coordinate-phrase": ["ADJP|ADVP|NP|VP < CC"],
    "complex-nominal": [
        "NP !> NP [<< JJ|POS|PP|S|VBG | << (NP $++ NP & !$+ CC)]",
        "SBAR [<# WHNP | <# (IN < That|that|For|for) | <, S] [$+ VP | > VP]",
        "S < (VP <# VBG|TO) $+ VP",
    ],
}


def main() -> None:
    """Print each pattern with the number of nodes that both find, and the numbers that only one does."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", help="trees under TOP, without empty elements or function tags")
    parser.add_argument("--only", default="", help="a regular expression that chooses patterns")
    args = parser.parse_args()
    trees = [line for file in args.files for line in Path(file).read_text("utf-8").splitlines()]
    rooted = [tree.replace("(TOP ", "(ROOT ", 1) for tree in trees]
    comparisons = [(pattern, [pattern], trees) for pattern in PATTERNS]
    comparisons += [(name, rules, rooted) for name, rules in UNITS.items()]
    print("both\tours\ttheirs\tpattern")
    for pattern, rules, their_trees in comparisons:
        if re.search(args.only, pattern):
            ours = set(_our_nodes(pattern, args.files))
            theirs = {node for rule in rules for node in _their_nodes(rule, their_trees)}
            example = f"\tfirst at {min(ours ^ theirs)}" if ours != theirs else ""
            print(f"{len(ours & theirs)}\t{len(ours - theirs)}\t{len(theirs - ours)}\t{pattern}{example}")


def _our_nodes(text: str, files: list[str]) -> Iterator[tuple[int, int]]:
    pattern, earlier = Pattern(text), 0
    for file in files:
        for batch in read_batches(file, ReadOptions()):
            forest = pattern.view(batch.forest)
            for node in pattern.first_nodes(Matcher(forest)).tolist():
                tree = int(forest.tree_of[node])
                yield earlier + tree, node - int(forest.tree_bounds[tree])
            earlier += len(batch)


def _their_nodes(pattern: str, trees: list[str]) -> Iterator[tuple[int, int]]:
    from pytregex.tregex import TregexPattern

    # pytregex writes "or" as ||. It reads A < B !< C as A < (B !< C), so the patterns here have & before !.
    theirs = TregexPattern(pattern.replace(" | ", " || "))
    # A call for each tree would be slow, so a match's tree is told by its text.
    numbers = defaultdict(list)
    for number, tree in enumerate(trees):
        numbers[tree].append(number)
    places: dict[int, tuple[list[int], int]] = {}
    for node in theirs.findall("\n".join(numbers)):
        if id(node) not in places:
            top = node.getRoot()
            twins = numbers[top.tostring()]
            places |= {id(other): (twins, place) for place, other in enumerate(top.preorder_iter())}
        twins, place = places[id(node)]
        yield from ((number, place) for number in twins)


if __name__ == "__main__":
    main()
