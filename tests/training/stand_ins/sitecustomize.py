"""Hide PyTorch, as on a user's machine. transformers would spend seconds of each process importing it."""

import sys

sys.modules["torch"] = None
