"""Build the treebanks that the labelled presets are trained on. docs/training-parsers.md says how."""
