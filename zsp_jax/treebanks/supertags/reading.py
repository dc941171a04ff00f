"""Read a treebank as sentences with supertags."""

from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import Any, Literal

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line, StrPath
from zsp_jax.files.settings import check_choice
from zsp_jax.treebanks.conllu import ConlluSentence, checked_yields, converted_sentences
from zsp_jax.treebanks.reading import ReadOptions, find_format, parse_treebank, treebank_lines, without_errors
from zsp_jax.treebanks.supertags.dependency import dependency_supertags
from zsp_jax.treebanks.supertags.spine import spine_supertags
from zsp_jax.treebanks.tagged import TaggedSentence
from zsp_jax.treebanks.tagged.context import Context, Placed
from zsp_jax.treebanks.tagged.layout import UNKNOWN_TAG_NAME
from zsp_jax.trees.punctuation import is_punctuation
from zsp_jax.trees.tree import UNLABELLED, Tree

TreeScheme = Literal["dependency", "spine"]


def read_supertags(
    path: StrPath, scheme: TreeScheme | None = None, *, punctuation: bool = False, **dialect: Any
) -> Iterator[TaggedSentence]:
    """Stream a treebank's sentences with a supertag for each word.

    Args:
        path: A treebank file.
        scheme: "dependency" for CoNLL-U, or "spine" for labelled constituency trees. By default it is the one
            that suits the file.
        punctuation: Keep punctuation marks as words. Otherwise a sentence of nothing but marks has no words.
        **dialect: How to read the file, as for `read_trees`.

    Returns:
        The sentences, read lazily, each with its `words` and `tags`.
    """
    return _read(path, scheme, punctuation, None, dialect)


def read_placed_supertags(
    path: StrPath, scheme: TreeScheme | None = None, *, punctuation: bool = False, **dialect: Any
) -> Iterator[tuple[int, Placed]]:
    """Stream the same sentences as (line, sentence with its document and spacing)."""
    context = Context()
    for sentence in _read(path, scheme, punctuation, context, dialect):
        yield sentence.line, context.place(sentence)


def _read(
    path: StrPath,
    scheme: TreeScheme | None,
    punctuation: bool,
    context: Context | None,
    dialect: dict[str, Any],
) -> Iterator[TaggedSentence]:
    if scheme is not None:
        check_choice("scheme", scheme, ("dependency", "spine"))
    options = ReadOptions(**dialect)
    treebank_format, lines = find_format(path, treebank_lines(path, options.encoding))
    if treebank_format is None:
        raise InputError(path, None, "holds no trees")
    lines = context.watch(lines) if context else lines
    suitable = "dependency" if treebank_format == "conllu" else "spine"
    if scheme not in (None, suitable):
        needs = "CoNLL-U" if scheme == "dependency" else "constituency trees"
        raise InputError(path, None, f"the {scheme} scheme needs {needs}; use --scheme {suitable}")
    if suitable == "dependency":
        results = converted_sentences(path, lines, partial(_from_dependencies, path, punctuation=punctuation))
        return filter(None, without_errors(results, options))
    return _from_trees(path, lines, options, punctuation)


def _from_dependencies(path: StrPath, sentence: ConlluSentence, punctuation: bool) -> TaggedSentence:
    rows = sentence.rows
    checked_yields(path, sentence)
    for row in rows:
        if row.deprel in ("_", "") and row.head != "0":
            raise InputError(path, sentence.line, f"word {row.id} ({row.form!r}) has no relation in DEPREL")
    keep = []
    for row in rows:
        is_mark = row.upos == "PUNCT" or row.deprel.lower() == "punct"
        keep.append((punctuation or not is_mark) and not row.form.isspace())
    words = compress((row.form for row in rows), keep)
    return TaggedSentence(tuple(words), tuple(compress(dependency_supertags(rows), keep)), sentence.line)


def _from_trees(
    path: StrPath, lines: Iterator[Line], options: ReadOptions, punctuation: bool
) -> Iterator[TaggedSentence]:
    for annotation in filter(None, without_errors(parse_treebank(path, lines, options), options)):
        whole = annotation.continuous
        keep = [not word.isspace() and (punctuation or not is_punctuation(word)) for word in whole.words]
        tree, _ = annotation.to_tree(keep)
        if _was_refused(whole):
            tags = [UNKNOWN_TAG_NAME] * len(tree.words)
        elif whole.words and {*whole.labels, *whole.tags} <= {UNLABELLED}:
            cause = "this tree has no labels; parse with a labelled preset, such as multi-parser"
            raise InputError(path, annotation.line, cause)
        else:
            tags = spine_supertags(tree)
        yield TaggedSentence(tree.words, tuple(tags), annotation.line)


def _was_refused(tree: Tree) -> bool:
    """The parser gives no labels to an enormous sentence or word, which should teach no tag."""
    root = tree.labels[0] if tree.labels else None
    if tree.status == "refused" or root == "REFUSED":
        return True
    is_unlabelled = {*tree.labels, *tree.tags} <= {UNLABELLED, "PIECES"}
    return is_unlabelled and (tree.status == "pieces" or root == "PIECES")
