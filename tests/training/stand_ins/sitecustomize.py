"""Let the tests' processes start quickly."""

import gc
import sys

sys.modules["torch"] = None  # as on a user's machine; transformers would spend seconds importing it
gc.set_threshold(50_000, 20)  # as in conftest.py
