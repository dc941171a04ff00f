"""The Flax encoder, its classifiers, and the runner that applies them to packed rows."""
