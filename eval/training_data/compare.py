"""List the productions whose frequency differs most between two sets of trees.

    python -m eval.training_data.compare OURS.trees THEIRS.trees [--top N]

A production that one side has often and the other hardly ever points to a difference of convention.
"""

import argparse
import math
from collections import Counter
from pathlib import Path

from .english.punctuation import content
from .nodes import Node, parse, read_lines

_OPEN_CLASSES = ("NN", "VB", "JJ", "RB")


def productions(tree: Node) -> list[str]:
    """List a tree's productions, without punctuation. Nouns, verbs and the like each share one tag."""
    found = []
    for node in tree.phrases():
        labels = [c.label[:2] if c.label.startswith(_OPEN_CLASSES) else c.label for c in content(node)]
        found.append(f"{node.label} -> {' '.join(labels)}")
    return found


def surprise(ours: int, theirs: int, our_total: int, their_total: int) -> float:
    """Compute the log-likelihood ratio of two counts against their having the same rate."""
    rate = (ours + theirs) / (our_total + their_total)
    pairs = ((ours, our_total), (theirs, their_total))
    return 2 * sum(count * math.log(count / (rate * total)) for count, total in pairs if count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", type=Path)
    parser.add_argument("theirs", type=Path)
    parser.add_argument("--top", type=int, default=60)
    args = parser.parse_args()
    ours, theirs = (
        Counter(production for line in read_lines(path) for production in productions(parse(line)))
        for path in (args.ours, args.theirs)
    )
    totals = ours.total(), theirs.total()
    ranked = sorted(ours | theirs, key=lambda rule: -surprise(ours[rule], theirs[rule], *totals))
    print("  ours theirs  (in 10,000 phrases)")
    for rule in ranked[: args.top]:
        print(f"{1e4 * ours[rule] / totals[0]:6.1f} {1e4 * theirs[rule] / totals[1]:6.1f}  {rule}")


if __name__ == "__main__":
    main()
