"""Trees of many languages, in one set of labels and with Universal Dependencies' tags."""
