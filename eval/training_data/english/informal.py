"""Make the loosely punctuated sentences of chat and reviews, and British dates, out of statements."""

import calendar
from collections.abc import Sequence
from random import Random

from ..nodes import Node, leaf, phrase
from .questions import Questions
from .statements import Statement, as_sentence

_INTERJECTIONS = ("yes", "no", "yeah", "oh", "well", "wow", "haha", "lol", "ok", "hey", "yep", "hmm", "sorry")


class Informal:
    """Each public method edits a statement into one kind of sentence, or returns None if it cannot."""

    def __init__(self, statements: Sequence[Statement], questions: Questions, random: Random) -> None:
        self._questions = questions
        self._random = random
        self._short = [
            s for s in statements if s.subject.labels() == ["PRP"] and len(s.clause().leaves()) < 10
        ]

    def run_on(self, statement: Statement) -> Node | None:
        """Join two clauses with a comma, a bare conjunction or nothing: "It was cold we left"."""
        if statement.subject.labels() not in (["PRP"], ["DT"]):
            return None
        other = self._random.choice(self._short).copy()
        link = self._random.choice(([], [leaf(",", ",")], [leaf("CC", "but")], [leaf("IN", "so")]))
        if self._random.random() < 0.25 and (question := self._questions.yes_or_no(other)):
            question.children.pop()
            question.children[0].word = question.children[0].word.lower()
            return as_sentence(phrase("S", statement.clause(), *link, question), "?")
        return as_sentence(phrase("S", statement.clause(), *link, other.clause()), self._final_mark())

    def after_interjection(self, statement: Statement) -> Node | None:
        """Make "Yeah I liked it", with no comma."""
        clause = statement.clause()
        clause.children.insert(0, phrase("INTJ", leaf("UH", self._random.choice(_INTERJECTIONS))))
        return as_sentence(clause, self._final_mark())

    def without_subject(self, statement: Statement) -> Node | None:
        """Make "Loved the food." or "Works well."."""
        if statement.subject.text() not in ("i", "it", "we") or statement.verb.label not in (
            "VBD",
            "VBZ",
            "MD",
        ):
            return None
        if len(statement.predicate.children) < 2 or statement.verb.word == "is":
            return None
        return as_sentence(phrase("S", *statement.adverbs, statement.predicate), self._final_mark())

    def without_apostrophe(self, statement: Statement) -> Node | None:
        """Write "didnt" as one word, or as "did nt"."""
        negation = statement.predicate.children[1:2]
        if not negation or negation[0].word != "n't":
            return None
        if self._random.random() < 0.7:
            statement.verb.word += "nt"
            statement.predicate.replace(negation[0])
        else:
            negation[0].word = "nt"
        return as_sentence(statement.clause(), self._final_mark())

    def after_date(self, statement: Statement) -> Node | None:
        """Make "On 3 May 1901 the ferry sank.", with the day first and no comma."""
        if statement.verb.label != "VBD" or statement.subject.labels() == ["PRP"]:
            return None
        day = leaf("CD", str(self._random.randint(1, 28)))
        month = leaf("NNP", self._random.choice(calendar.month_name[1:]))
        year = [leaf("CD", str(self._random.randint(1850, 2025)))] * (self._random.random() < 0.8)
        clause = statement.clause()
        clause.children.insert(0, phrase("PP-TMP", leaf("IN", "on"), phrase("NP", day, month, *year)))
        return as_sentence(clause)

    def _final_mark(self) -> str:
        return self._random.choice((".", ".", "!", ""))
