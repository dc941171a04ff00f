"""Corpora, runs and models that the tests of several folders share."""

import pytest
from training_samples import CONFIG, write_split


@pytest.fixture(scope="session")
def tagged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")
    for split, (start, stop) in {"train": (0, 300), "dev": (300, 340), "test": (340, 380)}.items():
        write_split(folder / f"{split}.tsv", start, stop)
    return folder


@pytest.fixture(scope="session")
def corpus(tagged):
    from zsp_jax.pretraining.corpus.preparation import PrepareOptions, prepare

    options = PrepareOptions(vocab_size=200, tag_coverage=0.95)  # so that some tags are unknown
    prepare([tagged / "train.tsv"], [tagged / "dev.tsv"], tagged / "corpus", options)
    return tagged / "corpus"


@pytest.fixture(scope="session")
def default_corpus(tagged, tmp_path_factory):
    """The same sentences with the default options, which keep every tag."""
    from zsp_jax.pretraining.corpus.preparation import PrepareOptions, prepare

    folder = tmp_path_factory.mktemp("default") / "corpus"
    prepare([tagged / "train.tsv"], [tagged / "dev.tsv"], folder, PrepareOptions(vocab_size=200))
    return folder


@pytest.fixture(scope="session")
def pretrained(corpus, tmp_path_factory):
    """A finished run's folder, and what it returned."""
    from zsp_jax.pretraining.run import pretrain

    run = tmp_path_factory.mktemp("run")
    return run, pretrain(corpus, CONFIG, run)


@pytest.fixture(scope="session")
def exported(pretrained, tmp_path_factory):
    from zsp_jax.cli.main import main

    folder = tmp_path_factory.mktemp("exported")
    assert main(["export", str(pretrained[0]), "-o", str(folder)]) == 0
    return folder


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """gs://bucket, held in memory. No client for a real one can be made while this is in use."""
    import fsspec
    from etils.epath.backend import _FileSystemSpecBackend
    from fsspec.implementations.memory import MemoryFileSystem

    class Bucket(MemoryFileSystem):
        store, pseudo_dirs, cachable = {}, [""], False

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(str(path).removeprefix("gs://"))

        def ls(self, path, detail=True, **options):
            """Like gcsfs, it lists a folder's placeholder object as the folder itself."""
            entries = super().ls(path, detail, **options)
            return entries if detail or not self.isdir(path) else [*entries, self._strip_protocol(path)]

    real = fsspec.filesystem
    _FileSystemSpecBackend._get_filesystem.cache_clear()  # it would hand out an earlier test's bucket
    monkeypatch.setattr(fsspec, "filesystem", lambda name, **_: real(name) if name == "file" else Bucket())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return "gs://bucket"
