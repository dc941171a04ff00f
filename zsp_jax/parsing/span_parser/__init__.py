"""Span parsers: a Flax network scores and labels every span, over an encoder that may be tuned too."""
