"""Read one sentence of Alpino or Lassy XML as a graph with labelled edges."""

import re
from dataclasses import dataclass, field
from xml.parsers import expat

from zsp_jax.errors import InputError

# Older releases have Alpino's own `pos` and no Lassy tag.
_TAG_OF_POS = {
    **dict.fromkeys(["noun", "name", "fixed"], "n"),
    **dict.fromkeys(["det", "pron"], "vnw"),
    **dict.fromkeys(["adv", "pp"], "bw"),
    **dict.fromkeys(["comp", "comparative", "vg"], "vg"),
    **dict.fromkeys(["prep", "part"], "vz"),
    **{"verb": "ww", "adj": "adj", "num": "tw", "tag": "tsw", "punct": "let"},
}
_ADVERBIAL_PRONOUNS = frozenset({"er", "hier", "daar", "waar"})
_PRONOUNS = _ADVERBIAL_PRONOUNS | frozenset(
    "ik je jij u hij zij ze het 't we wij jullie men me mij jou hem haar ons hen hun zich zichzelf elkaar "  # noqa: SIM905
    "die dat dit deze wie wat welke hetgeen iets niets alles iemand niemand iedereen".split()
)
_ARTICLES = frozenset({"de", "het", "een", "'t", "'n", "der", "des", "den"})
_PREPOSITIONS = frozenset({"te", "om", "door", "zonder", "na", "voor", "met", "tot", "van", "aan"})
_ENTITY = re.compile(rb"&(?!(?:amp|lt|gt|quot|apos);)[A-Za-z_][\w.-]*;")
_NAME = re.compile(r"[a-z][a-z0-9_]*")


@dataclass(eq=False, slots=True)
class Node:
    """A phrase or a word. Nodes compare by identity, since one node can have several parents."""

    category: str  # a word's is its tag
    begin: int
    end: int
    word: str | None = None
    edges: list[tuple[str, "Node"]] = field(default_factory=list)


def parse_graph(xml: bytes, name: str, first_line: int = 1) -> Node:
    """Give the top node of the `alpino_ds` element in `xml`, with co-indexed nodes merged."""
    parser = expat.ParserCreate()
    document = Node("", 0, 0)
    open_nodes = [document]
    indexed: dict[str, Node] = {}
    references: list[tuple[Node, int, str, int]] = []  # parent, which edge, index, line
    complete = False

    def fail(cause: str, line: int | None = None) -> InputError:
        return InputError(name, first_line - 1 + (line or parser.CurrentLineNumber), cause)

    def start(element: str, attributes: dict[str, str]) -> None:
        if element != "node":
            return
        try:
            role, node = _read_node(attributes)
        except ValueError as error:
            raise fail(str(error)) from None
        parent, index = open_nodes[-1], attributes.get("index")
        if parent.word is not None or (parent is not document and not parent.category):
            raise fail("a node lies inside a node that is not a phrase")
        if not node.category:
            references.append((parent, len(parent.edges), attributes["index"], parser.CurrentLineNumber))
        elif index is not None and indexed.setdefault(index, node) is not node:
            raise fail(f"two nodes with content have index {index}")
        parent.edges.append((role, node))
        open_nodes.append(node)

    def end(element: str) -> None:
        nonlocal complete
        if element == "node":
            open_nodes.pop()
        elif element == "alpino_ds":
            complete = True

    def refuse_entity(*_: object) -> None:
        raise fail("XML entities are not allowed")

    def check_references(*_: object) -> None:
        # Expat never loads a DTD, and would drop the entities that one might define from attributes.
        if _ENTITY.search(xml):
            refuse_entity()

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    parser.StartDoctypeDeclHandler = check_references
    try:
        parser.Parse(xml, False)
        if not complete:  # otherwise an element that wraps many sentences may rightly still be open
            parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise fail(f"broken XML: {expat.ErrorString(error.code)}", error.lineno) from None
    except (LookupError, ValueError) as error:
        raise fail(f"the declared encoding cannot be read ({error})") from None
    if not complete or len(document.edges) != 1:
        raise fail("not Alpino XML: expected an alpino_ds element with one top node", 1)
    for parent, edge, index, line in references:
        if index not in indexed:
            raise fail(f"no node with content has index {index}", line)
        parent.edges[edge] = parent.edges[edge][0], indexed[index]
    return document.edges[0][1]


def _read_node(attributes: dict[str, str]) -> tuple[str, Node]:
    """A node and its role. One that only refers to another has no category."""
    role, word = attributes.get("rel", ""), attributes.get("word")
    if role != "--" and not _NAME.fullmatch(role):
        raise ValueError(f"a node needs a lower-case rel, not {role!r}")
    if word is None and "cat" not in attributes:
        if "index" not in attributes:
            raise ValueError("a node has no word, cat or index")
        return role, Node("", 0, 0)
    try:
        begin, end = int(attributes["begin"]), int(attributes["end"])
    except (KeyError, ValueError):
        raise ValueError("a node needs whole numbers as begin and end") from None
    if word is None:
        category = attributes["cat"]
    elif not (word := " ".join(word.split())):
        raise ValueError("a node has an empty word")
    else:
        category = attributes.get("pt") or _tag_from_pos(attributes.get("pos", ""), word.lower(), role)
    if not _NAME.fullmatch(category):
        raise ValueError(f"a node needs a lower-case cat or pt, not {category!r}")
    return role, Node(category, begin, end, word)


def _tag_from_pos(pos: str, word: str, role: str) -> str:
    if pos == "noun" and role != "mwp" and word in _PRONOUNS:
        return "vnw"
    if pos == "det" and role in ("det", "mwp") and word in _ARTICLES:
        return "lid"
    if pos == "adv" and word in _ADVERBIAL_PRONOUNS:
        return "vnw"
    if pos == "comp" and word in _PREPOSITIONS:
        return "vz"
    if pos not in _TAG_OF_POS:
        raise ValueError(f"the word {word!r} has no pt, and its pos {pos!r} is unknown")
    return _TAG_OF_POS[pos]
