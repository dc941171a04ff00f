"""Questions about a corpus of trees: concordances, counts and measures of complexity. No JAX."""
