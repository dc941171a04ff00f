"""Linear λ-terms over the words of a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass

from zsp_jax.typelogic.types import ARROW, Function, Type


@dataclass(frozen=True, slots=True)
class Word:
    """A word as a λ-term, given by its position in the sentence."""

    position: int
    type: Type


@dataclass(frozen=True, slots=True)
class Variable:
    """A bound variable of a λ-term."""

    number: int
    type: Type


@dataclass(frozen=True, slots=True)
class Application:
    """A function applied to an argument."""

    function: "Term"
    argument: "Term"


@dataclass(frozen=True, slots=True)
class Abstraction:
    """A λ-abstraction, with the dependency label of its variable."""

    label: str
    variable: Variable
    body: "Term"


Term = Word | Variable | Application | Abstraction


def type_of(term: Term) -> Type:
    """Compute a term's type."""
    if isinstance(term, Application):
        return _function_type(term).result
    if isinstance(term, Abstraction):
        return Function(term.label, term.variable.type, type_of(term.body))
    return term.type


def format_term(term: Term, words: Sequence[str], *, labels: bool = True, types: bool = False) -> str:
    """Write a term, with application to the left.

    With `labels`, `◇su(a)` is a complement in its role and `□mod(f)` a modifier or determiner.
    With `types`, each word and each bound variable is followed by its type in braces.
    """

    def annotated(name: str, type_: Type) -> str:
        return f"{name}{{{type_}}}" if types else name

    def write(term: Term, enclose: bool = False) -> str:
        if isinstance(term, Word):
            return annotated(words[term.position].replace(" ", "_"), term.type)
        if isinstance(term, Variable):
            return f"x{term.number}"
        if isinstance(term, Abstraction):
            label = f":{term.label}" if labels and term.label != ARROW else ""
            text = f"λ{annotated(f'x{term.variable.number}{label}', term.variable.type)}.{write(term.body)}"
        else:
            applied = _function_type(term)
            function = write(term.function, isinstance(term.function, Abstraction))
            if not labels or applied.label == ARROW:
                text = f"{function} {write(term.argument, True)}"
            elif applied.is_boxed:
                text = f"□{applied.label}({function}) {write(term.argument, True)}"
            else:
                text = f"{function} ◇{applied.label}({write(term.argument)})"
        return f"({text})" if enclose else text

    return write(term)


def _function_type(term: Application) -> Function:
    applied = type_of(term.function)
    if not isinstance(applied, Function):
        raise TypeError(f"a term of the atomic type {applied} is applied to an argument")
    return applied
