"""Patterns with names, for English in the Penn Treebank's labels. In a pattern, %NAME stands for one.

Clauses, T-units and the units built on them are those of Lu's L2 Syntactic Complexity Analyzer (2010),
except that function tags do not disturb them.
"""

import re

_FINITE = "MD|VBD|VBP|VBZ"
_SENTENCE = "@S|SBARQ|SINV|SQ"
_BE = "be|being|been|am|is|are|was|were|'m|'re|'s|’m|’re|’s"
_GET = "get|gets|getting|got|gotten"
_LINKING = (
    "become|becomes|becoming|became|remain|remains|remaining|remained|seem|seems|seeming|seemed|ai|m|s|re"
)
_TIMES = "today|tomorrow|yesterday|tonight|(mon|tues|wednes|thurs|fri|satur|sun)days?"
_PERIODS = "time|day|night|morning|afternoon|evening|week|weekend|month|year|summer|winter|spring|fall"

# What the named patterns are made of.
_PARTS = {
    "function-tagged": "__ : (/^[A-Z]+-[A-Z]{3}/ < (__ < __))",
    "passive-auxiliary": f"/^(VB|AUX)/ < /(?i)^({_BE}|{_GET})$/",
    "active-verb": f"/^(VB|AUX)/ !< /(?i)^({_BE}|{_LINKING})$/",
    "time-phrase": (
        f"@NP [<# (__ < /(?i)^({_TIMES})$/) "
        f"| <# (__ < /(?i)^({_PERIODS})$/) < (__ < /(?i)^(last|next|this|every|each|all)$/)]"
    ),
    "finite-clause": (
        f"@S|SINV|SQ [> ROOT <, (@VP <# VB) | <# {_FINITE} "
        f"| < (@VP [<# {_FINITE} | < CC < (@VP <# {_FINITE})])]"
    ),
    "main-clause": f"{_SENTENCE} [> ROOT | $-- {_SENTENCE} !>> @SBAR|VP]",
}

# For each: what its first node is, and its definition.
NAMED_PATTERNS = {
    "passive": (
        "a past participle after a form of be or get",
        "VBN|VBD !< /(?i)^(been|got)$/ [> (@VP !< @VP|TO|MD [$-- %passive-auxiliary "
        "| > (@VP !< /^(VB|AUX|MD|TO)/ $-- %passive-auxiliary)]) | == VBN $-- %passive-auxiliary]",
    ),
    "relative-clause": (
        "a clause that follows and modifies a noun phrase",
        "@SBAR > @NP $-- @NP [<, @WHNP|WHADVP|WHPP | <, %finite-clause]",
    ),
    "subject": (
        "a phrase with the function tag SBJ, or else the noun phrase or clause that stands as a subject does",
        "(/^[A-Z]+-(.*-)?SBJ/ < __) | (@NP !== %function-tagged "
        "[> @S $++ @VP !$++ (@NP $++ @VP) | > @SQ $-- /^(VB|MD)/ !$-- @NP])",
    ),
    "object": (
        "a noun phrase after its verb, direct or indirect, that is no predicate or adverbial",
        "@NP > @VP $-- /^VB/ [== %function-tagged !== /-(PRD|TMP|ADV|EXT|LOC|DIR|MNR|VOC|SBJ)/ "
        "| !== %function-tagged $-- %active-verb !== %time-phrase]",
    ),
    "question": (
        "a direct question",
        "@SBARQ|SQ !> @SBARQ !< @SQ|SBARQ",
    ),
    "clause": (
        "a clause with a finite verb, an imperative, or a fragment that is a whole sentence",
        "%finite-clause | (@FRAG > ROOT !<< %finite-clause)",
    ),
    "t-unit": (
        "a main clause with all that depends on it, or a fragment that is a whole sentence",
        "%main-clause | (@FRAG > ROOT !<< %main-clause)",
    ),
    "dependent-clause": ("a finite subordinate clause", "@SBAR < %finite-clause"),
    "complex-t-unit": ("a T-unit with a dependent clause", "%main-clause << %dependent-clause"),
    "verb-phrase": (
        "the verb phrase of a clause, finite or not",
        f"(@VP > @S|SINV|SQ) | ({_FINITE} > (@SQ !< @VP))",
    ),
    "coordinate-phrase": ("an ADJP, ADVP, NP or VP with a conjunction", "@ADJP|ADVP|NP|VP < CC"),
    "complex-nominal": (
        "a noun phrase with a modifier, a nominal clause, or a gerund or infinitive as subject",
        "(@NP !> @NP [<< JJ|POS|PP|S|VBG | << (@PP|S < __) | << (@NP $++ @NP !$+ CC)]) "
        "| (@SBAR [<# @WHNP | <# (IN < That|that|For|for) | <, @S] [$+ @VP | > @VP]) "
        "| (@S < (@VP <# VBG|TO) $+ @VP)",
    ),
}
DEFINITIONS = _PARTS | {name: definition for name, (_, definition) in NAMED_PATTERNS.items()}


def pattern_name(pattern: str) -> str | None:
    """Give the name if a whole pattern is one, however it is typed: "relative clauses" or "T-unit"."""
    typed = re.sub(r"[\s_]+", "-", pattern.strip().removeprefix("%").lower())
    name = typed.removesuffix("s")
    is_label = pattern.isupper()
    return name if name in NAMED_PATTERNS and not is_label else None
