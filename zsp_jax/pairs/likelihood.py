"""The log-probabilities of labelled tokens under a masked or causal model, in packed and jitted batches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.errors import InputError
from zsp_jax.models.classifiers import WordClassifier
from zsp_jax.models.config import DType, EncoderConfig
from zsp_jax.models.encoder import EncoderOutput
from zsp_jax.models.huggingface.export import read_word_classifier
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.models.huggingface.weights import Params, read_output_embeddings
from zsp_jax.models.local_devices import batch_tokens, local_mesh, on_accelerator, one_ahead
from zsp_jax.models.matmul import matmul
from zsp_jax.models.runner import EncoderRunner
from zsp_jax.tokens.packing import Placement, bucket, fill_rows
from zsp_jax.tokens.rows import lay_out
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences

_TARGETS_AT_ONCE = 256  # their logits over a vocabulary of 250,000 take 256 MB


def language_model_params(model: LoadedModel) -> Params:
    """Gather a pretrained model's "encoder", and the weights that predict tokens from its last states."""
    if not _is_decoder(model.config):
        word_classifier = read_word_classifier(model.folder)
        if word_classifier is None:
            raise InputError(model.folder, None, "it was saved without the layer that predicts masked words")
        return {"encoder": model.params, "word_classifier": word_classifier}
    embeddings = model.params["embeddings"]["tokens"]
    output = embeddings if model.ties_embeddings else read_output_embeddings(model.folder, like=embeddings)
    return {"encoder": model.params, "output_embeddings": output}


class LanguageModel:
    """A model on this host's devices. `params` is as from `language_model_params`, or a tagBERT's."""

    def __init__(self, config: EncoderConfig, params: Params, dtype: DType = "float32") -> None:
        self._runner = EncoderRunner(config, params, dtype)
        self._readout = _LabelLogProbabilities(config, dtype)

    def log_probabilities(self, inputs: TokenizedSentences) -> Float[np.ndarray, " inputs"]:
        """Sum the log-probabilities of each input's labels."""
        sums = np.zeros(len(inputs))
        row_tokens = 128 if on_accelerator() else 64
        for size, rows in fill_rows(inputs.lengths.tolist(), [row_tokens]).items():
            for owners, found in one_ahead(self._start_batches(inputs, rows, size)):
                np.add.at(sums, owners[owners >= 0], np.asarray(found)[owners >= 0])
        return sums

    def _start_batches(
        self, inputs: TokenizedSentences, rows: list[list[int]], size: int
    ) -> Iterator[tuple[Int[np.ndarray, "devices targets"], Float[Array, "devices targets"]]]:
        """Dispatch batches of one shape. Yields each target's input, or -1 on padding, and its score."""
        height = max(batch_tokens() // size, 1)
        mesh = local_mesh(spread=len(rows) > height)
        count = math.ceil(len(rows) / (height * mesh.size))
        for first in range(count):
            # The rows are in order of their inputs' lengths. Dealt out in turn, they give even batches.
            own_rows = rows[first::count]
            chosen = np.concatenate(own_rows)
            batch = inputs.take(chosen)
            numbered = np.split(np.arange(len(chosen)), np.cumsum([len(row) for row in own_rows])[:-1])
            placement = Placement.of([row.tolist() for row in numbered], batch.lengths.tolist())
            packed = lay_out(batch, placement, (mesh.size, height, size))

            is_target = batch.labels != NO_LABEL
            most = packed.spread(is_target).sum(axis=(1, 2)).max()
            slots = bucket(int(most), [height * size // 8])
            targets = packed.targets(is_target, batch.labels, slots)
            owners = packed.targets(is_target, np.repeat(chosen, batch.lengths), slots).labels
            flat_rows = jax.tree.map(lambda array: array.reshape(-1, size), packed.rows)
            yield owners, self._runner.run(self._readout, mesh, flat_rows, *targets)


@dataclass(frozen=True)
class _LabelLogProbabilities:
    """The runner's readout. Logits are computed only at the targets, and a block of them at a time."""

    config: EncoderConfig
    dtype: DType

    def __call__(
        self,
        params: Params,
        output: EncoderOutput,
        places: Int[Array, "devices targets"],
        labels: Int[Array, "devices targets"],
    ) -> Float[Array, "devices targets"]:
        def of_block(block: tuple[Array, Array]) -> Array:
            states, labels = block
            log_probabilities = jax.nn.log_softmax(self._logits(params, states))
            return jnp.take_along_axis(log_probabilities, labels[:, None], axis=1)[:, 0]

        width = self.config.width
        last_states = output.hidden[-1].reshape(len(places), -1, width)
        states = jnp.take_along_axis(last_states, places[:, :, None], axis=1)
        size = math.gcd(labels.size, _TARGETS_AT_ONCE)
        blocks = states.reshape(-1, size, width), labels.reshape(-1, size)
        return jax.lax.map(of_block, blocks).reshape(labels.shape)

    def _logits(self, params: Params, states: Array) -> Float[Array, "targets vocabulary"]:
        dtype = jnp.dtype(self.dtype)
        if "output_embeddings" in params:
            return matmul(states, params["output_embeddings"], dtype, transposed=True, result=jnp.float32)
        embeddings = params["encoder"]["embeddings"]["tokens"]
        classifier = WordClassifier(self.config, dtype)
        logits: Any = classifier.apply({"params": params["word_classifier"]}, states, embeddings)
        return logits


def _is_decoder(config: EncoderConfig) -> bool:
    """GPT-2 and the Llama family multiply their last states by embeddings, with no layer between."""
    return config.causal and config.final_norm
