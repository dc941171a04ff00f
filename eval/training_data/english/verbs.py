"""Find a verb's base form, which a question or a command needs."""

from collections.abc import Iterable

from ..nodes import Node

_IRREGULAR = (
    "has:have had:have does:do did:do goes:go went:go said:say made:make took:take came:come saw:see "
    "got:get gave:give found:find told:tell thought:think knew:know became:become began:begin felt:feel "
    "left:leave kept:keep held:hold brought:bring wrote:write stood:stand sat:sit ran:run met:meet paid:pay "
    "led:lead lost:lose sent:send built:build spent:spend fell:fall grew:grow won:win bought:buy sold:sell "
    "spoke:speak heard:hear meant:mean chose:choose drew:draw drove:drive broke:break rose:rise wore:wear "
    "caught:catch taught:teach fought:fight threw:throw flew:fly ate:eat drank:drink sang:sing shot:shoot "
    "put:put set:set hit:hit cut:cut read:read let:let cost:cost shook:shake slept:sleep struck:strike"
)
_ENDINGS = {
    "VBZ": (("s", ""), ("es", ""), ("ies", "y")),
    "VBD": (("ed", "e"), ("ed", ""), ("ied", "y")),
}


class BaseForms:
    """Strips endings, and accepts a result only if the trees have it as a base form."""

    def __init__(self, trees: Iterable[Node]) -> None:
        self._known = {word.word for tree in trees for word in tree.leaves() if word.label in ("VB", "VBP")}
        self._irregular = dict(pair.split(":") for pair in _IRREGULAR.split())

    def of(self, verb: Node) -> str | None:
        """Return the base form of a finite verb other than "be", or None if it is not known."""
        word = verb.word.lower()
        if verb.label == "VBP":
            return word if word.isalpha() else None
        if word in self._irregular:
            return self._irregular[word]
        endings = _ENDINGS.get(verb.label, ())
        guesses = [word.removesuffix(old) + new for old, new in endings if word.endswith(old)]
        if word.endswith("ed") and len(word) > 4 and word[-3] == word[-4]:
            guesses.append(word[:-3])
        return next((guess for guess in guesses if guess in self._known), None)
