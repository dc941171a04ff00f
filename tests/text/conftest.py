import pytest

from zsp_jax.text.sentences import read_sentences


@pytest.fixture
def read(tmp_path):
    """Write a file, unless its content is None, and give each sentence's id and its joined words."""

    def read(name, content, **options):
        if content is not None:
            (tmp_path / name).write_text(content, encoding="utf-8")
        return [(found.id, " ".join(found.words)) for found in read_sentences(tmp_path / name, **options)]

    return read
