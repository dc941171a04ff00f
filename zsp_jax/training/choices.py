"""The engine's named choices. Configs list them without importing JAX."""

from typing import Literal

StateSharding = Literal["none", "optimizer", "full"]  # see slices.py
DecayShape = Literal["linear", "sqrt", "cosine"]  # see optimizer.py
