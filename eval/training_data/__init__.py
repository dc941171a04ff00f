"""Build the treebanks that the labelled presets are trained on. README.md says how."""
