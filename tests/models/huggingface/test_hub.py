"""Revisions and the hub's refusals, with a cache and a downloader of the tests' own."""

import shutil
from types import SimpleNamespace

import pytest
from huggingface_hub import errors, snapshot_download
from parsing_samples import random_sentences, write_gold
from tiny_models import write_tiny_bert

from zsp_jax import Parser, Preset, ZspError, load_model, select

OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def cache(tiny_bert, tmp_path, monkeypatch):
    """lab/model at two commits. Both branches point at the old one, and nothing can be downloaded."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    refuse_with(ConnectionError("no route"), monkeypatch)
    repository = tmp_path / "models--lab--model"
    shutil.copytree(tiny_bert, repository / "snapshots" / OLD)
    write_tiny_bert(repository / "snapshots" / NEW, seed=1)
    (repository / "refs").mkdir()
    for branch in ("main", "step1000"):
        (repository / "refs" / branch).write_text(OLD)
    return repository


def download_with(download, monkeypatch):
    """Only the look into the cache is the library's own."""

    def look_or_download(*arguments, local_files_only=False, **options):
        if local_files_only:
            return snapshot_download(*arguments, local_files_only=True, **options)
        return download(*arguments, **options)

    monkeypatch.setattr("huggingface_hub.snapshot_download", look_or_download)


def refuse_with(error, monkeypatch):
    def refuse(*_, **__):
        raise error

    download_with(refuse, monkeypatch)


def test_a_branch_or_a_commit_is_found_in_the_cache(cache):
    assert load_model("lab/model@step1000").folder.name == OLD
    assert load_model(f"lab/model@{NEW}").folder.name == NEW


def test_a_download_asks_for_the_revision(cache, monkeypatch):
    asked = []

    def download(name, revision, **_):
        asked.append((name, revision))
        return cache / "snapshots" / NEW

    download_with(download, monkeypatch)
    assert load_model("lab/model@step2000").folder.name == NEW
    assert set(asked) == {("lab/model", "step2000")}


def test_a_preset_keeps_its_commit_when_the_branch_moves(cache, tmp_path):
    gold = write_gold(tmp_path / "gold", random_sentences(4, 6))
    select(gold, "lab/model", scores=["cohesion"], layers=1, controls=False).save(tmp_path / "preset.json")
    preset = Preset.load(tmp_path / "preset.json")
    assert (preset.models, preset.revisions) == (("lab/model",), {"lab/model": OLD})
    (cache / "refs" / "main").write_text(NEW)
    shutil.rmtree(cache / "snapshots" / NEW)
    assert Parser.load(preset).parse("The old ferry").words == ("The", "old", "ferry")


@pytest.mark.parametrize(
    ("name", "message"),
    [("lab/model@", "NAME@REVISION"), ("lab/model@../x", "NAME@REVISION"), (".@v1", "no revisions")],
)
def test_a_revision_that_cannot_be_is_refused(cache, name, message):
    with pytest.raises(ZspError, match=message):
        load_model(name)


@pytest.mark.parametrize(
    ("kind", "status", "message"),
    [
        (errors.RepositoryNotFoundError, 401, "Check the name"),
        (errors.GatedRepoError, 403, "Accept its terms"),
        (errors.RevisionNotFoundError, 404, "no such branch"),
        (errors.HfHubHTTPError, 429, "Wait 55 seconds"),
    ],
)
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_refusal_says_what_to_do(kind, status, message, is_wrapped, monkeypatch):
    response = SimpleNamespace(status_code=status, headers={}, request=None)
    error = kind(f"{status} Client Error\n\nRetry after 55 seconds", response=response)
    wrapper = errors.LocalEntryNotFoundError("An error happened")
    wrapper.__cause__ = error
    refuse_with(wrapper if is_wrapped else error, monkeypatch)
    with pytest.raises(ZspError, match=message):
        load_model("nobody/nothing")
