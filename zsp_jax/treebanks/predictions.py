"""Trees from any parser, checked word for word against gold and cut down to its chart words."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from zsp_jax.errors import InputError
from zsp_jax.files.reading import StrPath
from zsp_jax.treebanks.annotation import Annotation
from zsp_jax.treebanks.brackets import FailedParse
from zsp_jax.treebanks.gold import Gold, GoldSentence
from zsp_jax.treebanks.reading import ReadOptions, parse_treebank, treebank_lines
from zsp_jax.trees.punctuation import is_punctuation
from zsp_jax.trees.spelling import comparable
from zsp_jax.trees.tree import Tree

FAILED = "failed"  # the status of a sentence for which the parser gave no tree
OTHER_WORDS = "other words"  # and of one whose tree has other words than gold


def read_predictions(
    path: StrPath, gold: Gold, *, allow_other_words: bool = False, **options: Any
) -> list[Tree]:
    """Read a tree for each of `gold.sentences`, from a treebank file or from JSON lines with words and spans.

    A failed parse, such as (()), becomes a tree without phrases whose status is "failed". So does a tree
    of other words, with the status "other words", if that is allowed and the files are still in step.
    """
    return _align(path, _annotations(path, ReadOptions(**options)), gold, allow_other_words)


def align_predictions(trees: Iterable[Tree], gold: Gold, *, allow_other_words: bool = False) -> list[Tree]:
    """Do the same for trees in memory. Each may have all the tokens, or only the chart words."""
    annotations = (Annotation(number, tree) for number, tree in enumerate(trees, 1))
    return _align("predictions", annotations, gold, allow_other_words)


def _align(
    path: StrPath, predictions: Iterable[Annotation], gold: Gold, allow_other_words: bool
) -> list[Tree]:
    """Predictions may hold the sentences that are not scored, or leave them out."""
    scored = {id(sentence) for sentence in gold.sentences}
    waiting = deque(predictions)
    trees: list[Tree] = []
    for number, sentence in enumerate(gold.unfiltered):
        is_scored = id(sentence) in scored
        if waiting and _has_failed(waiting[0]):
            # It has no words to go by, so it is an unscored sentence's only if there is one to spare.
            has_spare = len(waiting) > len(scored) - len(trees)
            tree = _without_phrases(sentence) if is_scored or has_spare else None
        else:
            tree = _over_chart_words(waiting[0], sentence) if waiting else None
        if (
            tree is None
            and allow_other_words
            and _is_in_step(waiting, gold, number, len(scored) - len(trees))
        ):
            is_left_out = not is_scored and len(waiting) == len(scored) - len(trees)
            tree = None if is_left_out else _without_phrases(sentence, OTHER_WORDS)
        if tree is not None:
            waiting.popleft()
            trees += [tree] if is_scored else []
        elif is_scored:
            raise _difference(path, waiting[0] if waiting else None, sentence)
    if waiting:
        words = " ".join(waiting[0].continuous.words) or "a failed parse"
        raise InputError(path, waiting[0].line, f"gold has ended, but the predictions go on with: {words}")
    return trees


def _has_failed(prediction: Annotation) -> bool:
    return prediction.continuous.status == FAILED and not prediction.continuous.words


def _is_in_step(waiting: deque[Annotation], gold: Gold, number: int, scored_left: int) -> bool:
    """Say whether the next prediction is meant for gold's sentence `number`, though its words differ.

    As many must be left on both sides. It must have most of the words, or else the next pair must agree.
    """
    if not waiting or len(waiting) not in (scored_left, len(gold.unfiltered) - number):
        return False
    ours = Counter(comparable(waiting[0].continuous.words))
    theirs = Counter(comparable(gold.unfiltered[number].tokens))
    if 4 * (ours & theirs).total() >= ours.total() + theirs.total():
        return True
    if len(waiting) == 1:
        return number > 0
    return _over_chart_words(waiting[1], gold.unfiltered[number + 1]) is not None


def _without_phrases(sentence: GoldSentence, status: str = FAILED) -> Tree:
    return Tree(sentence.tree.words, ((0, len(sentence.tree.words)),), status=status)


def _over_chart_words(prediction: Annotation, sentence: GoldSentence) -> Tree | None:
    words = prediction.continuous.words
    if words == sentence.tree.words or comparable(words) == comparable(sentence.tree.words):
        return prediction.to_tree()[0]
    if len(words) != len(sentence.tokens):
        return None
    pairs = zip(comparable(words), comparable(sentence.tokens), strict=True)
    for word, (predicted, wanted), in_chart in zip(words, pairs, sentence.token_in_chart, strict=True):
        may_differ = not in_chart and is_punctuation(word)  # since it is not scored
        if predicted != wanted and not may_differ:
            return None
    return prediction.to_tree(sentence.token_in_chart)[0]


def _difference(path: StrPath, prediction: Annotation | None, sentence: GoldSentence) -> InputError:
    if prediction is None:
        missing = " ".join(sentence.tokens)
        return InputError(path, None, f"the predictions end before gold's {sentence.place}: {missing}")
    words = prediction.continuous.words

    def agreement(gold_words: Sequence[str]) -> int:
        pairs = zip_longest(comparable(words), comparable(gold_words))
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
        if isinstance(result, FailedParse):
            yield Annotation(result.line or 0, Tree((), (), status=FAILED))
        elif isinstance(result, InputError):
            raise result
        elif result.continuous.words:
            yield result
