"""A small synthetic corpus and config that the training tests share, so that they share compiled steps."""

from itertools import islice

from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.treebanks.synthetic import generate

SETTINGS = {
    "width": 16,
    "layers": 2,
    "heads": 2,
    "feed_forward": 32,
    "tag_block": 1,
    "batch_size": 16,
    "steps": 20,
    "warmup_steps": 2,
    "learning_rate": 0.01,
    "row_tokens": 48,
    "log_every": 1,
    "checkpoint_every": 10,
}
CONFIG = PretrainConfig(**SETTINGS)


def write_split(path, start, stop):
    """Columns: word, part of speech, entity, supertag."""
    sentences = islice(generate(), start, stop)
    rows = ([f"{w.text}\t{w.pos}\t{w.entity}\t{w.supertag}\n" for w in s.words()] for s in sentences)
    path.write_text("".join("".join(lines) + "\n" for lines in rows))
    return path


def write_config(path, **changes):
    path.write_text("".join(f"{name} = {value!r}\n" for name, value in (SETTINGS | changes).items()))
    return path
