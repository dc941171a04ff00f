"""Trees from any parser, checked word for word against gold and cut down to its chart words."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from zsp_jax.errors import InputError
from zsp_jax.files.reading import StrPath
from zsp_jax.treebanks.annotation import Annotation
from zsp_jax.treebanks.brackets import unescape
from zsp_jax.treebanks.gold import Gold, GoldSentence
from zsp_jax.treebanks.reading import ReadOptions, parse_treebank, treebank_lines
from zsp_jax.trees.tree import Tree, escape


def read_predictions(path: StrPath, gold: Gold, **options: Any) -> list[Tree]:
    """A tree for each of `gold.sentences`, from a treebank file or from JSON lines with words and spans."""
    return _align(path, _annotations(path, ReadOptions(**options)), gold)


def align_predictions(trees: Iterable[Tree], gold: Gold) -> list[Tree]:
    """The same for trees in memory. Each may have all the tokens, or only the chart words."""
    return _align("predictions", (Annotation(number, tree) for number, tree in enumerate(trees, 1)), gold)


def _align(path: StrPath, predictions: Iterator[Annotation], gold: Gold) -> list[Tree]:
    scored = {id(sentence) for sentence in gold.sentences}
    trees = []
    prediction = next(predictions, None)
    for sentence in gold.unfiltered:
        tree = None if prediction is None else _over_chart_words(prediction, sentence)
        if tree is not None:
            prediction = next(predictions, None)
        if id(sentence) not in scored:  # predictions may hold such a sentence, or leave it out
            continue
        if tree is None:
            raise _difference(path, prediction, sentence)
        trees.append(tree)
    if prediction is not None:
        words = " ".join(prediction.continuous.words)
        raise InputError(path, prediction.line, f"gold has ended, but the predictions go on with: {words}")
    return trees


def _over_chart_words(prediction: Annotation, sentence: GoldSentence) -> Tree | None:
    words = _comparable(prediction.continuous.words)
    if words == _comparable(sentence.tree.words):
        return prediction.to_tree()[0]
    if words == _comparable(sentence.tokens):
        return prediction.to_tree(sentence.token_in_chart)[0]
    return None


def _comparable(words: Sequence[str]) -> list[str]:
    """Brackets cannot tell "(" from -LRB-, or a space from an underscore."""
    return [escape(unescape(unicodedata.normalize("NFC", word))) for word in words]


def _difference(path: StrPath, prediction: Annotation | None, sentence: GoldSentence) -> InputError:
    if prediction is None:
        missing = " ".join(sentence.tokens)
        return InputError(path, None, f"the predictions end before gold's {sentence.place}: {missing}")
    words = prediction.continuous.words

    def agreement(gold_words: Sequence[str]) -> int:
        pairs = zip_longest(_comparable(words), _comparable(gold_words))
        return next(index for index, (ours, theirs) in enumerate(pairs) if ours != theirs)

    closest = max(sentence.tokens, sentence.tree.words, key=agreement)
    return InputError(
        path,
        prediction.line,
        f"this differs from gold's {sentence.place} at word {agreement(closest) + 1}\n"
        f"  gold:      {' '.join(closest)}\n  predicted: {' '.join(words)}",
    )


def _annotations(path: StrPath, options: ReadOptions) -> Iterator[Annotation]:
    for result in parse_treebank(path, treebank_lines(path, options.encoding), options):
        if isinstance(result, InputError):
            raise result
        if result.continuous.words:
            yield result
