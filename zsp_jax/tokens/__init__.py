"""Words to subword tokens, and tokens to packed rows. No JAX."""
