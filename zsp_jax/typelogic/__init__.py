"""Type-logical grammar: types, their extraction from Alpino treebanks, proof nets and a parser.

Importing this package does not import JAX; the parser is in `zsp_jax.typelogic.neural`.
"""

from zsp_jax.typelogic.extraction import Extracted, Tally, extract
from zsp_jax.typelogic.nets import InvalidNet, ProofNet
from zsp_jax.typelogic.samples import Sample, read_samples
from zsp_jax.typelogic.types import (
    Atom,
    Function,
    Type,
    parse_infix,
    parse_prefix,
    passes_count_check,
    polarized_atoms,
)

__all__ = [
    "Atom",
    "Extracted",
    "Function",
    "InvalidNet",
    "ProofNet",
    "Sample",
    "Tally",
    "Type",
    "extract",
    "parse_infix",
    "parse_prefix",
    "passes_count_check",
    "polarized_atoms",
    "read_samples",
]
