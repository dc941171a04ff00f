"""Make commands, quoted speech, very short sentences and relative clauses out of statements."""

from collections.abc import Sequence
from random import Random

from ..nodes import Node, leaf, parse, phrase
from .questions import Questions
from .statements import FORMS_OF_BE, Statement, as_sentence, drop_last_adjunct
from .verbs import BaseForms

_SAYING = (
    *(["(VBD said)"] * 8 + ["(VBZ says)"] * 5 + ["(VBD added)"] * 2),
    *("(VBZ adds)", "(VBD noted)", "(VBZ notes)", "(VBD explained)", "(VBZ explains)", "(VBD replied)"),
    *("(VBD cried)", "(VBD wrote)", "(VBZ recalls)", "(VBD warned)", "(VBZ argues)", "(VBD whispered)"),
)
_ASKING = ("(VBD asked)", "(VBD asked)", "(VBZ asks)", "(VBD wondered)", "(VBD demanded)", "(VBD said)")
_SPEAKING_VERBS = ("said", "says", "asked", "told", "wrote", "replied", "added", "argued", "explained")
_ROLES = (
    *("spokesman", "spokeswoman", "analyst", "economist", "director", "manager", "lawyer", "official"),
    *("teacher", "doctor", "driver", "professor", "trader", "editor", "captain", "nurse", "chairman"),
    *("president", "partner", "farmer", "mayor", "officer", "witness"),
)
_NOT_COMMANDS = ("be", "have", "seem", "need", "want", "mean", "become", "like", "happen", "appear", "do")


class SentenceKinds:
    """Each public method edits a statement into one kind of sentence, or returns None if it cannot."""

    def __init__(
        self, statements: Sequence[Statement], base_forms: BaseForms, questions: Questions, random: Random
    ) -> None:
        self._base_forms = base_forms
        self._questions = questions
        self._random = random
        nodes = [node for statement in statements for node in statement.clause().walk()]
        names = [node for node in nodes if node.label == "NP" and node.labels() == ["NNP", "NNP"]]
        self._names = [name for name in names if name.functions == ("SBJ",)]  # mostly people's
        self._speakers = [
            statement.subject
            for statement in statements
            if statement.verb.word in _SPEAKING_VERBS
            and statement.subject.leaves()[-1].label in ("NN", "NNP")
        ]
        self._properties = [
            statement.predicate
            for statement in statements
            if statement.verb.word in FORMS_OF_BE and statement.predicate.labels()[1:] in (["ADJP"], ["VP"])
            if len(statement.predicate.leaves()) < 5
            and statement.predicate.leaves()[-1].label in ("JJ", "VBN")
        ]
        self._transitives: dict[str, list[Statement]] = {}
        for statement in statements:
            if statement.predicate.labels()[1:] == ["NP"] and len(statement.clause().leaves()) < 7:
                self._transitives.setdefault(statement.verb.word, []).append(statement)

    def command(self, statement: Statement) -> Node | None:
        """Make "Close the door.", perhaps with "please", "do n't" or "let 's"."""
        verb_phrase = self._imperative(statement)
        if verb_phrase is None:
            return None
        chance = self._random.random()
        if chance < 0.1:
            parts = [parse("(INTJ (UH please))"), verb_phrase]
        elif chance < 0.2:
            parts = [phrase("VP", leaf("VB", "do"), leaf("RB", "n't"), verb_phrase)]
        elif chance < 0.25:
            parts = [phrase("VP", leaf("VB", "let"), phrase("S", parse("(NP-SBJ (PRP 's))"), verb_phrase))]
        else:
            parts = [verb_phrase]
        return as_sentence(phrase("S-IMP", *parts), self._random.choice((".", ".", ".", "!", "")))

    def request_to_name(self, statement: Statement) -> Node | None:
        """Make "Name a river that flows north.", as a quiz asks."""
        described = statement.main_phrase.child("NP")
        if (
            described is None
            or described.labels()[0] != "NP"
            or described.leaves()[0].word not in ("a", "the")
        ):
            return None
        verb = leaf("VB", self._random.choice(("name", "name", "list", "define", "describe")))
        return as_sentence(phrase("S-IMP", phrase("VP", verb, phrase("NP", *described.children))))

    def _imperative(self, statement: Statement) -> Node | None:
        if statement.subject.text() not in ("i", "you", "we", "he", "she", "they"):
            return None  # only what people do can be commanded
        verb, *rest = statement.main_phrase.children
        base = verb.word if verb.label == "VB" else self._base_forms.of(verb) if verb.word else None
        if (
            base is None
            or base in _NOT_COMMANDS
            or verb.word in FORMS_OF_BE
            or "CC" in [c.label for c in rest]
        ):
            return None
        return phrase("VP", leaf("VB", base), *rest)

    def one_word(self, statement: Statement) -> Node | None:
        """Make "Wait!", "Slowly." or "Wonderful" of a word that is a whole phrase in the statement."""
        mark = self._random.choice((".", "!", ""))
        verb_phrase = self._imperative(statement)
        if verb_phrase and not {"NP", "S", "SBAR", "ADJP", "PRT"} & set(verb_phrase.labels()):
            return as_sentence(phrase("S-IMP", phrase("VP", verb_phrase.children[0])), mark)
        for node in statement.predicate.walk():
            is_adverb = node.label == "ADVP" and node.labels() == ["RB"] and node.text().endswith("ly")
            is_adjective = node.label == "ADJP" and node.labels() == ["JJ"]
            if is_adverb or (is_adjective and self._random.random() < 0.4):
                return as_sentence(phrase(node.label, *node.children), mark)
        return None

    def short_clause(self, statement: Statement) -> Node | None:
        """Cut a statement down to four words at most, as in "Prices fell." or "Some liked it."."""
        while drop_last_adjunct(statement):
            pass
        for node in statement.clause().phrases():
            if (
                node.label == "NP"
                and node.labels()[0] == "NP"
                and node.labels()[1:] in (["PP"], ["SBAR"], ["VP"])
            ):
                node.children = node.children[0].children
        statement.adverbs = []
        subject = statement.subject
        if subject.labels()[-1] == "NNS" and all(child.word for child in subject.children):
            subject.children = subject.children[-1:]
        elif subject.text() in ("they", "we") and self._random.random() < 0.5:
            subject.children = [
                parse(self._random.choice(("(DT all)", "(DT some)", "(DT both)", "(JJ many)")))
            ]
        elif subject.labels() == ["PRP"] and self._random.random() < 0.8:
            return None  # the corpora have enough of these
        clause = statement.clause()
        return as_sentence(clause) if len(clause.leaves()) <= 4 else None

    def gapped_clause(self, statement: Statement) -> Node | None:
        """Make "Ann chose tea and Bo coffee." of two statements with one verb."""
        others = self._transitives.get(statement.verb.word, [])
        if (
            statement.predicate.labels()[1:] != ["NP"]
            or len(others) < 2
            or statement.verb.word in FORMS_OF_BE
        ):
            return None
        other = self._random.choice(others).copy()
        remnants = [self._name("NP-SBJ"), other.predicate.children[1]]
        objects = (statement.predicate.children[1], remnants[1])
        if not all(node.labels()[-1] in ("NN", "NNS") for node in objects):
            return None
        statement.subject = self._name("NP-SBJ")
        if self._random.random() < 0.6:  # the hard case: a bare name, and then a bare noun
            for node in (statement.subject, *remnants, objects[0]):
                node.children = node.children[-1:]
        comma = [leaf(",", ",")] * (self._random.random() < 0.4)
        return as_sentence(phrase("S", statement.clause(), *comma, leaf("CC", "and"), phrase("S", *remnants)))

    def relative_clause(self, statement: Statement) -> Node | None:
        """Make "The book (that) I lent you is new." or "The lamp, which was new, is gone."."""
        verb_phrase = statement.main_phrase
        objects = [child for child in verb_phrase.children if child.label == "NP" and not child.functions]
        if objects and _is_common_noun(objects[-1]) and self._random.random() < 0.8:
            head, pronoun = objects[-1], self._random.choice(("", "", "", "that", "which"))
            verb_phrase.replace(head)
            clause = statement.clause()
        elif _is_common_noun(statement.subject):
            head, pronoun = statement.subject, self._random.choice(("that", "that", "which", ", which"))
            clause = phrase("S", *statement.adverbs, statement.predicate)
        else:
            return None
        head.functions = ()
        if head.children[0].label == "DT":
            head.children[0] = leaf("DT", "the")
        opener = [phrase("WHNP", leaf("WDT", pronoun.removeprefix(", ")))] if pronoun else []
        relative = phrase("SBAR", *opener, clause)
        parts = [head, leaf(",", ","), relative, leaf(",", ",")] if "," in pronoun else [head, relative]
        predicate = self._random.choice(self._properties).copy()
        forms = ("(VBP are)", "(VBD were)") if head.children[-1].label == "NNS" else ("(VBZ is)", "(VBD was)")
        predicate.children[0] = parse(forms[statement.verb.label == "VBD"])
        return as_sentence(phrase("S", phrase("NP-SBJ", *parts), predicate))

    def quotation(self, statement: Statement) -> Node | None:
        """Make '"We won," said the coach.', '"Is it so?" she asked.', or the same without marks."""
        chance = self._random.random()
        mark, verbs = leaf(",", ","), _SAYING
        if chance < 0.2:
            ask = self._random.choice((self._questions.yes_or_no, self._questions.about_object))
            speech, mark, verbs = ask(statement), leaf(".", "?"), _ASKING
            if speech:
                speech.children.pop()
        elif chance < 0.25 and (command := self._imperative(statement)):
            speech = phrase("S-IMP", command)
        else:
            speech = statement.clause()
        if speech is None:
            return None
        speech.functions += ("TPC",)
        is_quoted = chance < 0.85
        quoted = [leaf("``", '"'), speech, mark, leaf("''", '"')] if is_quoted else [speech, mark]
        verb_phrase = phrase("VP", parse(self._random.choice(verbs)))
        if self._random.random() < 0.65:
            return as_sentence(phrase("SINV", *quoted, verb_phrase, self._speaker(may_be_long=True)))
        pronoun = phrase("NP-SBJ", leaf("PRP", self._random.choice(("he", "she"))))
        speaker = pronoun if self._random.random() < 0.5 else self._speaker(may_be_long=False)
        return as_sentence(phrase("S", *quoted, speaker, verb_phrase))

    def interrupted_quotation(self, statement: Statement) -> Node | None:
        """Make "The plan, he said, will fail.", where the report is an aside."""
        if len(statement.subject.leaves()) < 2 or statement.subject.leaves()[-1].label == ",":
            return None
        verb_phrase = phrase("VP", parse(self._random.choice(_SAYING)))
        speaker = self._speaker(may_be_long=False)
        is_inverted = self._random.random() < 0.4
        report = phrase("SINV", verb_phrase, speaker) if is_inverted else phrase("S", speaker, verb_phrase)
        clause = statement.clause()
        clause.children.insert(1, phrase("PRN", leaf(",", ","), report, leaf(",", ",")))
        return as_sentence(clause)

    def _speaker(self, *, may_be_long: bool) -> Node:
        """Choose one who speaks in the corpus, a role, or a name with a role in apposition."""
        chance = self._random.random()
        role = self._random.choice(_ROLES)
        article = self._random.choice(("the", "an" if role[0] in "aeiou" else "a"))
        described = phrase("NP", leaf("DT", article), leaf("NN", role))
        if may_be_long and chance < 0.35:
            preposition = leaf("IN", self._random.choice(("at", "of", "for", "with")))
            described = phrase("NP", described, phrase("PP", preposition, self._name("NP")))
            return phrase("NP-SBJ", self._name("NP"), leaf(",", ","), described)
        if chance < 0.6:
            return phrase("NP-SBJ", *described.children)
        return self._random.choice(self._speakers).copy()

    def _name(self, label: str) -> Node:
        return phrase(label, *self._random.choice(self._names).copy().children)


def _is_common_noun(node: Node) -> bool:
    labels = node.labels()
    return labels[-1] in ("NN", "NNS") and labels[0] in ("DT", "JJ") and set(labels[1:-1]) <= {"JJ", "NN"}
