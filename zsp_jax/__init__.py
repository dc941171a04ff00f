"""Zero-shot constituency parsing and syntax-aware BERT pretraining in JAX."""

__version__ = "0.1.0"
