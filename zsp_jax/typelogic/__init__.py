"""Type-logical grammar: types, their extraction from Alpino treebanks, proof nets and a parser.

JAX is imported only when one of the parser's names is used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
