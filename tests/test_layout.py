"""The package keeps its shape: imports point one way and make no circle, and folders stay small."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from jaxtyping import TypeCheckError

import zsp_jax
from zsp_jax.arrays import hellinger

PACKAGE = Path(zsp_jax.__file__).parent
MODULES = {path.relative_to(PACKAGE): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}
# Each may import only those before it.
ORDER = [
    *("errors", "progress", "streams", "held_out"),
    *("files", "trees", "treebanks", "search", "text", "tokens", "models", "training"),
    *("parsing", "tuning", "arrays", "evaluation", "pairs", "pretraining", "tagging", "typelogic"),
    *("checking", "cli", "__main__"),
]
WITHOUT_JAX = ORDER[: ORDER.index("models")]


def imports(module):
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(path):
    return path.parts[0].removesuffix(".py")


def test_imports_point_one_way():
    upwards = []
    for path, module in MODULES.items():
        for name in imports(module):
            package, _, inner = name.partition(".")
            target = inner.partition(".")[0]
            if (
                package == "zsp_jax"
                and target != "__version__"
                and target not in ORDER[: ORDER.index(part_of(path)) + 1]
            ):
                upwards.append((str(path), name))
    assert upwards == []


def test_the_lower_folders_do_without_jax():
    for path, module in MODULES.items():
        if part_of(path) in WITHOUT_JAX:
            assert {"jax", "flax", "optax"}.isdisjoint(name.partition(".")[0] for name in imports(module)), (
                path
            )


def test_no_folder_has_over_fifteen_modules():
    """`cli/` is excepted, since it has one for each command."""
    folders = [path.parent for path in MODULES if path.name != "__init__.py" and path.parent.name != "cli"]
    assert {str(folder) for folder in folders if folders.count(folder) > 15} == set()


def test_no_modules_import_each_other_in_a_circle():
    names = {".".join(("zsp_jax", *path.with_suffix("").parts)): module for path, module in MODULES.items()}
    graph = {}
    for name, module in names.items():
        imported = {part for full in imports(module) for part in (full, full.rpartition(".")[0])}
        # A tree's methods draw and search it, with modules that take a tree.
        graph[name] = set() if name == "zsp_jax.trees.tree" else imported & names.keys()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(names)


def test_nothing_is_unpickled():
    """A pickle runs code, so none is read from a peer or from a work folder."""
    unpickling = re.compile(r"pickle\.(load|Unpickler)|from pickle |allow_pickle=True|weights_only=False")
    assert [path for path, module in MODULES.items() if unpickling.search(ast.unparse(module))] == []


def test_the_tests_check_shapes():
    with pytest.raises(TypeCheckError):
        hellinger(np.ones((2, 3)), np.ones((2, 1)))  # which would broadcast, if it came to that


@pytest.mark.slow
def test_a_type_checker_sees_the_lazy_names(tmp_path):
    (tmp_path / "use.py").write_text("from zsp_jax import split_words\nreveal_type(split_words('a'))\n")
    command = [sys.executable, "-m", "mypy", tmp_path / "use.py"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=PACKAGE.parent)
    assert 'is "list[str]"' in done.stdout.replace("builtins.", ""), done.stdout
