"""Find a model's files: in a folder, in the Hugging Face cache, or on the hub, at any revision."""

import glob
import re
from collections.abc import Callable
from pathlib import Path

from zsp_jax.errors import InputError, ZspError
from zsp_jax.models.huggingface.weight_files import WEIGHT_FILES, listed_shards, weight_files

VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model", "*.spm")

_RARER_TOKENIZER_FILES = ["*.codes", "*.spm"]  # PhoBERT's and BERTweet's merges; some SentencePiece models
_SMALL_FILES = ["*.json", "*.txt", "*.model", *_RARER_TOKENIZER_FILES]


def find_model(name: str | Path, check: Callable[[Path], object] = lambda folder: None) -> Path:
    """Give the folder of NAME or NAME@REVISION.

    `check` may refuse a model before its weights are downloaded.
    """
    return _local(name) or _cached(str(name)) or _download(str(name), check)


def find_small_files(name: str | Path) -> Path:
    """Give a folder with the model's settings and tokenizer, which need have no weights."""
    return _local(name) or _cached(str(name)) or _fetch(str(name), _SMALL_FILES)


def commit_of(model: object) -> str:
    """Give the commit at which a model's name was downloaded. A folder, or a model in memory, has none."""
    snapshot = _cached(model) if isinstance(model, str) and not _local(model) else None
    return snapshot.name if snapshot else ""


def has_vocabulary(folder: Path) -> bool:
    """Say whether a folder holds a tokenizer's vocabulary."""
    return any(any(folder.glob(pattern)) for pattern in VOCABULARY_FILES)


def first_line(error: BaseException) -> str:
    """Give the first line of an error's message, or else the name of its type."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def _local(name: str | Path) -> Path | None:
    path = Path(name).expanduser()
    if path.is_dir():
        return path
    folder, at, _ = str(path).rpartition("@")
    if at and folder and Path(folder).is_dir():
        raise InputError(name, None, "a folder has no revisions; name each checkpoint's own folder")
    if path.exists() or path.is_absolute() or str(name).startswith("."):
        raise InputError(name, None, "this is not a model folder")
    return None


def _split_revision(name: str) -> tuple[str, str]:
    repository, at, revision = name.partition("@")
    if at and (not revision or not repository or revision.startswith("/") or ".." in revision):
        raise ZspError(f"{name}: write NAME@REVISION, with a branch, a tag or a commit")
    return repository, revision


def _cached(name: str) -> Path | None:
    """Find a whole copy of the model in the cache, without asking the hub."""
    from huggingface_hub import errors, snapshot_download

    repository, revision = _split_revision(name)
    try:
        snapshot = snapshot_download(
            repository,
            revision=revision or None,
            allow_patterns=["config.json", *_RARER_TOKENIZER_FILES],
            ignore_patterns="*/*",
            local_files_only=True,
        )
    except (errors.LocalEntryNotFoundError, errors.HFValidationError):
        return None
    folder = Path(snapshot)
    whole = _has_weights(folder) and has_vocabulary(folder) and (folder / "config.json").is_file()
    return folder if whole else None


def _download(name: str, check: Callable[[Path], object]) -> Path:
    """Fetch the small files, and then the weights in the first format that the model has."""
    check(_fetch(name, _SMALL_FILES))
    for file in WEIGHT_FILES:
        folder = _fetch(name, [file])
        if not (folder / file).is_file() and (shards := listed_shards(folder, file)):
            folder = _fetch(name, [glob.escape(shard.name) for shard in shards])
        if _has_weights(folder):
            return folder
    raise ZspError(f"{name} has no weights that can be read: {', '.join(WEIGHT_FILES)}")


def _fetch(name: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    repository, revision = _split_revision(name)
    try:
        return Path(
            snapshot_download(
                repository, revision=revision or None, allow_patterns=patterns, ignore_patterns="*/*"
            )
        )
    except Exception as error:  # the HTTP client's errors share no base class with the hub's
        advice = _advice(error, repository) or _advice(error.__cause__, repository) or first_line(error)
        raise ZspError(f"{name} is not a folder, and downloading it failed: {advice}") from None


def _advice(error: BaseException | None, repository: str) -> str | None:
    """The first line of the hub's own message is only a status code."""
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return (
            f"it is gated. Accept its terms at https://huggingface.co/{repository}, then run `hf auth login`"
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{repository} has no such branch, tag or commit"
    if isinstance(error, errors.RepositoryNotFoundError):
        return "the hub has no such model. Check the name; for a private one, run `hf auth login`"
    if isinstance(error, errors.HfHubHTTPError) and error.response.status_code == 429:
        wait = re.search(r"Retry after (\d+) seconds", str(error))
        seconds = wait[1] if wait else error.response.headers.get("Retry-After", "")
        delay = f"{seconds} seconds" if seconds.isdigit() else "a few minutes"
        return f"the hub limits how often it is asked. Wait {delay}; `hf auth login` raises the limit"
    return None


def _has_weights(folder: Path) -> bool:
    return {file.is_file() for file in weight_files(folder)} == {True}
