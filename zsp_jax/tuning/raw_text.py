"""Raw text in the form of a treebank whose trees are still flat, for a teacher to fill in. No JAX."""

from itertools import compress
from typing import Any

from zsp_jax.errors import InputError
from zsp_jax.files.finding import readable_name
from zsp_jax.files.reading import StrPath
from zsp_jax.text.sentences import find_files, read_sentences
from zsp_jax.treebanks.gold import Gold, GoldSentence, PunctuationMode
from zsp_jax.trees.punctuation import is_punctuation
from zsp_jax.trees.tree import Tree


def read_raw_text(
    path: StrPath, punctuation: PunctuationMode, max_words: int | None = None, **reading: Any
) -> Gold:
    """Read raw text as a treebank of flat trees. `reading` holds the options of `read_sentences`."""
    text = Gold(punctuation, find_files(path))
    for number, sentence in enumerate(read_sentences(text.files, **reading), 1):
        tokens = sentence.words
        keep = tuple(punctuation == "keep" or not is_punctuation(token) for token in tokens)
        chart_words = tuple(compress(tokens, keep))
        if len(chart_words) < 2:
            text.left_out["sentences under two words"] += 1
        elif max_words is not None and len(chart_words) > max_words:
            text.left_out[f"sentences over {max_words} words"] += 1
        else:
            words, in_chart = (
                (tokens, keep) if punctuation == "context" else (chart_words, (True,) * len(chart_words))
            )
            place = f"{readable_name(path)}, sentence {number}"
            text.sentences.append(
                GoldSentence(words, in_chart, Tree.from_spans(chart_words, ()), place, tokens, keep)
            )
    if not text.sentences:
        lengths = "two or more" if max_words is None else f"2 to {max_words}"
        raise InputError(path, None, f"found no sentence of {lengths} words")
    return text
