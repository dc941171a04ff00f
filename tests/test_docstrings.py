"""Every name without an underscore has a docstring, and a public one explains each of its arguments."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import zsp_jax
from zsp_jax import arrays, training, typelogic

PACKAGE = Path(zsp_jax.__file__).parent


def definitions(parent):
    """Yield the functions, classes and methods without an underscore."""
    for node in parent.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
            yield node
            if isinstance(node, ast.ClassDef):
                yield from definitions(node)


def test_no_docstring_is_missing():
    missing = [
        f"{path.relative_to(PACKAGE)}:{node.lineno} {node.name}"
        for path in PACKAGE.rglob("*.py")
        for node in definitions(ast.parse(path.read_text("utf-8")))
        if not ast.get_docstring(node)
    ]
    assert missing == []


def public_functions(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isclass(value):
            methods = (getattr(value, method) for method in vars(value) if not method.startswith("_"))
            yield from (
                method for method in methods if inspect.isfunction(method) or inspect.ismethod(method)
            )
        elif inspect.isroutine(value):
            yield value


@pytest.mark.parametrize("module", [zsp_jax, arrays, training, typelogic], ids=lambda module: module.__name__)
def test_public_docstrings_name_every_argument(module):
    unexplained = [
        f"{function.__qualname__}({argument})"
        for function in public_functions(module)
        if function.__module__.startswith("zsp_jax")  # Flax adds methods of its own
        and function.__name__ != "<lambda>"  # the default of a field
        for argument in inspect.signature(function).parameters
        if argument != "self" and not re.search(rf"[`\[]{argument}[\]`]|\b{argument}:", function.__doc__)
    ]
    assert unexplained == []
