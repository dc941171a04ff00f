"""The tree type, baselines, punctuation and the reference scorer. No JAX."""
