"""The engine that trains every model: step, loop, optimiser, checkpoints and logs.

The names that `__init__.pyi` lists are public. They load on first use, because Orbax is slow to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
