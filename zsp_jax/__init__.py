"""Zero-shot constituency parsing and syntax-aware BERT pretraining in JAX.

The names here, in `zsp_jax.arrays`, `zsp_jax.training` and `zsp_jax.typelogic` are the public API.
docs/api.md lists them.
"""

import lazy_loader

__version__ = "0.3.0"

# Names load on first use, so that the command line starts without JAX. `__init__.pyi` lists them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
