"""The parser's pure functions, for use on your own arrays. Each takes one sentence; `vmap` and `jit` them."""

from zsp_jax.parsing.charts.cky import Splits, average_trees, cky, span_mask, top_down
from zsp_jax.parsing.charts.distances import cosine, hellinger, jensen_shannon, l1, l2, neighbour_distances
from zsp_jax.parsing.charts.f1 import span_counts, tree_f1
from zsp_jax.parsing.charts.pooling import word_attention
from zsp_jax.parsing.charts.span_scores import SPAN_SCORES, centred, characteristic, pair
from zsp_jax.parsing.charts.span_sums import inside_sums, span_sums, span_widths
from zsp_jax.parsing.charts.syntactic_distances import chart_distances
from zsp_jax.parsing.charts.tree_distribution import (
    flat_log_partition,
    k_best,
    log_partition,
    marginals,
    sample_tree,
)

__all__ = [
    "SPAN_SCORES",
    "Splits",
    "average_trees",
    "centred",
    "characteristic",
    "chart_distances",
    "cky",
    "cosine",
    "flat_log_partition",
    "hellinger",
    "inside_sums",
    "jensen_shannon",
    "k_best",
    "l1",
    "l2",
    "log_partition",
    "marginals",
    "neighbour_distances",
    "pair",
    "sample_tree",
    "span_counts",
    "span_mask",
    "span_sums",
    "span_widths",
    "top_down",
    "tree_f1",
    "word_attention",
]
