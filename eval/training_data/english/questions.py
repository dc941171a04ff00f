"""Turn statements into questions, bracketed as the Penn Treebank's guidelines ask."""

from random import Random

from ..nodes import Node, leaf, parse, phrase
from .statements import FORMS_OF_BE, Statement, as_sentence
from .verbs import BaseForms

_DO = {"VBD": "did", "VBZ": "does", "VBP": "do"}
_HAVE_AND_DO = ("has", "have", "had", *_DO.values())
_WH_ADVERBS = {"TMP": "when", "LOC": "where", "DIR": "where", "PRP": "why", "MNR": "how"}
_PEOPLE = ("he", "she", "i", "we", "you", "him", "her", "me", "us", "someone", "everyone")
_MEASURES = ("(WHADVP (WRB how) (RB long))", "(WHADVP (WRB how) (RB often))", "(WHADVP (WRB how) (RB far))")


class Questions:
    """Each public method edits a statement into one kind of question, or returns None if it cannot."""

    def __init__(self, base_forms: BaseForms, random: Random) -> None:
        self._base_forms = base_forms
        self._random = random

    def yes_or_no(self, statement: Statement) -> Node | None:
        """Ask "Did the ferry leave?"."""
        inverted = self._invert(statement)
        return inverted and as_sentence(inverted, "?")

    def about_subject(self, statement: Statement) -> Node | None:
        """Ask "Which ferry left?". The rest keeps its order."""
        if statement.subject.leaves()[0].label == "EX" or statement.verb.word == "am":
            return None
        asked = self._wh_noun_phrase(statement.subject)
        if asked is None or (statement.verb.label == "VBP" and asked.children[0].label == "WP"):
            return None
        if self._is_copular(statement) and not statement.adverbs:
            return self._question(asked, Node("SQ", statement.predicate.children))
        return self._question(asked, Node("SQ", [*statement.adverbs, statement.predicate]))

    def about_object(self, statement: Statement) -> Node | None:
        """Ask "What did she buy?"."""
        verb_phrase = statement.main_phrase
        objects = [child for child in verb_phrase.children if child.label == "NP" and not child.functions]
        asked = self._wh_noun_phrase(objects[-1]) if objects else None
        if asked is None:
            return None
        verb_phrase.replace(objects[-1])
        return self._question(asked, self._invert(statement))

    def about_prepositional_object(self, statement: Statement) -> Node | None:
        """Ask "What is it made of?" or "In which year did it sink?"."""
        verb_phrase = statement.main_phrase
        last = verb_phrase.children[-1]
        if last.label != "PP" or last.labels() not in (["IN", "NP"], ["TO", "NP"]):
            return None
        preposition, noun_phrase = last.children
        asked = self._wh_noun_phrase(noun_phrase)
        if "TMP" in last.functions and preposition.word == "in" and noun_phrase.labels() == ["CD"]:
            asked = parse("(WHNP (WDT what) (NN year))")
        if asked is None:
            return None
        if asked.children[0].label == "WDT" and {"TMP", "LOC"} & set(last.functions):
            verb_phrase.replace(last)
            asked = phrase("WHPP", preposition, asked)
        elif {"CLR", "DIR", "DTV", "PRD"} & set(last.functions):
            last.replace(noun_phrase)
        else:
            return None
        return self._question(asked, self._invert(statement))

    def about_adjunct(self, statement: Statement) -> Node | None:
        """Ask "When did it sink?", "Where is the harbour?", "Why did she go?" or "How long did it last?"."""
        verb_phrase = statement.main_phrase
        last = verb_phrase.children[-1]
        function = next((function for function in last.functions if function in _WH_ADVERBS), None)
        if function is None:
            asked = phrase("WHADVP", leaf("WRB", self._random.choice(("why", "how", "when"))))
            return self._question(asked, self._invert(statement)) if self._random.random() < 0.1 else None
        asked = phrase("WHADVP", leaf("WRB", _WH_ADVERBS[function]))
        if function == "TMP" and last.leaves()[0].word == "for":
            asked = parse(_MEASURES[0])
        elif function in ("TMP", "DIR") and self._random.random() < 0.15:
            asked = parse(_MEASURES[1 if function == "TMP" else 2])
        verb_phrase.replace(last)
        return self._question(asked, self._invert(statement))

    def about_degree(self, statement: Statement) -> Node | None:
        """Ask "How deep is the harbour?"."""
        adjective = statement.predicate.child("ADJP")
        if not self._is_copular(statement) or adjective is None or adjective.labels()[-1] != "JJ":
            return None
        if statement.predicate.children[1] is not adjective or statement.subject.text() == "it":
            return None
        statement.predicate.replace(adjective)
        asked = phrase("WHADJP", leaf("WRB", "how"), adjective.children[-1])
        return self._question(asked, self._invert(statement))

    def about_identity(self, statement: Statement) -> Node | None:
        """Ask "What is the name of the ferry?" or "Who was Ada Lovelace?" of a definite noun phrase."""
        candidates = [statement.subject, *statement.main_phrase.children]
        described = [node for node in candidates if node.label == "NP" and _is_definite(node)]
        if not described:
            return None
        noun_phrase = described[-1]
        noun_phrase.functions = ("SBJ",)
        is_plural = _head_words(noun_phrase)[-1].label in ("NNS", "NNPS") or "CC" in noun_phrase.labels()
        present, past = ("(VBP are)", "(VBD were)") if is_plural else ("(VBZ is)", "(VBD was)")
        verb = parse(self._random.choice((present, present, past)))
        if verb.word == "is" and self._random.random() < 0.1:
            verb.word = "'s"
        pronoun = "who" if set(noun_phrase.labels()) == {"NNP"} else "what"
        return self._question(phrase("WHNP", leaf("WP", pronoun)), phrase("SQ", verb, noun_phrase))

    def _question(self, asked: Node, rest: Node | None) -> Node | None:
        return rest and as_sentence(phrase("SBARQ", asked, rest), "?")

    def _is_copular(self, statement: Statement) -> bool:
        return statement.verb.word in FORMS_OF_BE and statement.predicate.child("VP") is None

    def _invert(self, statement: Statement) -> Node | None:
        """Put the auxiliary, or a form of "do", before the subject."""
        verb, *rest = statement.predicate.children
        if rest and rest[-1].label == ",":
            return None
        has_main_verb = verb.word in _HAVE_AND_DO and "VP" in statement.predicate.labels()
        if verb.label == "MD" or verb.word in FORMS_OF_BE or has_main_verb:
            negation = [rest.pop(0)] if rest and rest[0].word == "n't" else []
            return phrase("SQ", verb, *negation, statement.subject, *statement.adverbs, *rest)
        base = self._base_forms.of(verb)
        if base is None or (rest and rest[0].word in ("not", "n't")):
            return None
        verb_phrase = phrase("VP", leaf("VB", base), *rest)
        return phrase(
            "SQ", leaf(verb.label, _DO[verb.label]), statement.subject, *statement.adverbs, verb_phrase
        )

    def _wh_noun_phrase(self, noun_phrase: Node) -> Node | None:
        """Ask for a noun phrase with "who", "what", "which ferry", "how many boats" or the like."""
        words = _head_words(noun_phrase)
        nouns = [word for word in words if word.label in ("JJ", "NN", "NNS")]
        if not words or words[-1].label not in ("NN", "NNS") or "CC" in noun_phrase.labels():
            is_person = noun_phrase.text() in _PEOPLE or set(noun_phrase.labels()) == {"NNP"}
            return phrase("WHNP", leaf("WP", "who" if is_person else "what"))
        is_counted = words[0].label in ("CD", "QP") or words[0].word in ("many", "several", "some")
        nouns = [noun for noun in nouns if noun.word not in ("many", "several", "much", "few", "other")]
        if not nouns:
            return None
        chance = self._random.random()
        if words[-1].label == "NNS" and (is_counted or chance < 0.2):
            return phrase("WHNP", parse("(WHADJP (WRB how) (JJ many))"), *nouns)
        if words[0].label == "NN" and chance < 0.3:
            return phrase("WHNP", parse("(WHADJP (WRB how) (JJ much))"), *nouns)
        if chance < 0.45:
            return phrase("WHNP", leaf("WP", "what"))
        if chance < 0.53:
            kind = parse(f"(WHNP (WDT what) (NN {self._random.choice(('kind', 'type', 'sort'))}))")
            return phrase("WHNP", kind, phrase("PP", leaf("IN", "of"), phrase("NP", *nouns)))
        asked = phrase("WHNP", leaf("WDT", self._random.choice(("what", "what", "which"))), *nouns)
        if noun_phrase.labels() == ["NP", "PP"]:
            return phrase("WHNP", asked, noun_phrase.children[1])
        return asked


def _head_words(noun_phrase: Node) -> list[Node]:
    """List the children of the innermost NP, which ends in the head noun."""
    while noun_phrase.children[0].label == "NP" and not noun_phrase.children[-1].word:
        noun_phrase = noun_phrase.children[0]
    return noun_phrase.children


def _is_definite(noun_phrase: Node) -> bool:
    words = noun_phrase.leaves()
    if noun_phrase.functions not in ((), ("SBJ",), ("PRD",)) or words[-1].label == ",":
        return False
    is_name = noun_phrase.labels() == ["NNP", "NNP"]
    has_possessor = any(word.label == "POS" for word in words[:4])
    return is_name or has_possessor or (words[0].word == "the" and len(words) > 3)
