"""A run knows its own settings: omitted ones come from its folder, and conflicting ones are refused.

A command calls `resolve_settings` before it builds its task, and `train` checks the task against the run.
"""

import json
import os
import re
import secrets
from collections.abc import Callable, Mapping
from dataclasses import MISSING, asdict, fields, is_dataclass
from pathlib import Path
from typing import Any

from etils import epath

from zsp_jax.errors import InputError
from zsp_jax.files.buckets import bucket_errors, is_remote, locate
from zsp_jax.files.outputs.ownership import refusal
from zsp_jax.files.reading import StrPath
from zsp_jax.files.settings import Settings, override, read_toml
from zsp_jax.files.versioned import read_json, write_json

RUN_FILE = "run.json"
VERSION = 1

LENGTH = ("steps", "epochs")
# What a resumed run may change: its length, what it logs and saves, and how a step is computed.
ADJUSTABLE = (
    *LENGTH,
    "extends",
    "longest_warmup",
    "log_every",
    "evaluate_every",
    "checkpoint_every",
    "keep_checkpoints",
    "keep_every",
    "parse_gold",
    "parse_preset",
    "pairs",
    "licences",
    "steps_per_call",
    "microbatches",
    "packing",
    "row_tokens",
    "remat",
    "blocks",
    "attention",
    "sharding",
)
PATH = {"path": True}  # the metadata of a config's field that may name a file or folder
_FROM_RUN = "RUN/"  # begins a stored path that is relative to the run's folder


def resolve_settings(
    folder: StrPath | None,
    config: Settings,
    given: Mapping[str, Any],
    config_name: StrPath | None = None,
    update: Callable[[Settings, Mapping[str, Any]], Settings] = override,
) -> Settings:
    """Return the settings with which to train in `folder`, or refuse those that conflict with its run.

    Args:
        folder: where the run is, or will be.
        config: a frozen dataclass with the settings of a new run.
        given: the settings that the user has stated, such as flags.
        config_name: the named config or TOML file that `config` came from, if the user chose one.
            A file states its own keys. A name states all its settings, unless the run began with
            that name, which a config records in its field `extends`.
        update: applies changes to a config.
    """
    saved = saved_settings(folder, type(config)) if folder else None
    if folder is None or saved is None:
        return update(config, given)
    own = override(config, field_defaults(type(config)) | saved)
    stated: dict[str, Any] = {}
    if config_name:
        is_named = config_name == getattr(config, "extends", None) or not Path(config_name).is_file()
        stated = {"extends": config_name} if is_named else read_toml(config_name)
    if stated.get("extends") not in (None, saved.get("extends")):
        stated = {name: value for name, value in asdict(config).items() if value is not None}
    resolved = update(own, _overlaid(stated, given))
    recorded = {name: value for name, value in stored_settings(own, folder).items() if name in saved}
    check_settings(locate(folder), recorded, stored_settings(resolved, folder))
    return resolved


def settings_for_run(
    run: StrPath | None,
    config: Settings,
    given: Mapping[str, Any],
    config_name: StrPath | None,
    overwrite: bool,
    update: Callable[[Settings, Mapping[str, Any]], Settings] = override,
) -> Settings:
    """Do as `resolve_settings`, but with `overwrite` take conflicting settings for those of a new run."""
    try:
        return resolve_settings(run, config, given, config_name, update)
    except InputError as error:
        if overwrite:
            return update(config, given)
        raise refusal(error.path, without_advice(error)) from None


def without_advice(error: InputError) -> str:
    """Give the cause of a refusal to resume, without the advice that ends it."""
    return error.cause.rpartition(". ")[0] or error.cause


@bucket_errors()
def saved_settings(folder: StrPath, kind: type) -> dict[str, Any] | None:
    """Read the values that a run gave to the fields of the dataclass `kind`. None without a checkpoint."""
    run = locate(folder)
    description = read_description(run)
    if description is None or not last_step(run):
        return None
    stored = description["identity"] | description["settings"]
    saved = {field.name: stored[field.name] for field in fields(kind) if field.name in stored}
    for name in _path_fields(kind):
        if saved.get(name, "").startswith(_FROM_RUN):
            saved[name] = os.path.normpath(_origin(folder) / saved[name].removeprefix(_FROM_RUN))
    return saved


def stored_settings(config: Any, folder: StrPath | None) -> dict[str, Any]:
    """Convert a config to what a run stores. Paths become relative, so they name no user and move with it."""
    stored = asdict(config)
    for name in _path_fields(type(config)):
        if stored[name] and (os.path.isabs(stored[name]) or os.path.exists(stored[name])):
            stored[name] = _FROM_RUN + os.path.relpath(os.path.realpath(stored[name]), _origin(folder))
    return stored


def shared_settings(stored: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """Cut the paths among a run's settings to their last part, for a file that leaves the run's folder."""
    shared = dict(stored)
    for name in _path_fields(kind):
        if shared.get(name, "").startswith((_FROM_RUN, "/")):
            shared[name] = Path(shared[name]).name
    return shared


def field_defaults(kind: type) -> dict[str, Any]:
    """Collect a dataclass's defaults as JSON. A run that is older than a field had its default."""
    defaults = {}
    for field in fields(kind):
        value = field.default if field.default_factory is MISSING else field.default_factory()
        if value is not MISSING and not isinstance(value, tuple):
            defaults[field.name] = asdict(value) if is_dataclass(value) else value  # type: ignore[arg-type]
    return defaults


def check_same_run(
    run: epath.Path, saved: Mapping[str, Any], current: Mapping[str, Any], defaults: Mapping[str, Any]
) -> None:
    """Refuse to resume the run described by `saved` as another. `defaults` fills in what an old run lacks."""
    identity = with_defaults(saved["identity"], current["identity"], defaults)
    if changes := differences(identity, current["identity"]):
        cause = "; ".join(changes)
        if any(change.startswith("data.sha256") for change in changes):
            cause = f"the corpora or their weights differ ({cause})"
        raise InputError(run, None, f"cannot resume, because {cause}. Choose another folder for a new run")
    now = current["settings"]
    settings = with_defaults(saved["settings"], now, defaults)
    for name, value in now.items():
        if str(value).startswith(_FROM_RUN) and not str(settings.get(name)).startswith(_FROM_RUN):
            settings[name] = settings.get(name) and value  # released runs stored a path as it was typed
    if settings.get("custom_optimizer", now.get("custom_optimizer")) != now.get("custom_optimizer"):
        cause = "cannot resume, because the optimiser differs. Choose another folder for a new run"
        raise InputError(run, None, cause)
    check_settings(run, settings, now)


def check_settings(run: epath.Path, saved: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    """Refuse a change to any setting that is not `ADJUSTABLE`."""
    fixed = [name for name in saved if name in current and name not in ADJUSTABLE]
    before, now = ({name: settings[name] for name in fixed} for settings in (saved, current))
    if changes := differences(before, now):
        advice = "Leave a setting out to keep the run's own, or choose another folder for a new run"
        raise InputError(run, None, f"cannot resume, because {'; '.join(changes)}. {advice}")


def with_defaults(saved: Any, current: Any, defaults: Any) -> Any:
    """Add to `saved`, at any depth, the `defaults` of the keys that only `current` has."""
    if not all(isinstance(value, Mapping) for value in (saved, current, defaults)):
        return saved
    filled = {key: defaults[key] for key in current if key in defaults}
    for key, value in saved.items():
        filled[key] = with_defaults(value, current.get(key), defaults.get(key))
    return filled


def differences(before: Any, after: Any, name: str = "") -> list[str]:
    """Describe in words how two JSON values differ."""
    if isinstance(before, dict) and isinstance(after, dict):
        changes = []
        for key in before | after:
            changes += differences(before.get(key), after.get(key), f"{name}.{key}")
        return changes
    if before == after:
        return []
    if isinstance(before, list) and isinstance(after, list) and len(before) > 4:
        return [f"{name[1:]} differ ({len(before)} before, {len(after)} now)"]
    if re.search("[0-9a-f]{64}", f"{before} {after}"):  # a hash would tell the reader nothing
        return [f"{name[1:]} changed"]
    return [f"{name[1:]} was {_shown(before)} and is now {_shown(after)}"]


def as_json(value: Any) -> Any:
    """Return `value` as it will read back from a JSON file."""
    return json.loads(json.dumps(value))


def last_step(run: epath.Path) -> int:
    """Find the step of a run's newest checkpoint, or 0 if it has none."""
    folder = run / "checkpoints"
    names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    return max((int(name) for name in names if name.isdecimal()), default=0)


def read_description(run: epath.Path) -> dict[str, Any] | None:
    """Read a run's identity and settings. None if `run` is no run of ours."""
    try:
        description = read_json(run / RUN_FILE, VERSION)
    except (InputError, FileNotFoundError, NotADirectoryError):
        return None
    return description if "identity" in description else None


def write_description(run: epath.Path, description: Mapping[str, Any]) -> None:
    """Write `run.json`. The run keeps the id that it got first, by which its exports know it."""
    run_id = (read_description(run) or {}).get("id") or secrets.token_hex(8)
    write_json(run / RUN_FILE, VERSION, {**description, "id": run_id})


def _overlaid(stated: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A length that is given replaces the config's, whether that is in steps or in epochs."""
    replaced = LENGTH if any(name in given for name in LENGTH) else ()
    return {name: value for name, value in stated.items() if name not in replaced} | dict(given)


def _path_fields(kind: type) -> list[str]:
    return [field.name for field in fields(kind) if field.metadata.get("path")]


def _origin(folder: StrPath | None) -> Path:
    """Where a run's stored paths start. A bucket is on no machine, so there it is the working folder."""
    return Path.cwd() if folder is None or is_remote(folder) else Path(folder).expanduser().resolve()


def _shown(value: Any) -> str:
    return "unset" if value in (None, "") else str(value)
