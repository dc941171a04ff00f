"""Sentences with a tag for each word: column files, CoNLL-U, CCGbank AUTO and JSON."""

from zsp_jax.treebanks.tagged.layout import FORMATS, QUOTINGS, Layout, TaggedSentence
from zsp_jax.treebanks.tagged.reading import detect_format, read_for_task, read_tagged, tagged_sentences

__all__ = [
    "FORMATS",
    "QUOTINGS",
    "Layout",
    "TaggedSentence",
    "detect_format",
    "read_for_task",
    "read_tagged",
    "tagged_sentences",
]
