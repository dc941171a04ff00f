"""Bring the French Sequoia and Spanish AnCora treebanks, whose clauses are flat, to the common labels."""

from zsp_jax.trees.tree import category

from ..nodes import Node, table
from .clauses import Part, Role, build_clause, without_empty_subject
from .tidying import tidy

_FRENCH_LABELS = table("NP: NP; PP: PP; ADJP: AP; ADVP: AdP")
_FRENCH_CLAUSES = ("SENT", "Sint", "Ssub", "Srel", "VPinf", "VPpart")
_FRENCH_TAGS = table(
    "NOUN: NC; PROPN: NPP; ADJ: ADJ ADJWH PREF; ADV: ADV ADVWH; ADP: P P+D P+PRO; CCONJ: CC; SCONJ: CS; "
    "PRON: CLS CLR CLO PRO PROREL PROWH; VERB: V VS VPP VPR VINF VIMP; DET: DET DETWH; PUNCT: PONCT; INTJ: I"
)
_SPANISH_LABELS = table("NP: sn; PP: sp; ADJP: sa s.a; ADVP: sadv; INTJ: interjeccio; PRN: inc")
_SPANISH_VERB_GROUPS = ("grup.verb", "infinitiu", "gerundi", "participi")
_SPANISH_CLITICS = ("me", "te", "se", "lo", "la", "le", "nos", "os", "los", "las", "les")
# By the first two letters of a tag, or else by the first.
_SPANISH_TAGS = table(
    "NOUN: n; PROPN: np; ADJ: a; ADV: r; ADP: s; CCONJ: cc; SCONJ: cs; PRON: p; VERB: v; AUX: va vs; "
    "DET: d; NUM: z w dn; PUNCT: f; INTJ: i"
)


def french(tree: Node) -> Node:
    """Convert a Sequoia tree."""
    for node in tree.phrases():
        if node.label == "VN":
            _mark_auxiliaries(node)
    for word in tree.leaves():
        is_subject = word.label.startswith("CLS")
        word.functions = ("SUJ",) * is_subject + ("REL",) * word.label.startswith("PROREL")
        word.label = "NUM" if word.word[0].isdigit() else _FRENCH_TAGS.get(category(word.label), word.label)
        word.label = word.label if word.label in (*_FRENCH_TAGS.values(), "AUX", "NUM") else "X"
    for node in tree.phrases():
        if node.label in _FRENCH_CLAUSES or (node.label == "COORD" and "VN" in node.labels()):
            _french_clause(node)
        elif node.label in _FRENCH_LABELS:
            node.label = _FRENCH_LABELS[node.label]
            _french_coordination(node)
    for node in tree.phrases():
        for child in [child for child in node.children if child.label in ("COORD", "VN")]:
            node.dissolve(child)
    return _finished(tree)


def _mark_auxiliaries(cluster: Node) -> None:
    verbs = [word for word in cluster.children if word.word and word.label.startswith("V")]
    for verb in verbs[:-1]:
        verb.label = "AUX"


def _french_coordination(node: Node) -> None:
    """Sequoia hangs later conjuncts from the first. Here they are its sisters."""
    later = node.child("COORD")
    if later and later.labels()[-1] == node.label and later is not node.children[0]:
        node.group(0, node.children.index(later), node.label)


def _french_clause(node: Node) -> None:
    is_conjunct = node.label == "COORD"
    lead = []
    while node.children[0].label in ("CCONJ", "PUNCT") and node.children[1:]:
        lead.append(node.children.pop(0))
    later = [child for child in node.children[1:] if child.label == "COORD"]
    split = node.children.index(later[0]) if later else len(node.children)
    own, rest = node.children[:split], node.children[split:]
    rest = [part for child in rest for part in (child.children if child.label == "COORD" else [child])]
    has_opener = node.label in ("Ssub", "Srel") or own[0].label in ("SCONJ", "ADP")
    openers = own[: _count_openers(own)] if has_opener else []
    parts = [part for child in own[len(openers) :] for part in _french_parts(child)]
    clause = _clause(openers, _as_one_phrase(parts) if node.label == "VPpart" else parts, rest)
    if node.label == "VPpart" or is_conjunct:
        clause = without_empty_subject(clause)
    if is_conjunct:
        node.children = [*lead, clause]
    else:
        node.label, node.children = clause.label, [*lead, *clause.children]


def _count_openers(children: list[Node]) -> int:
    """Count the children up to a clause's subordinator or relative phrase, if that comes first or second."""
    for count, child in enumerate(children[:2], 1):
        is_relative = child.label != "VN" and any("REL" in word.functions for word in child.leaves()[:3])
        if child.label in ("SCONJ", "ADP") or is_relative:
            return count
    return 0


def _french_parts(child: Node) -> list[Part]:
    if child.label == "VERB":  # a participle
        return [Part(child, "verb")]
    if child.label != "VN":
        is_argument = bool(child.functions) and "MOD" not in child.functions
        return [Part(child, "subject" if "SUJ" in child.functions else _plain_role(child, is_argument))]
    parts = []
    for word in child.children:
        if "SUJ" in word.functions:
            parts.append(Part(Node("NP", [word]), "subject"))
        else:
            parts.append(Part(word, "verb" if word.label == "VERB" else "auxiliary"))
    return parts


def spanish(tree: Node) -> Node:
    """Convert an AnCora tree."""
    for word in tree.leaves():
        tag = word.label.lower()
        word.label = _SPANISH_TAGS.get(tag[:2]) or _SPANISH_TAGS.get(tag[0], "X")
        word.functions = ("3",) * (tag[:1] == "v" and tag[4:5] == "3")
    for node in tree.phrases():
        if node.label in ("S", "sentence"):
            _spanish_clause(node)
        elif node.label in _SPANISH_LABELS:
            node.label = _SPANISH_LABELS[node.label]
    for node in tree.phrases():
        for child in list(node.children):
            if child.children and child.label[0].islower():
                node.dissolve(child)
    return _finished(tree)


def _spanish_clause(node: Node) -> None:
    children = list(node.children)
    lead = []
    while (
        children[1:]
        and children[0].leaves()[-1].label in ("CCONJ", "PUNCT")
        and len(children[0].leaves()) == 1
    ):
        lead.append(children.pop(0))
    verb = next((at for at, child in enumerate(children) if child.label in _SPANISH_VERB_GROUPS), None)
    if verb is None:
        is_coordination = any(child.label in ("S", "SBAR", "VP") for child in children)
        node.label = "S" if is_coordination else "FRAG"
        _raise_shared_opener(node)
        return
    is_participle = children[verb].label == "participi"
    count = _count_spanish_openers(children[:verb])
    openers = [
        Node("NP", child.children) if child.label == "relatiu" else child for child in children[:count]
    ]
    subject = _spanish_subject(children, count, verb)
    parts = []
    for at, child in enumerate(children[count:], count):
        if at == verb:
            *auxiliaries, main = child.leaves()
            parts += [*(Part(word, "auxiliary") for word in auxiliaries), Part(main, "verb")]
            main.label = "VERB" if is_participle else main.label
        else:
            is_clitic = child.label in ("neg", "morfema.pronominal", "morfema.verbal", "NP") and at < verb
            is_argument = is_clitic and len(child.leaves()) == 1 or (child.label == "NP" and at > verb)
            parts.append(Part(child, "subject" if at == subject else _plain_role(child, is_argument)))
    clause = _clause(openers, _as_one_phrase(parts) if is_participle else parts, [])
    clause = without_empty_subject(clause) if is_participle else clause
    node.label, node.children = clause.label, [*lead, *clause.children]


def _raise_shared_opener(node: Node) -> None:
    """In "que llueva y nieve", the subordinator stands before both clauses."""
    children = [child for child in node.children if child.label != "PUNCT"]
    if (
        node.label == "S"
        and children[0].label in ("conj", "relatiu")
        and children[0].leaves()[-1].label != "CCONJ"
    ):
        node.group(node.children.index(children[0]) + 1, len(node.children), "S")
        node.label = "SBAR"
    elif node.label == "S" and children[0].label == children[-1].label == "SBAR":
        node.label = "SBAR"


def _count_spanish_openers(before_verb: list[Node]) -> int:
    for count, child in enumerate(before_verb[:2], 1):
        is_subordinator = child.label == "conj" and child.leaves()[-1].label != "CCONJ"
        holds_relative = child.label in ("PP", "NP") and "relatiu" in [
            node.label for node in child.walk()[:6]
        ]
        if child.label == "relatiu" or is_subordinator or holds_relative:
            return count
    return 0


def _spanish_subject(children: list[Node], openers: int, verb: int) -> int | None:
    """AnCora's copy marks no subjects. One is a noun phrase before the verb, or the speaker after a quote."""
    for at in range(openers, verb):
        if children[at].label == "NP" and children[at].text() not in _SPANISH_CLITICS:
            return at
    follows_quote = (
        any(child.label == "S" for child in children[:verb]) and children[verb].leaves()[0].functions
    )
    later = (at for at in range(verb, len(children)) if children[at].label == "NP")
    return next(later, None) if follows_quote else None


def _as_one_phrase(parts: list[Part]) -> list[Part]:
    """An adverb before a participle belongs to its phrase, as in "totalmente informado"."""
    return [Part(part.node, "complement") if part.role == "adjunct" else part for part in parts]


def _plain_role(node: Node, is_argument: bool) -> Role:
    if node.label == "PUNCT":
        return "punctuation"
    return "complement" if is_argument else "adjunct"


def _clause(openers: list[Node], parts: list[Part], later: list[Node]) -> Node:
    """Build a clause with any later conjuncts, under an SBAR or a PP if something opens it."""
    final: list[Node] = []
    while later and later[-1].label == "PUNCT":
        final.insert(0, later.pop())
    conjuncts = {node.label for node in later if node.children}
    if not any(part.role == "verb" for part in parts):
        clause = Node(
            "S" if {"S", "VP"} & {part.node.label for part in parts} else "FRAG",
            [part.node for part in parts] + later,
        )
    elif conjuncts <= {"VP"}:
        while later and parts[-1].role == "punctuation":
            later.insert(0, parts.pop().node)
        clause = build_clause(parts, "verb early", later)
    else:
        clause = Node("S", [build_clause(parts, "verb early"), *later])
    clause.children += final
    if not openers:
        return clause
    return Node("PP" if openers[-1].label == "ADP" else "SBAR", [*openers, clause])


def _finished(tree: Node) -> Node:
    for node in tree.walk():
        node.functions = ()
    tree = tidy(tree)
    for node in tree.phrases():
        _coordinate_verb_phrases(node)
    return tree


def _coordinate_verb_phrases(node: Node) -> None:
    """Conjoined clauses that all lack a subject are one clause, as they are in the trees made by rule."""
    conjuncts = [child for child in node.children if child.children]
    lack_subjects = all(child.label == "S" and child.labels() == ["VP"] for child in conjuncts)
    if node.label == "S" and len(conjuncts) > 1 and lack_subjects:
        start, end = node.children.index(conjuncts[0]), node.children.index(conjuncts[-1]) + 1
        for child in conjuncts:
            node.dissolve(child)
        node.group(start, end, "VP")
