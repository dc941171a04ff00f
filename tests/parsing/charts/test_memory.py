"""Scoring all heads of a base model on a 100-word sentence, by the compiler's own account of its memory."""

import jax
import pytest

from zsp_jax.parsing.charts.span_scores import SPAN_SCORES

HEADS, PADDED_WORDS = 156, 128


@pytest.mark.parametrize("score", ["pair-jsd", "characteristic-hellinger", "characteristic-jsd"])
def test_no_score_holds_a_cubic_array_for_every_head(score):
    attention = jax.ShapeDtypeStruct((HEADS, PADDED_WORDS, PADDED_WORDS), "float32")
    charts = jax.jit(jax.vmap(SPAN_SCORES[score], (0, None), -1))
    working_bytes = charts.lower(attention, 100).compile().memory_analysis().temp_size_in_bytes
    assert working_bytes < 4 * HEADS * PADDED_WORDS**3 / 2
