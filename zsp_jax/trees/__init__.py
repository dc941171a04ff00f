"""Trees, baselines, the reference scorer and drawing. No JAX."""
