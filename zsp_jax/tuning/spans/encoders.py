"""The two ways in which training reads an encoder: frozen, from features computed once, or tuned."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array

from zsp_jax.errors import ZspError
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.models.layers import Dense
from zsp_jax.models.matmul import matmul
from zsp_jax.parsing.batching.batcher import SCORER, Batcher, SentenceFunction
from zsp_jax.parsing.features import Features, TokenRows
from zsp_jax.parsing.inputs.spelling import LETTER_CASES
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.span_parser.decoding import network_inputs
from zsp_jax.progress import track
from zsp_jax.tokens.packing import Placement
from zsp_jax.tuning.spans.config import TrainConfig
from zsp_jax.tuning.spans.examples import Example

# Lays out the chosen examples as the encoder's input, in [shards, rows, slots].
LayOut = Callable[[np.ndarray, Placement, tuple[int, int, int]], Any]

ENCODER, ADAPTERS = "encoder", "adapters"


class TrainingEncoder(Protocol):
    """Gives the network its word states during training."""

    params: Params  # its own, beside the network's

    def prepare(self, examples: Sequence[Example]) -> tuple[np.ndarray, LayOut]:
        """Give the slots that each example takes in a row, and a function that lays examples out."""

    def __call__(self, params: Params, inputs: Any, key: Array) -> tuple[Array, Array | None]:
        """Compute the states in one shard's word slots, and the prior's log-odds if there is a prior."""

    def is_frozen(self, path: str) -> bool:
        """Say whether one of `params` stays as it is."""

    def changes(self, params: Params) -> dict[str, np.ndarray]:
        """Give what a preset stores of the trained encoder; `apply_changes` reads it."""


def word_states(batcher: Batcher, prior: Params, examples: Sequence[Example]) -> list[tuple[np.ndarray, Any]]:
    """Run the encoder once. Gives each example's states and its prior's log-odds, in half precision."""
    function = SentenceFunction(_NetworkInputs(batcher.ensemble), len(batcher.ensemble.heads))
    padded = batcher.with_params(batcher.params | {SCORER: prior}).map(function, examples)
    found = []
    for example, (states, log_odds) in zip(examples, track(padded, "encoding", len(examples)), strict=True):
        length = len(example.tree.words)
        found.append(
            (states[:length].copy(), None if log_odds is None else log_odds[:length, :length].copy())
        )
    return found


class FrozenEncoder:
    """Keeps each sentence's features, so that many epochs cost one pass of the encoder."""

    def __init__(self, batcher: Batcher, prior: Params) -> None:
        self.params: Params = {}
        self._batcher, self._prior = batcher, prior
        self._features: dict[Any, tuple[np.ndarray, Any]] = {}

    def prepare(self, examples: Sequence[Example]) -> tuple[np.ndarray, LayOut]:
        """Encode the sentences that are new. Each takes a slot for each of its chart words."""
        new = {example[:2]: example for example in examples if example[:2] not in self._features}
        self._features.update(
            zip(new, word_states(self._batcher, self._prior, list(new.values())), strict=True)
        )
        features = [self._features[example[:2]] for example in examples]

        def lay_out(chosen: np.ndarray, placement: Placement, shape: tuple[int, int, int]) -> Any:
            shards, height, slots = shape
            states = np.zeros((shards * height, slots, features[0][0].shape[1]), np.float16)
            prior = np.zeros((shards * height, slots, slots), np.float32)
            for index, row, first in zip(chosen, *placement, strict=True):
                own = slice(first, first + len(features[index][0]))
                states[row, own] = features[index][0]
                prior[row, own, own] = features[index][1] if self._prior else 0
            return states.reshape(*shape, -1), prior.reshape(*shape, slots) if self._prior else None

        return np.array([len(states) for states, _ in features]), lay_out

    def __call__(self, params: Params, inputs: Any, key: Array) -> tuple[Array, Array | None]:
        return inputs

    def is_frozen(self, path: str) -> bool:
        """Return False: a frozen encoder puts no weights among those that are trained."""
        return False

    def changes(self, params: Params) -> dict[str, np.ndarray]:
        """Give nothing to store, since training leaves the encoder as it is."""
        return {}


class TunedEncoder:
    """Trains the encoder's blocks: whole, or through low-rank adapters (Hu et al. 2022).

    Norms and biases are trained either way. The embeddings stay, since few words are seen in training.
    """

    def __init__(self, batcher: Batcher, config: TrainConfig) -> None:
        (encoder,) = batcher.encoders
        assert encoder is not None
        if config.frozen_layers >= encoder.config.layers:
            raise ZspError(f"frozen_layers must be below the {encoder.config.layers} layers that are kept")
        shape = replace(encoder.config, dropout=config.encoder_dropout, attention_dropout=0.0)
        self._builder, self._config = batcher.builder, config
        self._frozen_parts = ("embeddings/", *(f"block_{layer}/" for layer in range(config.frozen_layers)))
        self._encoder = replace(encoder, config=shape, dtype=config.dtype)
        self._initial = flatten_dict(batcher.params[ENCODER], sep="/")
        rng, weights = np.random.default_rng(config.seed), {}
        adapters: dict[str, np.ndarray] = {}
        for path, weight in self._initial.items():
            is_matrix = weight.ndim > 1
            weights[path] = weight.astype(
                config.dtype if is_matrix and self.is_frozen(f"{ENCODER}/{path}") else float
            )
            is_adapted = path.startswith("block_") and path.endswith("/kernel") and not config.full
            if is_adapted and not path.startswith(self._frozen_parts):
                down = rng.normal(0, len(weight) ** -0.5, (len(weight), config.rank)).astype(np.float32)
                adapters |= {
                    f"{path}/down": down,
                    f"{path}/up": np.zeros((config.rank, weight.shape[1]), np.float32),
                }
        self.params = {ENCODER: unflatten_dict(weights, sep="/")}
        if adapters:
            self.params[ADAPTERS] = unflatten_dict(adapters, sep="/")

    def prepare(self, examples: Sequence[Example]) -> tuple[np.ndarray, LayOut]:
        """Tokenise the sentences. Each takes a slot for each of its tokens."""
        tokenized = self._builder.tokenize(examples)

        def lay_out(chosen: np.ndarray, placement: Placement, shape: tuple[int, int, int]) -> Any:
            (rows,), _ = self._builder.rows(tokenized, chosen, placement, shape)
            return rows

        return tokenized.token_counts, lay_out

    def __call__(self, params: Params, inputs: TokenRows, key: Array) -> tuple[Array, Array | None]:
        adapters = flatten_dict(params.get(ADAPTERS, {}))

        def with_adapter(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
            """Beside the product, not merged into it, so that no gradient of a whole matrix is computed."""
            output, path = method(*args, **kwargs), (*context.module.path, "kernel")
            if not isinstance(context.module, Dense) or (*path, "down") not in adapters:
                return output
            x, dtype = args[0].reshape(-1, args[0].shape[-1]), self._config.dtype
            change = matmul(matmul(x, adapters[*path, "down"], dtype), adapters[*path, "up"], dtype)
            return output + change.reshape(output.shape).astype(output.dtype)

        with nn.intercept_methods(with_adapter):
            word_rows = self._encoder(params[ENCODER], inputs, key)
        return jnp.concatenate(word_rows.states, axis=-1), None

    def is_frozen(self, path: str) -> bool:
        """Say whether a weight is frozen: the embeddings, the lowest blocks, and with adapters any matrix."""
        part, _, inner = path.partition("/")
        is_adapted = inner.endswith("/kernel") and not self._config.full
        return part == ENCODER and (inner.startswith(self._frozen_parts) or is_adapted)

    def changes(self, params: Params) -> dict[str, np.ndarray]:
        """Give the adapters, and how each trained weight differs from the model's: a matrix's in 8 bits."""
        changes = {}
        for name, factor in flatten_dict(params.get(ADAPTERS, {}), sep="/").items():
            changes[name] = np.asarray(factor, np.float16)
        for path, weight in flatten_dict(params[ENCODER], sep="/").items():
            if not self.is_frozen(f"{ENCODER}/{path}"):
                changes |= _stored(path, np.asarray(weight) - np.asarray(self._initial[path], np.float32))
        return changes


def with_letter_case(params: Params, width: int) -> Params:
    """Add the embeddings that tell an uncased encoder how each word was written. They start at zero."""
    return {"letter_case": jnp.zeros((LETTER_CASES, width))} | params


def combined(earlier: Mapping[str, np.ndarray], later: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Give the changes of an encoder that was tuned, and then tuned again."""
    changes = {**earlier, **later}
    for name in earlier.keys() & later.keys():
        path, _, part = name.rpartition("/")
        if part in ("down", "up"):
            changes[name] = np.concatenate([earlier[name], later[name]], axis=int(part == "down"))
        elif part == "difference":
            first, second = (
                own[name].astype(np.float32) * own.get(f"{path}/step", 1) for own in (earlier, later)
            )
            changes |= _stored(path, first + second)
    return changes


def _stored(path: str, difference: np.ndarray) -> dict[str, np.ndarray]:
    if not path.endswith("/kernel"):
        return {f"{path}/difference": difference.astype(np.float16)}
    step = (np.abs(difference).max(0) / 127 + 1e-12).astype(np.float32)
    return {f"{path}/difference": np.rint(difference / step).astype(np.int8), f"{path}/step": step}


@dataclass(frozen=True)
class _NetworkInputs:
    ensemble: Ensemble

    def __call__(self, prior: Params, length: Array, features: Features) -> Any:
        found = network_inputs(self.ensemble, prior, length, features)
        return jax.tree.map(lambda array: array.astype(jnp.float16), found)
