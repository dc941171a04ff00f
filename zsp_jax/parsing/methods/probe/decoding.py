"""From the probe's logits to a flat, labelled tree."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from zsp_jax.models.huggingface.weights import Params
from zsp_jax.parsing.charts.cky import cky
from zsp_jax.parsing.charts.span_sums import span_widths
from zsp_jax.parsing.methods.probe.network import Probe, WordInputs
from zsp_jax.parsing.methods.protocol import Parse

# A phrase raises the expected F1 if its probability is above about half of that F1.
THRESHOLD = 0.4


def parse(
    probe: Probe,
    params: Params,
    scheme: Int[Any, ""],
    length: Int[Array, ""],
    states: Float[Array, "words features"],
    attention_logits: Float[Array, "words words"],
) -> Parse:
    """CKY maximises the phrases' probability above the threshold. Its other spans only fill the tree."""
    words = len(states)
    segments = (jnp.arange(words) < length).astype(int)
    inputs = WordInputs(states[None], segments[None], jnp.full((1, words), scheme), attention_logits[None])
    output: Any = probe.bind({"params": params})(inputs)

    # From [first word, last word] to a chart's [start, end].
    probability = jnp.pad(jax.nn.sigmoid(output.phrase_logits[0]), ((0, 1), (1, 0)))
    probability = jnp.where((span_widths(words) > 0) & (jnp.arange(words + 1) <= length), probability, 0)
    tree, _ = cky(jnp.maximum(probability - THRESHOLD, 0) + 1e-3 * probability, length)

    def label(start: Array, end: Array) -> Array:
        return output.label_logits(start[None], end[None] - 1)[0].argmax(-1)

    return Parse(tree, probability.at[0, length].set(1), label, output.tag_logits[0].argmax(-1))
