"""Score minimal pairs with a language model."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np
from jaxtyping import Float

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.finding import name_shortener, readable_name
from zsp_jax.files.reading import StrPath
from zsp_jax.files.settings import check_choice
from zsp_jax.models.config import DTYPES, DType, EncoderConfig
from zsp_jax.models.huggingface.hub import commit_of
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.models.huggingface.tokenizer_files import load_tokenizer
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.models.local_devices import batch_tokens, local_mesh
from zsp_jax.pairs.inputs import METHODS, InputMaker, Method, Tokens
from zsp_jax.pairs.likelihood import LanguageModel, language_model_params
from zsp_jax.pairs.reading import Pair, read_pairs
from zsp_jax.pairs.report import PairReport
from zsp_jax.progress import track
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences

Pairs = StrPath | Sequence[StrPath] | Sequence[Pair] | Sequence[Sequence[str]]

_BATCHES_AT_ONCE = 64  # are packed together. The last of them is only partly full.


def score_pairs(
    pairs: Pairs, model: StrPath, *, method: Method | None = None, dtype: DType = "float32"
) -> PairReport:
    """Find how often a pretrained model gives the good sentence of a pair the higher log-probability.

    Args:
        pairs: Files or folders; or `Pair`s, or tuples (good, bad) with an optional phenomenon and paradigm.
        model: A masked or causal language model: a folder, NAME or NAME@REVISION.
        method: "masked", "within-word" or "causal". By default the first or last, as the model needs.
        dtype: That of the model's weights and activations.

    Returns:
        Each pair's scores, and the accuracy overall and by group.
    """
    check_choice("dtype", dtype, DTYPES)
    if method is not None:
        check_choice("method", method, METHODS)
    given = _as_pairs(pairs)
    loaded = load_model(str(model), dtype=dtype)
    params = language_model_params(loaded)
    tokenizer = load_tokenizer(loaded.folder, word_by_word=False)
    scorer = PairScorer(given, loaded.config, tokenizer, method, dtype)
    name = name_shortener([model])(readable_name(model))
    return PairReport(given, scorer.scores(params), name, commit_of(model), scorer.method, dtype)


class PairScorer:
    """Tokenises pairs once, and then scores them under any weights of one architecture."""

    def __init__(
        self,
        pairs: Sequence[Pair],
        config: EncoderConfig,
        tokenizer: Any,
        method: Method | None = None,
        dtype: DType = "float32",
    ) -> None:
        self.method = _method_for(config, method)
        self._config, self._dtype = config, dtype
        self._maker = InputMaker(tokenizer, self.method)
        self._sentences = self._maker.tokenize([text for pair in pairs for text in (pair.good, pair.bad)])
        for index, sentence in enumerate(self._sentences):
            _check_fits(sentence, config, pairs[index // 2], index // 2 + 1)

    def scores(self, params: Params, chosen: slice = slice(None)) -> Float[np.ndarray, "pairs 2"]:
        """Compute the log-probabilities of the chosen pairs' good and bad sentences, in nats."""
        good, bad = self._sentences[0::2][chosen], self._sentences[1::2][chosen]
        # Sentences with the same tokens are scored once, so rounding cannot break their tie.
        distinct = list(dict.fromkeys(good + bad))
        model = LanguageModel(self._config, params, self._dtype)
        scores = []
        for group in self._groups_of_inputs(distinct):
            of_inputs = model.log_probabilities(TokenizedSentences.join(group))
            counts = np.array([len(inputs) for inputs in group])
            scores += np.add.reduceat(of_inputs, np.cumsum(counts) - counts).tolist()
        if not np.isfinite(scores).all():
            raise ZspError("the model gives scores that are not finite; its weights may hold NaN")
        score_of = dict(zip(distinct, scores, strict=True))
        return np.array([[score_of[sentence] for sentence in side] for side in (good, bad)]).T

    def _groups_of_inputs(self, sentences: Sequence[Tokens]) -> Iterator[list[TokenizedSentences]]:
        """Each sentence's inputs, in groups that bound memory: a masked model reads n tokens n times."""
        limit = _BATCHES_AT_ONCE * batch_tokens() * local_mesh().size
        group: list[TokenizedSentences] = []
        tokens = 0
        for sentence in track(sentences, "scoring sentences", len(sentences)):
            group.append(self._maker.inputs_of(sentence))
            tokens += len(group[-1].ids)
            if tokens >= limit:
                yield group
                group, tokens = [], 0
        if group:
            yield group


def _method_for(config: EncoderConfig, asked: Method | None) -> Method:
    if asked is None:
        return "causal" if config.causal else "masked"
    if (asked == "causal") != config.causal:
        raise ZspError(f"the {asked} method does not suit a {'causal' if config.causal else 'masked'} model")
    return asked


def _check_fits(sentence: Tokens, config: EncoderConfig, pair: Pair, number: int) -> None:
    if set(sentence.groups) <= {NO_LABEL}:
        cause = "the tokenizer finds no token in one of its sentences"
    elif len(sentence.ids) > config.max_tokens:
        cause = f"a sentence has {len(sentence.ids)} tokens, but the model reads {config.max_tokens}"
    elif max(sentence.ids) >= config.vocab_size:
        cause = f"the tokenizer gives token {max(sentence.ids)}, but the model has {config.vocab_size}"
    else:
        return
    raise InputError(pair.source, pair.line, cause) if pair.source else ZspError(f"pair {number}: {cause}")


def _as_pairs(given: Any) -> list[Pair]:
    items = [given] if isinstance(given, str | PathLike) else list(given)
    if not items:
        raise ZspError("`pairs` is empty")
    if all(isinstance(item, str | PathLike) for item in items):
        return read_pairs(items)
    return [_as_pair(item, number) for number, item in enumerate(items, 1)]


def _as_pair(item: Any, number: int) -> Pair:
    if isinstance(item, Pair):
        return item
    is_sequence = isinstance(item, tuple | list) and 2 <= len(item) <= 4
    if not is_sequence or not all(isinstance(text, str) for text in item):
        raise ZspError(
            f"pair {number}: expected the strings (good, bad), and perhaps a phenomenon and a paradigm"
        )
    return Pair(*item)
