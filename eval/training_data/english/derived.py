"""Derive the kinds of sentence that the corpora have too few of, from the statements in their trees."""

from collections.abc import Callable, Sequence
from random import Random

from ..nodes import Node
from .informal import Informal
from .questions import Questions
from .sentence_kinds import SentenceKinds
from .soundness import fault
from .statements import Statement, find_statements
from .verbs import BaseForms

Rule = Callable[[Statement], Node | None]


def derive(trees: Sequence[Node], seed: int = 0) -> dict[str, list[Node]]:
    """Make new sentences, by kind, from trees in the older Penn style that have function tags."""
    random = Random(seed)
    statements = find_statements(trees)
    base_forms = BaseForms(trees)
    questions = Questions(base_forms, random)
    kinds = SentenceKinds(statements, base_forms, questions, random)
    informal = Informal(statements, questions, random)
    plan: dict[str, list[tuple[Rule, int]]] = {
        "questions": [
            (questions.yes_or_no, 500),
            (questions.about_subject, 450),
            (questions.about_object, 450),
            (questions.about_prepositional_object, 250),
            (questions.about_adjunct, 450),
            (questions.about_degree, 100),
            (questions.about_identity, 500),
        ],
        "commands": [(kinds.command, 400), (kinds.request_to_name, 40)],
        "quotations": [(kinds.quotation, 800), (kinds.interrupted_quotation, 100)],
        "short": [(kinds.one_word, 400), (kinds.short_clause, 500), (kinds.gapped_clause, 150)],
        "relatives": [(kinds.relative_clause, 400)],
        "informal": [
            (informal.run_on, 300),
            (informal.after_interjection, 150),
            (informal.without_subject, 150),
            (informal.without_apostrophe, 120),
            (informal.after_date, 100),
        ],
    }
    derived = {}
    for name, rules in plan.items():
        derived[name] = [tree for rule, count in rules for tree in _apply(rule, statements, count, random)]
        random.shuffle(derived[name])
    return derived


def _apply(rule: Rule, statements: Sequence[Statement], count: int, random: Random) -> list[Node]:
    """Try the rule on statements in a random order, until it has given `count` different sentences."""
    made: dict[str, Node] = {}
    for statement in random.sample(statements, len(statements)):
        tree = rule(statement.copy())
        if tree is not None and fault(tree) is None:
            made.setdefault(tree.text(), tree)
        if len(made) == count:
            break
    return list(made.values())
