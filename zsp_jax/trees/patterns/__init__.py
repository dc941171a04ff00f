"""Tregex's pattern language: `grammar` reads a pattern, and `matching` finds it in a forest."""
