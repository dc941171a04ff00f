"""Frozen dataclasses of settings, changed by TOML files and flags."""

import difflib
import sys
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, Literal, TypeVar, get_args, get_origin

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.reading import StrPath, read_lines

Settings = TypeVar("Settings", bound=Any)


def read_toml(path: StrPath) -> dict[str, Any]:
    """Read a TOML file. An error names the file."""
    try:
        return tomllib.loads("\n".join(line for _, line in read_lines(path)))
    except ValueError as error:
        raise InputError(path, None, str(error)) from None
    except RecursionError:
        raise InputError(path, None, "this TOML is nested too deeply") from None


def override(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Copy settings with `changes`. An unknown name or a value of the wrong type is an error."""
    kinds: dict[str, Any] = {setting.name: setting.type for setting in fields(settings)}
    checked = {}
    for name, value in changes.items():
        if name not in kinds:
            nearest = difflib.get_close_matches(name, kinds, 1)
            advice = f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(kinds)}"
            raise ZspError(f"unknown setting {name!r}; {advice}")
        if is_dataclass(kinds[name]) and isinstance(value, dict):
            checked[name] = override(getattr(settings, name), value)
        else:
            checked[name] = checked_value(name, value, kinds[name])
    return replace(settings, **checked)


def load_settings(
    path: StrPath,
    defaults: Settings,
    named: Mapping[str, Callable[[], Settings]],
    update: Callable[[Settings, Mapping[str, Any]], Settings] = override,
) -> Settings:
    """Apply a TOML file to `defaults`, or to the one of `named` that its `extends` key chooses."""
    changes = read_toml(path)
    try:
        if "extends" in changes:
            defaults = named[check_choice("extends", changes.pop("extends"), tuple(named))]()
        return update(defaults, changes)
    except ZspError as error:
        raise InputError(path, None, str(error)) from None


def checked_value(name: str, value: Any, kind: Any) -> Any:
    """Check that a setting is of type `kind`. A whole number will do for a float, but true will not."""
    if get_origin(kind) is Literal:
        return check_choice(name, value, get_args(kind))
    if type(value) is int and isinstance(0.0, kind):
        if abs(value) > sys.float_info.max:
            raise ZspError(f"{name} is too large")
        return float(value)
    if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
        raise ZspError(f"{name} cannot be {value!r}: it must be of type {getattr(kind, '__name__', kind)}")
    return value


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> Any:
    """Return `value` if it is one of `choices`, and otherwise raise an error that lists them."""
    if value not in choices:
        listed = " or ".join(choices) if len(choices) == 2 else f"one of {', '.join(choices)}"
        raise ZspError(f"{name} must be {listed}, not {value!r}")
    return value
