"""Patterns with names, for English in the Penn Treebank's labels. In a pattern, %NAME stands for one."""

import re
from typing import NamedTuple


class Named(NamedTuple):
    """What a pattern's first node is, and the pattern."""

    meaning: str
    definition: str


def _word(words: str) -> str:
    """A regular expression for any of these words, in any letter case."""
    return f"/(?i)^({'|'.join(words.split())})$/"


_FINITE = "MD|VBD|VBP|VBZ"
_SENTENCE = "@S|SBARQ|SINV|SQ"
_BE = "be being been am is are was were ai ['’]?(m|re|s)"
_GET = "get gets getting got gotten"
_LINKING = "becom(e|es|ing) became (remain|seem)(s|ed|ing)?"
_DAYS = "today tomorrow yesterday tonight (mon|tues|wednes|thurs|fri|satur|sun)days?"
_PERIODS = "times? day night morning afternoon evening week weekend month year summer winter spring fall"

_PARTS = {
    "in-tree-with-function-tags": "__ : (/^[A-Z]+-[A-Z]{3}/ < (__ < __))",
    "passive-auxiliary": f"/^(VB|AUX)/ < {_word(f'{_BE} {_GET}')}",
    "action-verb": f"/^VB/ !< {_word(f'{_BE} {_LINKING}')}",
    # Verbs in a phrase of their own, as in "[aiding and abetting] a crime", which have no object yet.
    "verb-group": "@VP <+(@VP) %action-verb !<+(@VP) @NP|S|SBAR|ADJP",
    "time-phrase": (
        f"@NP [<# (__ < {_word(_DAYS)}) "
        f"| <# (__ < {_word(_PERIODS)}) < (__ < {_word('last next this that every each all several')})]"
    ),
    "subject-by-place": (
        # Before the verb phrase, with no other noun phrase between.
        "(@NP > @S|SBAR $++ @VP|MD|VBD|VBP|VBZ !$++ (@NP !== %time-phrase $++ @VP) "
        "[!== %time-phrase | !$-- @NP]) "
        # In a clause without a verb, as in "made [it] easy".
        "| (@NP > (@S !< @VP|S|MD|VBD|VBP|VBZ) !$-- @NP) "
        # After the verb, in a question or an inversion.
        "| (@NP > @SQ|SINV $-- /^(VB|MD|VP)/ !$-- (@NP $-- /^(VB|MD|VP)/)) "
        # A clause itself, as in "[what happened] was odd".
        "| (@S|SBAR > (@S !< @NP) $+ @VP)"
    ),
    "finite-verb-phrase": f"@VP <+(@VP) {_FINITE}",
    "finite-clause": (
        f"(@S|SINV|SQ [<+(@VP) {_FINITE} | > ROOT !< @NP < (@VP !< TO <+(@VP) VB)]) "
        # A parser may leave the S out, or give it another label.
        "| (%finite-verb-phrase > @SBAR|SBARQ) | (@NP|PRN|FRAG|X < (@NP $++ %finite-verb-phrase))"
    ),
    "l2sca-finite-clause": (
        f"@S|SINV|SQ [> ROOT <, (@VP <# VB) | <# {_FINITE} "
        f"| < (@VP [<# {_FINITE} | < CC < (@VP <# {_FINITE})])]"
    ),
    "main-clause": f"{_SENTENCE} [> ROOT | $-- {_SENTENCE} !>> @SBAR|VP]",
}

NAMED_PATTERNS = {
    "passive": Named(
        "a past participle after a form of be or get",
        f"VBN|VBD !< {_word('been got was were')} [== VBN $-- %passive-auxiliary "
        "| > (@VP !< @VP|TO|MD [$-- %passive-auxiliary | $-- (@VP <- %passive-auxiliary) "
        "| > (@VP !< /^(VB|AUX|MD|TO)/ $-- %passive-auxiliary)])]",
    ),
    "relative-clause": Named(
        "a clause that modifies a noun phrase, or comments with which on what went before",
        "@SBAR !<, @SBAR [> @NP $-- @NP [<, @WHNP|WHADVP|WHPP|WDT|NP | <, %finite-clause] "
        "| >, (@SBAR > @NP $-- @NP) <, @WHNP|WHADVP|WHPP "
        f"| <, (@WHNP|WHPP|WDT << {_word('which who whom whose that')}) , /^(NN|CD|,|:|-[LR]RB-)/]",
    ),
    "subject": Named(
        "a phrase with the function tag SBJ, or in a tree without such tags one that stands in its place",
        "(/^[A-Z]+-(.*-)?SBJ/ < __) | (%subject-by-place !== %in-tree-with-function-tags)",
    ),
    "object": Named(
        "a noun phrase after its verb, direct or indirect, that is no predicate or adverbial",
        "@NP > @VP [$-- %action-verb | $- %verb-group] "
        "[== %in-tree-with-function-tags !== /-(PRD|TMP|ADV|EXT|LOC|DIR|MNR|VOC|SBJ)/ "
        "| !== %in-tree-with-function-tags !== %time-phrase !$- /^(,|:|IN|TO|-LRB-)$/ !$++ /^VB/]",
    ),
    "question": Named(
        "a direct question: an inverted clause, or else a sentence that ends in a question mark",
        # Questions that are joined count one each, and the SQ inside a wh-question is no second one.
        "(@SBARQ !< @SBARQ) | (@SQ !>+(@SQ|VP) @SBARQ !> @SBAR !< @SQ|SBARQ) "
        r"| (!@SBARQ|SQ > ROOT !<< @SBARQ|SQ <<- /^[?!]*\?[?!]*$/ < (__ < __))",
    ),
    "clause": Named(
        "a clause with a finite verb, an imperative, or a fragment that is a whole sentence",
        "%finite-clause | (@FRAG > ROOT !<< %finite-clause)",
    ),
    # The units of the L2 Syntactic Complexity Analyzer (Lu, 2010), undisturbed by function tags.
    "t-unit": Named(
        "a main clause with all that depends on it, or a fragment that is a whole sentence",
        "%main-clause | (@FRAG > ROOT !<< %main-clause)",
    ),
    "l2sca-clause": Named(
        "a clause as L2SCA counts it, which misses a finite verb that is nested in a second VP",
        "%l2sca-finite-clause | (@FRAG > ROOT !<< %l2sca-finite-clause)",
    ),
    "dependent-clause": Named("a finite subordinate clause", "@SBAR < %l2sca-finite-clause"),
    "complex-t-unit": Named("a T-unit with a dependent clause", "%main-clause << %dependent-clause"),
    "verb-phrase": Named(
        "the verb phrase of a clause, finite or not",
        f"(@VP > @S|SINV|SQ) | ({_FINITE} > (@SQ !< @VP))",
    ),
    "coordinate-phrase": Named("an ADJP, ADVP, NP or VP with a conjunction", "@ADJP|ADVP|NP|VP < CC"),
    "complex-nominal": Named(
        "a noun phrase with a modifier, a nominal clause, or a gerund or infinitive as subject",
        "(@NP !> @NP [<< JJ|POS|PP|S|VBG | << (@PP|S < __) | << (@NP $++ @NP !$+ CC)]) "
        "| (@SBAR [<# @WHNP | <# (IN < That|that|For|for) | <, @S] [$+ @VP | > @VP]) "
        "| (@S < (@VP <# VBG|TO) $+ @VP)",
    ),
}
DEFINITIONS = _PARTS | {name: named.definition for name, named in NAMED_PATTERNS.items()}


def pattern_name(pattern: str) -> str | None:
    """Give the name if a whole pattern is one, however it is typed: "relative clauses" or "T-unit"."""
    typed = re.sub(r"[\s_]+", "-", pattern.strip().removeprefix("%").lower())
    name = typed.removesuffix("s")
    is_label = pattern.isupper()
    return name if name in NAMED_PATTERNS and not is_label else None
