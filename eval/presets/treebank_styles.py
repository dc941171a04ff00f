"""Bring open treebanks into the styles that the shipped probes write. docs/presets.md describes both.

    python eval/presets/treebank_styles.py en_masc/test.trees > test.penn.trees

As a script it converts English trees to the older Penn style, for scoring the `en-` probes on them.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from itertools import compress

from zsp_jax import Tree, read_trees
from zsp_jax.trees.tree import Span, category

UNKNOWN = "?"  # a label or tag that training learns nothing from


def _table(text: str) -> dict[str, str]:
    """From "NEW: old old; NEW: old"."""
    table: dict[str, str] = {}
    for entry in text.split(";"):
        new, old = entry.split(":", 1)
        table |= dict.fromkeys(old.split(), new.strip())
    return table


_NOT_IN_OLDER_PENN = {"NML", "NX", "EDITED", "CAPTION", "HEADING", "TITLE", "CIT", "ROOT"}
_OLDER_PENN_TAGS = _table("-LRB-: -LSB-; -RRB-: -RSB-; JJ: AFX; NN: XX ADD GW; .: SU") | {
    "HYPH": ":",
    "NFP": ":",
}

_ENGLISH_LABELS = _table(
    "S: S SQ SINV SBARQ; SBAR: SBAR; NP: NP WHNP NAC; VP: VP RRC; PP: PP WHPP; ADJP: ADJP WHADJP; "
    "ADVP: ADVP WHADVP; QP: QP; PRN: PRN; INTJ: INTJ; FRAG: FRAG"
)
_INDONESIAN_LABELS = _ENGLISH_LABELS | {"CP": "SBAR", "RPN": "SBAR"}
_FRENCH_LABELS = _table(
    "S: SENT Sint; SBAR: Ssub Srel; NP: NP; VP: VPinf VPpart; PP: PP; ADJP: AP; ADVP: AdP"
)
_JAPANESE_LABELS = _table(
    "S: IP; SBAR: CP; NP: NP NML; PP: PP; ADJP: ADJP; ADVP: ADVP; QP: NUMCLP; PRN: PRN; FRAG: FRAG"
)

# Tags that stand for more than one UD tag, such as Penn's IN, are left unknown.
_ENGLISH_TAGS = _table(
    "NOUN: NN NNS; PROPN: NNP NNPS; ADJ: JJ JJR JJS; ADV: RBR RBS WRB; PRON: PRP PRP$ WP WP$ EX; NUM: CD; "
    "CCONJ: CC; INTJ: UH; AUX: MD; PART: POS; SYM: $; PUNCT: . , : `` '' -LRB- -RRB-"
)
_FRENCH_TAGS = _table(
    "NOUN: NC; PROPN: NPP; ADJ: ADJ; ADV: ADV ADVWH; ADP: P P+D; CCONJ: CC; SCONJ: CS; "
    "PRON: CLS CLR CLO PRO PROREL PROWH; VERB: VPR; PUNCT: PONCT"
)
_JAPANESE_TAGS = _table(
    "NOUN: N CL; PROPN: NPR; VERB: VB; AUX: AX AXD PASS NEG VB0; ADJ: ADJI ADJN; ADV: ADV; PRON: PRO WPRO; "
    "NUM: NUM; DET: D; CCONJ: CONJ; PUNCT: PU -LRB- -RRB-"
)
_INDONESIAN_TAGS = _table(
    "NOUN: NNO; PROPN: NNP; VERB: VBI VBT VBP; ADP: PPO; ADV: ADV; ADJ: ADJ; NUM: NUM; CCONJ: CCN; "
    "SCONJ: CSN; DET: ART; PRON: PRN PRR PRK; PUNCT: PUN"
)
_PHRASE_OF_HEAD = _table(
    "NP: NOUN PROPN PRON SYM X DET; S: VERB AUX; ADJP: ADJ; ADVP: ADV PART; QP: NUM; INTJ: INTJ"
)


def older_penn(tree: Tree) -> Tree:
    """As in the older Penn Treebank, and in our own word splitting: flat nominals, hyphens joined."""
    tree = _join_hyphens(tree)
    tree = _relabel(tree, lambda label: None if category(label) in _NOT_IN_OLDER_PENN else category(label))
    return replace(tree, tags=tuple(_OLDER_PENN_TAGS.get(category(tag), category(tag)) for tag in tree.tags))


def english(tree: Tree) -> Tree:
    return _to_common(older_penn(tree), _ENGLISH_LABELS, _ENGLISH_TAGS)


def french(tree: Tree) -> Tree:
    return _to_common(_with_verb_phrases(tree), _FRENCH_LABELS | {"VP": "VP"}, _FRENCH_TAGS)


def japanese(tree: Tree) -> Tree:
    return _to_common(tree, _JAPANESE_LABELS, _JAPANESE_TAGS)


def indonesian(tree: Tree) -> Tree:
    return _to_common(tree, _INDONESIAN_LABELS, _INDONESIAN_TAGS)


def dependency_yields(tree: Tree) -> Tree:
    """A yield is named after its head, unless an adposition or a subordinator of its own is at an edge."""
    labels = []
    for index, (start, end) in enumerate(tree.spans):
        own = [at for at in range(start, end) if tree.tags[at] != "PUNCT"] or [start]
        edges = [at for at in (own[0], own[-1]) if not _is_in_lower_phrase(tree, index, at)]
        markers = {tree.tags[at] for at in edges}
        label = _PHRASE_OF_HEAD.get(tree.labels[index], "PP" if tree.labels[index] == "ADP" else UNKNOWN)
        if (start, end) == (0, len(tree.words)):
            label = "S" if {"VERB", "AUX"} & set(tree.tags) else label
        elif "SCONJ" in markers:
            label = "SBAR"
        elif "ADP" in markers:
            label = "SBAR" if label == "S" else "PP"
        labels.append(label)
    return replace(tree, labels=tuple(labels))


def _is_in_lower_phrase(tree: Tree, index: int, word: int) -> bool:
    return any(start <= word < end for start, end in tree.spans[index + 1 :])


def _to_common(tree: Tree, labels: dict[str, str], tags: dict[str, str]) -> Tree:
    tree = _relabel(tree, lambda label: labels.get(category(label).partition(";")[0]))
    return replace(tree, tags=tuple(tags.get(category(tag), UNKNOWN) for tag in tree.tags))


def _relabel(tree: Tree, new_label: Callable[[str], str | None]) -> Tree:
    """A phrase without a new label goes, and so does a repeated one. A sentence keeps a root."""
    whole = (0, len(tree.words))
    phrases = [(span, new_label(label)) for span, label in zip(tree.spans, tree.labels, strict=True)]
    kept = list(dict.fromkeys((span, label) for span, label in phrases if label))
    if not kept or kept[0][0] != whole:
        # Where a caption or a heading held a phrase and its full stop, that phrase becomes the root.
        is_nearly_whole = kept and kept[0][0] == (0, whole[1] - 1) and not tree.words[-1].isalnum()
        kept = [(whole, kept[0][1]), *kept[1:]] if is_nearly_whole else [(whole, "FRAG"), *kept]
    return replace(tree, spans=tuple(span for span, _ in kept), labels=tuple(label for _, label in kept))


def _join_hyphens(tree: Tree) -> Tree:
    words, tags = list(tree.words), list(tree.tags)
    starts_word = [True] * (len(words) + 1)
    for place in range(1, len(words) - 1):
        if (
            category(tags[place]) == "HYPH"
            and words[place - 1][-1].isalnum()
            and words[place + 1][0].isalnum()
        ):
            starts_word[place] = starts_word[place + 1] = False
    for place in reversed(range(1, len(words))):
        if not starts_word[place]:
            words[place - 1] += words[place]
            tags[place - 1] = tags[place] if category(tags[place]).startswith(("NN", "CD")) else "JJ"
    for place in range(len(words) - 1):  # as in the older style, a compound before its noun is an adjective
        following = next(at for at in range(place + 1, len(words) + 1) if starts_word[at])
        modifies = following < len(words) and category(tree.tags[following]).startswith("NN")
        if starts_word[place] and following > place + 1 and modifies and tags[place] != "NNP":
            tags[place] = "JJ"

    def survives(span: Span, label: str) -> bool:
        is_one_compound = span[1] - span[0] > 1 and sum(starts_word[span[0] : span[1]]) == 1
        is_modifier = category(label) != "NP" and tags[span[0]] == "JJ" and span != (0, len(words))
        return starts_word[span[0]] and starts_word[span[1]] and not (is_one_compound and is_modifier)

    kept = list(map(survives, tree.spans, tree.labels))
    joined = Tree(
        tuple(words), tuple(compress(tree.spans, kept)), tuple(compress(tree.labels, kept)), tuple(tags)
    )
    return joined.restricted_to(starts_word[:-1])


def _with_verb_phrases(tree: Tree) -> Tree:
    """A French clause is flat. Its verb cluster and all that follows it become a VP, less subject clitics."""
    phrases = list(zip(tree.spans, map(category, tree.labels), strict=True))
    enclosing: list[tuple[Span, str]] = []
    added: dict[Span, list[tuple[Span, str]]] = {}
    for span, label in phrases:
        while enclosing and enclosing[-1][0][1] <= span[0]:
            enclosing.pop()
        if label == "VN" and enclosing and enclosing[-1][1] in ("SENT", "Sint", "Ssub", "Srel"):
            (clause_start, end), _ = enclosing[-1]
            has_clitic = category(tree.tags[span[0]]) == "CLS" and span[1] - span[0] > 1
            while (
                end > span[1] and category(tree.tags[end - 1]) == "PONCT" and not _ends_inner(tree, span, end)
            ):
                end -= 1
            verb_phrase = [((span[0] + has_clitic, end), "VP")]
            added.setdefault(
                (clause_start, enclosing[-1][0][1]),
                [((span[0], span[0] + 1), "NP")] * has_clitic + verb_phrase,
            )
        enclosing.append((span, label))
    phrases = [phrase for phrase in phrases if phrase[1] not in ("VN", "COORD")]
    new = [phrase for clause in added.values() for phrase in clause]
    ordered = sorted(phrases + new, key=lambda phrase: (phrase[0][0], -phrase[0][1]))
    return replace(
        tree, spans=tuple(span for span, _ in ordered), labels=tuple(label for _, label in ordered)
    )


def _ends_inner(tree: Tree, verb: Span, end: int) -> bool:
    return any(start >= verb[0] and stop == end for start, stop in tree.spans if start > verb[0])


if __name__ == "__main__":
    for path in sys.argv[1:]:
        for tree in read_trees(path):
            print(older_penn(tree))
