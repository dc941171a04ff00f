"""Bracketed trees in their many dialects. Nothing here recurses, so any depth can be read."""

from zsp_jax.treebanks.brackets.dialect import LEAF_FORMS, Dialect
from zsp_jax.treebanks.brackets.parser import FailedParse, parse_brackets

__all__ = ["LEAF_FORMS", "Dialect", "FailedParse", "parse_brackets"]
