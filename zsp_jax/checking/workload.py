"""What is computed: a model's shape, and made-up sentences of realistic lengths. No JAX."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from string import ascii_lowercase

import numpy as np
from tokenizers import Tokenizer, models, processors

from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.flops import TRAINING_PASSES, block_flops
from zsp_jax.parsing.preset import Preset
from zsp_jax.tokens.subwords import NO_WORD, WordSplitter
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences, tokenize

TAGS = 2883  # as many supertags as tagBERT has
MASK_RATE = 0.15

_SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_STEMS = ["".join(letters) for letters in islice(product(ascii_lowercase, repeat=3), 500)]
_SUFFIX = "ing"
_SUFFIXED_SHARE = 0.25  # of the words, which then have two tokens
_FEWEST_WORDS, _MOST_WORDS = 17, 32  # near the mean of newswire, and in few buckets, to compile little


@dataclass(frozen=True)
class Workload:
    """The defaults are the shapes of BERT-base, and batches that suit a CPU."""

    width: int = 768
    layers: int = 12
    heads: int = 12
    vocab_size: int = 30_000
    presets: Sequence[str] = ("multi-vote", "en-probe")  # all are compared, and the first is timed
    compared_sentences: int = 16
    long_row_tokens: int = 1024
    parsed_sentences: int = 128  # for each device
    trained_sentences: int = 32  # for each device, in a step
    steps_at_once: int = 1  # that are dispatched before the clock waits for them
    seconds: float = 3.0  # a timing repeats for at least this long

    @property
    def parsing_config(self) -> EncoderConfig:
        """Give the shape of the presets' encoders."""
        return EncoderConfig(self.vocab_size, self.width, self.layers, self.heads, 4 * self.width)

    @property
    def training_config(self) -> EncoderConfig:
        """Give the shape of tagBERT, whose feed-forward layers are half as large."""
        return EncoderConfig(self.vocab_size, self.width, self.layers, self.heads, 2 * self.width)

    @property
    def parsed_blocks(self) -> int:
        """Count the whole blocks that the timed preset runs. Of the next, it needs only queries and keys."""
        return Preset.load(self.presets[0]).depth(0) - 1

    @property
    def tag_block(self) -> int:
        """Give the block that the supertag classifier reads: the fourth of twelve."""
        return max(self.layers // 3, 1)


def made_up_sentences(count: int) -> list[list[str]]:
    """Draw sentences of random words, each with a full stop. They are the same in every process."""
    rng = np.random.default_rng(0)
    sentences = []
    for length in rng.integers(_FEWEST_WORDS, _MOST_WORDS, count).tolist():
        stems, is_suffixed = rng.integers(len(_STEMS), size=length), rng.random(length) < _SUFFIXED_SHARE
        words = [
            _STEMS[stem] + _SUFFIX * bool(suffixed) for stem, suffixed in zip(stems, is_suffixed, strict=True)
        ]
        sentences.append([*words, "."])
    return sentences


def made_up_tokens(count: int) -> TokenizedSentences:
    """Tokenise `made_up_sentences`. Each token is labelled with the index of its word."""
    return tokenize(WordSplitter(_tokenizer()), made_up_sentences(count))


def training_labels(sentences: TokenizedSentences) -> tuple[np.ndarray, np.ndarray]:
    """Label some tokens with themselves, as if masked, and each word's first token with a random tag."""
    rng = np.random.default_rng(0)
    is_word = sentences.labels != NO_WORD
    is_masked = is_word & (rng.random(len(is_word)) < MASK_RATE)
    is_first = is_word & (sentences.labels != np.roll(sentences.labels, 1))
    tags = rng.integers(TAGS, size=len(is_word))
    return np.where(is_masked, sentences.ids, NO_LABEL), np.where(is_first, tags, NO_LABEL)


def parsing_flops(workload: Workload, sentences: TokenizedSentences) -> float:
    """Count the arithmetic in the products of the whole blocks that parsing runs."""
    return workload.parsed_blocks * block_flops(workload.parsing_config, sentences.lengths)


def training_flops(workload: Workload, sentences: TokenizedSentences) -> float:
    """Count the arithmetic in the products of a training step, forward and backward."""
    masked, tagged = (int((labels != NO_LABEL).sum()) for labels in training_labels(sentences))
    outputs = masked * (workload.width + workload.vocab_size) + tagged * TAGS
    blocks = workload.layers * block_flops(workload.training_config, sentences.lengths)
    return TRAINING_PASSES * (blocks + 2 * workload.width * outputs)


def write_tokenizer(folder: Path) -> None:
    """Save the made-up words' tokenizer, as a model's folder holds it."""
    _tokenizer().save(str(folder / "tokenizer.json"))


def _tokenizer() -> Tokenizer:
    vocabulary = {
        token: index for index, token in enumerate([*_SPECIAL_TOKENS, ".", f"##{_SUFFIX}", *_STEMS])
    }
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.add_special_tokens(_SPECIAL_TOKENS)
    tokenizer.post_processor = processors.BertProcessing(
        ("[SEP]", vocabulary["[SEP]"]), ("[CLS]", vocabulary["[CLS]"])
    )
    return tokenizer
