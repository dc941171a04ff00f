"""Readers, word-to-subword alignment and packing. No JAX."""
