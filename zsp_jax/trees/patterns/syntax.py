"""What a pattern is made of. Parts are compared by value, so one that recurs is matched once."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Regex:
    """A regular expression that a node's label must match.

    `variables` pairs a group's number with the variable whose text it must capture.
    """

    source: str
    variables: tuple[tuple[int, str], ...]
    compiled: Any = field(compare=False)


@dataclass(frozen=True)
class Labelled:
    """A node whose label or word is one of `literals`, or holds one of `regexes`. `cut` is Tregex's @."""

    literals: frozenset[str]
    regexes: tuple[Regex, ...]
    cut: bool


@dataclass(frozen=True)
class Top:
    """The top node of a tree."""


@dataclass(frozen=True)
class Name:
    """Holds of any node, and gives it a name."""

    name: str
    position: int = field(compare=False)


@dataclass(frozen=True)
class Reference:
    """The node of that name, or with `by_label` any node that has its label."""

    name: str
    by_label: bool
    position: int = field(compare=False)


@dataclass(frozen=True)
class Related:
    """Some node that fits `target` stands in the relation. With `via`, the step repeats over such nodes."""

    symbol: str
    target: "Condition"
    via: "Condition | None" = None


@dataclass(frozen=True)
class All:
    """A conjunction of conditions.

    Every part holds. With no parts it is any node. `pattern_name` is set if it is a named pattern.
    """

    parts: tuple["Condition", ...] = ()
    pattern_name: str | None = None


@dataclass(frozen=True)
class Either:
    """A disjunction of conditions: at least one part must hold."""

    parts: tuple["Condition", ...]


@dataclass(frozen=True)
class Not:
    """The part does not hold."""

    part: "Condition"


@dataclass(frozen=True)
class Optional:
    """Holds of any node. If the part holds too, its names are given."""

    part: "Condition"


# A pattern is a condition on its first node.
Condition = Labelled | Top | Name | Reference | Related | All | Either | Not | Optional


def parts_of(condition: Condition) -> tuple[Condition, ...]:
    """List the conditions directly inside one."""
    match condition:
        case All(parts) | Either(parts):
            return parts
        case Not(part) | Optional(part):
            return (part,)
        case Related(_, target, via):
            return (target,) if via is None else (via, target)
    return ()


def walk(condition: Condition) -> list[Condition]:
    """List a condition and all inside it, in the order in which they are written."""
    found, waiting = [], [condition]
    while waiting:
        found.append(waiting.pop())
        waiting += reversed(parts_of(found[-1]))
    return found
