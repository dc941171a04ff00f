"""Choose the tags that are kept, and train a WordPiece tokenizer."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, Protocol

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.reading import StrPath
from zsp_jax.treebanks.tagged.layout import UNKNOWN_TAG_NAME

UNKNOWN_TAG = 0  # the id of every tag outside the vocabulary

_ENOUGH_WORDS = 100  # to be sure that a file's tags are the wrong ones
_COVERAGE = 0.95  # the tagBERT paper's
_RARE_COUNT, _RARE_SHARE = 10, 1e-5  # a tag below either is rare
_LONG_TAIL = 100  # tags
_SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


class HasTags(Protocol):
    """A tagged sentence."""

    @property
    def tags(self) -> Sequence[str]:
        """The tag of each word."""


def count_tags(sentences: Iterable[HasTags]) -> Counter[str]:
    """Count how often each tag occurs."""
    counts: Counter[str] = Counter()
    for sentence in sentences:
        counts.update(sentence.tags)
    return counts


def tag_numbers(sentences: Iterable[HasTags], tags: Sequence[str]) -> list[list[int]]:
    """Give each word's tag as its index in `tags`, or UNKNOWN_TAG."""
    index = {tag: number for number, tag in enumerate(tags)}
    numbers = []
    for sentence in sentences:
        numbers.append([index.get(tag, UNKNOWN_TAG) for tag in sentence.tags])
    return numbers


def without_unknown(counts: Counter[str]) -> Counter[str]:
    """Leave out UNK. A word that the input itself tags so is untagged."""
    return Counter({tag: count for tag, count in counts.items() if tag != UNKNOWN_TAG_NAME})


def choose_tags(counts: Counter[str], coverage: float | None = None, size: int | None = None) -> list[str]:
    """Return UNK, then the `size` most frequent tags, or as many as cover `coverage` of the occurrences.

    Without either, only a long tail goes: the rare tags among those that the paper's coverage would cut.
    """
    counts = without_unknown(counts)
    tags = sorted(counts, key=lambda tag: (-counts[tag], tag))
    if size is None:
        covered_before = accumulate((counts[tag] for tag in tags[:-1]), initial=0)
        wanted = (coverage or _COVERAGE) * counts.total()
        size = sum(covered < wanted for covered in covered_before)
        if coverage is None:
            least = max(_RARE_COUNT, _RARE_SHARE * counts.total())
            size = max(size, sum(count >= least for count in counts.values()))
            size = size if len(tags) - size > _LONG_TAIL else len(tags)
    return [UNKNOWN_TAG_NAME, *tags[:size]]


def check_tags_match(source: StrPath, counts: Counter[str], others: Container[str], whose: str) -> None:
    """Catch a file whose tags come from another column or tag set than the rest."""
    counts = without_unknown(counts)
    unseen = Counter({tag: count for tag, count in counts.items() if tag not in others})
    share = unseen.total() / max(counts.total(), 1)
    if share > 0.5:
        example = unseen.most_common(1)[0][0]
        cause = f"{share:.0%} of its words have a tag, such as {example!r}, that is not in {whose}"
        error = InputError(source, None, f"{cause}; do all files have the tag in the same column?")
        if share > 0.9 and counts.total() >= _ENOUGH_WORDS:
            raise error
        warnings.warn(str(error), ZspWarning, stacklevel=2)


def train_wordpiece(words: Counter[str], size: int) -> list[str]:
    """Learn a cased WordPiece vocabulary of at most `size` tokens, the same on every run."""
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

    learner = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    learner.normalizer = normalizers.BertNormalizer(lowercase=False, strip_accents=False)
    learner.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    letters: Counter[str] = Counter()
    for word, count in words.items():
        for letter in learner.normalizer.normalize_str(unicodedata.normalize("NFC", word)).replace(" ", ""):
            letters[letter] += count
    # A letter takes two tokens, with and without ##. The rarest give way when the vocabulary is small.
    room = (size - len(_SPECIAL_TOKENS)) // 2
    if room < min(len(letters), 30):
        raise ZspError(f"a vocabulary of {size} tokens has no room for the alphabet; choose a larger size")
    alphabet = sorted(sorted(letters, key=lambda letter: (-letters[letter], letter))[:room])
    # The trainer breaks ties by token id and numbers ## letters in hash order, unless they come first.
    trainer = trainers.WordPieceTrainer(
        vocab_size=size,
        special_tokens=[*_SPECIAL_TOKENS, *(f"##{letter}" for letter in alphabet)],
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        show_progress=False,
    )
    learner.train_from_iterator(_repeat(words), trainer)
    vocab = learner.get_vocab(with_added_tokens=False)
    return sorted(vocab, key=vocab.__getitem__)


def wordpiece_tokenizer(tokens: Sequence[str]) -> Any:
    """Make the transformers tokenizer of a vocabulary from `train_wordpiece`."""
    from transformers import BertTokenizer

    vocab = {token: number for number, token in enumerate(tokens)}
    return BertTokenizer(vocab=vocab, do_lower_case=False, strip_accents=False)


def _repeat(words: Counter[str]) -> Iterator[str]:
    for word, count in words.items():
        yield f"{unicodedata.normalize('NFC', word)} " * count
