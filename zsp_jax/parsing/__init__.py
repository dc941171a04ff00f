"""`Parser`, presets, selection, and a sentence's way from tokens to a tree."""
