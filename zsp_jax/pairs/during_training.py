"""Follow a model's grammar while it trains: score minimal pairs with the current weights."""

from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np

from zsp_jax.files.reading import StrPath
from zsp_jax.models.config import DType, EncoderConfig
from zsp_jax.models.huggingface.tokenizer_files import load_tokenizer
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.pairs.reading import read_pairs
from zsp_jax.pairs.scoring import PairScorer
from zsp_jax.training.devices import from_all_hosts


def pair_accuracy(
    files: StrPath | Sequence[StrPath], config: EncoderConfig, tokenizer_folder: Path, dtype: DType
) -> Callable[[Params], float]:
    """Make a function from a tagBERT's weights to the percentage of pairs that it gets right.

    The hosts share the pairs between them, so all must call that function together.
    """
    pairs = read_pairs(files)
    tokenizer = load_tokenizer(tokenizer_folder, word_by_word=False)
    scorer = PairScorer(pairs, config, tokenizer, dtype=dtype)
    own = slice(jax.process_index(), None, jax.process_count())

    def accuracy(params: Params) -> float:
        good, bad = scorer.scores({name: params[name] for name in ("encoder", "word_classifier")}, own).T
        right = from_all_hosts(np.int32((good > bad).sum())).sum()
        return 100 * int(right) / len(pairs)

    return accuracy
