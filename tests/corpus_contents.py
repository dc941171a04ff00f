"""Write small tagged files, and read a prepared corpus back."""

import numpy as np

from zsp_jax.pretraining.corpus.storage import PreparedCorpus


def write_tagged(path, *sentences):
    """Words are tagged with their first letter."""
    path.write_text("".join("".join(f"{w}\t{w[0].upper()}\n" for w in s.split()) + "\n" for s in sentences))
    return str(path)


def texts(sentences, tokenizer):
    """Each sentence's words, divided where the labels say that a word begins."""
    found = []
    for number in range(len(sentences)):
        one = sentences.take(np.array([number]))
        words = np.split(one.ids[:-1], np.flatnonzero(one.labels >= 0))[1:]
        found.append(" ".join(map(tokenizer.decode, words)))
    return found


def stored(folder, split="train"):
    corpus = PreparedCorpus(folder)
    return texts(corpus.read(split), corpus.tokenizer())
