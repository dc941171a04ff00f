"""TIGER-XML, whose phrases may have gaps and whose punctuation often hangs from no node."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line, StrPath
from zsp_jax.treebanks.annotation import Annotation, check_tangle, yields_below
from zsp_jax.treebanks.tagsets import is_any_punctuation
from zsp_jax.trees.labels import WRAPPERS
from zsp_jax.trees.tree import UNLABELLED

Attributes = dict[str, str]


@dataclass
class Graph:
    """A sentence's words, and its phrases with the ids of their children."""

    line: int
    terminals: list[Attributes] = field(default_factory=list)
    phrases: list[tuple[Attributes, list[str]]] = field(default_factory=list)


def parse_tiger(path: StrPath, lines: Iterable[Line]) -> Iterator[Annotation | InputError]:
    """Yield each tree of a TIGER XML file, or the error that a malformed one gives."""
    for graph in _graphs(path, lines):
        try:
            yield graph_annotation(path, graph)
        except InputError as error:
            yield error


def _graphs(path: StrPath, lines: Iterable[Line]) -> Iterator[Graph]:
    parser = expat.ParserCreate()
    opened: list[Graph] = []
    finished: list[Graph] = []

    def start(name: str, attributes: Attributes) -> None:
        if name == "s":
            opened.append(Graph(parser.CurrentLineNumber))
        elif name == "t" and opened:
            opened[-1].terminals.append(attributes)
        elif name == "nt" and opened:
            opened[-1].phrases.append((attributes, []))
        elif name == "edge" and opened and opened[-1].phrases:
            opened[-1].phrases[-1][1].append(attributes.get("idref", ""))
        elif name == "subcorpus" and "external" in attributes:
            cause = f"this only refers to {attributes['external']}; name that file instead"
            raise InputError(path, parser.CurrentLineNumber, cause)

    def end(name: str) -> None:
        if name == "s":
            finished.append(opened.pop())

    def refuse_entity(*_: object) -> None:
        raise InputError(path, parser.CurrentLineNumber, "XML entity declarations are not read")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.EntityDeclHandler = refuse_entity
    try:
        for _, text in lines:
            parser.Parse(text + "\n")
            yield from finished
            finished.clear()
        parser.Parse("", True)
        yield from finished
    except expat.ExpatError as error:
        raise InputError(path, error.lineno, f"broken XML: {expat.ErrorString(error.code)}") from None


def graph_annotation(path: StrPath, graph: Graph) -> Annotation:
    """Turn a sentence's graph of terminals and phrases into its tree."""
    words = [terminal.get("word", "") for terminal in graph.terminals]
    tags = [terminal.get("pos") or UNLABELLED for terminal in graph.terminals]
    if not words or not all(words):
        raise InputError(path, graph.line, "this sentence has no <t> element, or one without a word")
    nodes = graph.terminals + [attributes for attributes, _ in graph.phrases]
    number = {node.get("id"): index for index, node in enumerate(nodes)}
    if len(number) < len(nodes):
        raise InputError(path, graph.line, "two nodes of this sentence have the same id")

    children: dict[int, list[int]] = {}
    tops = set(range(len(nodes)))
    for parent, (_, edges) in enumerate(graph.phrases, len(words)):
        for edge in edges:
            if number.get(edge) not in tops:
                raise InputError(
                    path, graph.line, f"node {edge!r} is not in this sentence, or has two parents"
                )
            tops.remove(number[edge])
        children[parent] = [number[edge] for edge in edges]
    yields = yields_below(path, graph.line, sorted(tops), children, len(words))
    if len(yields) < len(nodes):
        raise InputError(path, graph.line, "the edges of this sentence form a cycle")

    wrappers = {top for top in tops if nodes[top].get("cat") in WRAPPERS}
    unattached = tops.union(*(children.get(wrapper, ()) for wrapper in wrappers))
    # Unattached punctuation joins the phrases around it; otherwise every comma would be a gap.
    loose = [at for at in sorted(unattached) if at < len(words) and is_any_punctuation(words[at], tags[at])]
    phrases = []
    listed = 0
    for node, positions in yields.items():
        if node >= len(words) and node not in wrappers and positions:
            inside = loose[bisect(loose, positions[0]) : bisect(loose, positions[-1])]
            listed += len(inside)
            check_tangle(path, graph.line, listed)
            with_punctuation = sorted([*positions, *inside]) if inside else positions
            phrases.append((nodes[node].get("cat", UNLABELLED), with_punctuation))
    return Annotation.from_yields(graph.line, words, tags, phrases)
