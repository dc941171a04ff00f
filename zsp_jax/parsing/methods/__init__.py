"""Parsing methods."""
