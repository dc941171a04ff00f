"""The public names with their parameters, and every command's flags, as plain data."""

import argparse
import importlib
import inspect
import re

from zsp_jax.cli.main import COMMANDS

PUBLIC_MODULES = ("zsp_jax", "zsp_jax.arrays", "zsp_jax.training", "zsp_jax.typelogic")
MACHINE_DEPENDENT_DEFAULTS = {"zsp prepare --workers"}


def describe_interface():
    """{"names": {name: [parameter, ...]}, "flags": {command and flag: description}}"""
    names, flags = {}, {}
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            names |= describe_object(f"{module.__name__}.{name}", getattr(module, name))
    for command in COMMANDS:
        parser = argparse.ArgumentParser()
        importlib.import_module(f"zsp_jax.cli.{command}").add_arguments(parser)
        flags |= describe_flags(f"zsp {command}", parser)
    return {"names": names, "flags": flags}


def describe_object(name, value):
    if isinstance(value, dict):
        return {f"{name}[{key}]": [] for key in value}
    described = {name: describe_parameters(value)}
    if inspect.isclass(value):
        for member in vars(value):
            if not member.startswith("_"):
                described[f"{name}.{member}"] = describe_parameters(getattr(value, member))
    return described


def describe_parameters(function):
    """Each as "name", "name=default", "*name" if it is keyword-only, or "**name" if it gathers the rest."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # a field, a property or an exception
        return []
    described = []
    for parameter in parameters:
        prefix = {"KEYWORD_ONLY": "*", "VAR_KEYWORD": "**", "VAR_POSITIONAL": "**"}.get(
            parameter.kind.name, ""
        )
        default = "" if parameter.default is parameter.empty else f"={describe_default(parameter.default)}"
        described.append(f"{prefix}{parameter.name}{default}")
    return described


def describe_default(value):
    """A default that is an object is named by its class alone, since the class may gain fields."""
    if inspect.isfunction(value):
        return value.__name__
    without_address = re.sub(r" at 0x\w+", "", repr(value))
    return re.sub(r"^(\w+)\(.+\)$", r"\1()", without_address)


def describe_flags(command, parser):
    flags, position = {}, 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                flags |= describe_flags(f"{command} {name}", subparser)
            continue
        position += not action.option_strings
        for flag in action.option_strings or [f"argument {position}"]:
            name = f"{command} {flag}"
            flags[name] = {
                "default": None if name in MACHINE_DEPENDENT_DEFAULTS else action.default,
                "nargs": action.nargs,
                "required": action.required,
                "repeats": isinstance(action, argparse._AppendAction),
                "choices": list(action.choices or ()),
            }
    return flags
