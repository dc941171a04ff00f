"""Read a pattern in Tregex's language. A mistake is an error that points at its place."""

import re
from functools import cache, lru_cache
from typing import Any

import lark
import regex

from zsp_jax.errors import ZspError
from zsp_jax.files.limits import MAX_PATTERN_CHARACTERS, MAX_PATTERN_DEPTH
from zsp_jax.trees.drawing.layout import columns
from zsp_jax.trees.patterns.named import DEFINITIONS, NAMED_PATTERNS
from zsp_jax.trees.patterns.relations import SYMBOLS
from zsp_jax.trees.patterns.syntax import (
    All,
    Condition,
    Either,
    Labelled,
    Name,
    Not,
    Optional,
    Reference,
    Regex,
    Related,
    Top,
    parts_of,
    walk,
)

_LITERAL = r"[^\s()\/@!#%&=?\[\]<>~.,$:|{};]+"
_REGEX = r"\/((?:\\.|[^\\\/\n])+)\/((?:#\d{1,3}%\w+)*)"
_LABEL = rf"{_REGEX}|{_LITERAL}"
_SYMBOL = "|".join(map(re.escape, sorted(SYMBOLS, key=len, reverse=True)))
_GRAMMAR = rf"""
?patterns: node (OR node)*
node: target conditions?
?target: description NAME?            -> all_of
       | "(" patterns ")"
?description: LABELS                  -> labelled
       | NAMED_PATTERN                -> named_pattern
       | REFERENCE                    -> reference
       | "!" description              -> negated

?conditions: conjunction (_OR_RELATION conjunction)*  -> either
conjunction: condition ("&"? condition)*              -> all_of
?condition: "!" relation              -> negated
       | "?" relation                 -> optional
       | relation
?relation: RELATION target            -> related
       | REPEATED description ")" target -> repeated
       | _CHILDREN patterns (";" patterns)* "}}" -> children
       | "[" conditions "]"
       | "(" conditions ")"

// A bar without spaces joins labels. Before a relation it joins conditions, and otherwise whole patterns.
LABELS: /@?(?:{_LABEL})(?:\|(?:{_LABEL}))*/
_OR_RELATION.2: /\|\|?(?=[\s!?\[(]*(?:[<>$.,:]|==))/
OR: "|"
RELATION.2: /(?:<<<|<|>)-?\d{{1,9}}|{_SYMBOL}/
REPEATED.3: /[<>.,]\+\s*\(/
_CHILDREN.3: /<\.\.\.\s*\{{/
NAME: /=\s*[\w-]+/
REFERENCE: /[=~]\s*[\w-]+/
NAMED_PATTERN: /%[\w-]+/
%ignore /\s+/
"""
_ANY_NODE = All()
_CLOSERS = {"RPAR": ")", "RSQB": "]", "RBRACE": "}"}
_RULES_A_LEVEL = 4  # of the grammar, from one node of a pattern to the next
_CONTEXT_SHOWN = 60  # characters on each side of a mistake


class PatternError(ZspError):
    """A mistake in a pattern. `position` counts its characters from 0."""

    def __init__(self, pattern: str, position: int, cause: str) -> None:
        super().__init__(pattern, position, cause)
        self.pattern, self.position, self.cause = pattern, position, cause

    def __str__(self) -> str:
        line = re.sub(r"\s", " ", self.pattern)
        before, after = line[: self.position][-_CONTEXT_SHOWN:], line[self.position :][:_CONTEXT_SHOWN]
        place = f"at character {self.position + 1} of the pattern"
        return f"{place}, {self.cause}\n  {before}{after}\n  {' ' * columns(before)}^"


@lru_cache(maxsize=256)
def parse_pattern(pattern: str) -> Condition:
    """Turn a pattern into the condition that its first node must meet."""
    if len(pattern) > MAX_PATTERN_CHARACTERS:
        cause = f"it passes the limit of {MAX_PATTERN_CHARACTERS:,} characters"
        raise PatternError(pattern, MAX_PATTERN_CHARACTERS, cause)
    try:
        condition = _Builder(pattern).transform(_checked_depth(pattern, _parser().parse(pattern)))
    except lark.UnexpectedInput as error:
        raise _explain(pattern, error) from None
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
    _check_names(pattern, condition, frozenset())
    return condition


@cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, start="patterns", parser="lalr")


@lark.v_args(inline=True)
class _Builder(lark.Transformer[lark.Token, Condition]):
    """A method for each rule of the grammar builds that rule's condition from its parts."""

    def __init__(self, pattern: str) -> None:
        super().__init__()
        self._pattern = pattern

    def patterns(self, *parts: Any) -> Condition:
        alternatives, bars = parts[::2], parts[1::2]
        for before, bar, after in zip(alternatives, bars, alternatives[1:], strict=False):
            is_bare = not _has_relation(after) and not self._pattern[bar.end_pos :].lstrip().startswith("(")
            if is_bare and _has_relation(before):
                cause = "this bar divides whole patterns: write A|B without spaces, or else | (B)"
                raise self._error(bar, cause)
        return Either(alternatives)

    def all_of(self, *parts: Condition) -> Condition:
        return parts[0] if len(parts) == 1 else All(parts)

    node = all_of

    def either(self, *parts: Condition) -> Condition:
        return parts[0] if len(parts) == 1 else Either(parts)

    def negated(self, part: Condition) -> Condition:
        return Not(part)

    def optional(self, part: Condition) -> Condition:
        return Optional(part)

    def related(self, symbol: lark.Token, target: Condition) -> Condition:
        if re.fullmatch(r"[<>]+-?0+", symbol):
            raise self._error(symbol, "children and words are counted from 1, or back from -1")
        if symbol == ">>":
            return Related(">", target, via=_ANY_NODE)
        return Related(str(symbol), target)

    def repeated(self, opening: lark.Token, via: Condition, target: Condition) -> Condition:
        if any(isinstance(part, Reference) or _has_variables(part) for part in walk(via)):
            raise self._error(opening, "the nodes in between cannot be compared with names or variables")
        return Related(opening[0], target, via)

    def children(self, *targets: Condition) -> Condition:
        each = [Related(f"<{number}", target) for number, target in enumerate(targets, 1)]
        return All((*each, Not(Related(f"<{len(targets) + 1}", _ANY_NODE))))

    def labelled(self, token: lark.Token) -> Condition:
        labels = list(re.finditer(_LABEL, token))
        literals = {label[0] for label in labels if label[1] is None}
        regexes = tuple(self._regex(token, label) for label in labels if label[1] is not None)
        if len(labels) > 1 and any(one.variables for one in regexes):
            raise self._error(token, "a regular expression with a variable cannot have alternatives after |")
        if "__" in literals:
            return _ANY_NODE
        if literals == {"_ROOT_"} and not regexes:
            return Top()
        labelled = Labelled(frozenset(literals - {"_ROOT_"}), regexes, cut=token.startswith("@"))
        return Either((Top(), labelled)) if "_ROOT_" in literals else labelled

    def named_pattern(self, token: lark.Token) -> Condition:
        if token[1:] not in DEFINITIONS:
            raise self._error(token, f"{token} is no named pattern; they are {', '.join(NAMED_PATTERNS)}")
        return All((parse_pattern(DEFINITIONS[token[1:]]),), token[1:])

    def reference(self, token: lark.Token) -> Condition:
        return Reference(token[1:].strip(), token.startswith("~"), token.start_pos or 0)

    def NAME(self, token: lark.Token) -> Condition:
        return Name(token[1:].strip(), token.start_pos or 0)

    def _regex(self, token: lark.Token, label: re.Match[str]) -> Regex:
        start = (token.start_pos or 0) + label.start(1)
        try:
            compiled = regex.compile(label[1])
        except (regex.error, RecursionError, OverflowError) as error:
            cause = f"the regular expression is wrong: {getattr(error, 'msg', 'it is too large')}"
            raise PatternError(self._pattern, start + (getattr(error, "pos", 0) or 0), cause) from None
        variables = tuple((int(group), name) for group, name in re.findall(r"#(\d+)%(\w+)", label[2]))
        for group, _ in variables:
            if group > compiled.groups:
                raise PatternError(self._pattern, start, f"this regular expression has no group {group}")
        return Regex(label[1], variables, compiled)

    def _error(self, token: lark.Token, cause: str) -> PatternError:
        return PatternError(self._pattern, token.start_pos or 0, cause)


def _has_relation(condition: Condition) -> bool:
    is_named = isinstance(condition, All) and condition.pattern_name
    return not is_named and any(isinstance(part, Related) for part in walk(condition))


def _has_variables(condition: Condition) -> bool:
    return isinstance(condition, Labelled) and any(one.variables for one in condition.regexes)


def _checked_depth(pattern: str, tree: lark.Tree[lark.Token]) -> lark.Tree[lark.Token]:
    """Patterns are matched by recursion, so their nesting is limited."""
    waiting = [(tree, 0)]
    while waiting:
        branch, depth = waiting.pop()
        if depth > _RULES_A_LEVEL * (MAX_PATTERN_DEPTH + 1):
            while isinstance(branch, lark.Tree):
                branch = branch.children[0]  # type: ignore[assignment]
            cause = f"it is nested over {MAX_PATTERN_DEPTH} levels deep"
            raise PatternError(pattern, branch.start_pos, cause)
        waiting += [(child, depth + 1) for child in branch.children if isinstance(child, lark.Tree)]
    return tree


def _check_names(pattern: str, condition: Condition, given: frozenset[str]) -> frozenset[str]:
    """Check that each name is given once, before it is used. Returns the names given so far."""
    match condition:
        case Name(name, position):
            if name in given:
                raise PatternError(pattern, position, f"the name {name} is given twice")
            return given | {name}
        case Reference(name, _, position) if name not in given:
            raise PatternError(pattern, position, f"no node before this has the name {name}")
        case Not(part):
            for inner in walk(part):
                if isinstance(inner, Name):
                    raise PatternError(pattern, inner.position, "a node that must be absent cannot be named")
        case Either(parts):
            return given.union(*(_check_names(pattern, part, given) for part in parts))
    for part in parts_of(condition):
        given = _check_names(pattern, part, given)
    return given


def _explain(pattern: str, error: Any) -> PatternError:
    """Say what was wanted where the parser stopped, and why that may be."""
    has_ended = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
    position = len(pattern.rstrip()) if has_ended else error.pos_in_stream
    before, rest = pattern[:position].rstrip(), pattern[position:]
    accepted = error.interactive_parser.accepts()
    closing = next((mark for kind, mark in _CLOSERS.items() if kind in accepted), None)
    if "LABELS" in accepted:
        wanted = "a label, a /regular expression/ or __"
    else:
        wanted = " or ".join(filter(None, ["a relation such as <" * ("RELATION" in accepted), closing]))
    cause = f"expected {wanted}, but {'the pattern ends' if has_ended else f'found {rest[:1]!r}'}"
    if rest.startswith(tuple(_CLOSERS.values())) and not closing and "LABELS" not in accepted:
        cause = "this bracket closes nothing"
    elif rest.startswith("/") and "LABELS" in accepted:
        cause = "this regular expression is empty, or has no closing /"
    elif "LABELS" in accepted and (label := re.search(r"[A-Z]+\$$", before)):
        cause += f"; the tag {label[0]} is written /^{re.escape(label[0])}$/"
    elif "LABELS" in accepted and rest[:1] in tuple(".,:$#%&?"):
        cause += f"; to find this mark, write /^{re.escape(rest[0])}$/"
    return PatternError(pattern, position, cause)
