"""Type-logical grammar: types, their extraction from Alpino treebanks, proof nets and a parser.

JAX is imported only when one of the parser's names is used.
"""

from zsp_jax.lazy import lazy_exports

_EXPORTS = {
    "types": (
        "Atom",
        "Function",
        "Type",
        "parse_infix",
        "parse_prefix",
        "passes_count_check",
        "polarized_atoms",
    ),
    "nets": ("InvalidNet", "ProofNet"),
    "samples": ("Sample", "read_samples"),
    "extraction": ("Extracted", "Tally", "extract"),
    "neural.config": ("load_config",),
    "neural.training": ("train",),
    "neural.evaluation": ("evaluate",),
    "neural.parser": ("ProofNetParser",),
}
__all__, __getattr__ = lazy_exports(__name__, _EXPORTS)


def __dir__() -> list[str]:
    return __all__
