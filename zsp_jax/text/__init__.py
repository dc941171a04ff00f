"""Raw text, and any other input, to sentences and words. No JAX."""
