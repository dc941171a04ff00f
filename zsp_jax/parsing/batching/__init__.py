"""Parsing at scale: a stream of sentences, in a few compiled shapes, on all devices and hosts."""
