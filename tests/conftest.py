import gc
import os
from importlib import metadata
from pathlib import Path

import jaxtyping
import pytest

os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# The tests' programs are tiny, so compiling is most of their time, and optimising them does not pay.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# XLA aborts on a flag that it does not know, so these are given only to releases that have them.
if metadata.version("jaxlib").startswith("0.10."):
    _QUICK_COMPILING = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    os.environ.setdefault("XLA_FLAGS", _QUICK_COMPILING)
# On tiny arrays, the spare threads of PyTorch and NumPy only spin, and take a core from the other worker.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Tests and the processes that they start share compiled programs, outside the user's own cache.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "jax"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")

# The libraries hold millions of objects, and Python's default of 700 would walk them all again and again.
gc.set_threshold(50_000, 20)

# Every call into these packages has its arrays checked against the shapes in its signature.
SHAPED = [
    "parsing.charts",
    "parsing.decoding",
    "parsing.ensembles",
    "parsing.features",
    "parsing.members",
    "parsing.span_parser",
    "tuning.heads",
    "tokens.rows",
    "models.encoder",
    "models.rotary",
]
jaxtyping.install_import_hook([f"zsp_jax.{name}" for name in SHAPED], "shape_checks.check_shapes")

pytest_plugins = ["training_fixtures"]


def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that the workers end together, on quick ones."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files)


@pytest.fixture(scope="session")
def corpora():
    """The folder of public corpora that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the corpora in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    from tiny_models import write_tiny_bert

    return write_tiny_bert(tmp_path_factory.mktemp("tiny_bert"))


@pytest.fixture(scope="session")
def text_preset(tiny_bert, tmp_path_factory):
    from zsp_jax.parsing.preset import Member, Preset

    path = tmp_path_factory.mktemp("text") / "preset.json"
    members = tuple(Member(0, 1, head, "pair-hellinger") for head in (1, 2, 3))
    Preset("paper", (str(tiny_bert),), members).save(path)
    return str(path)


@pytest.fixture(scope="session")
def synthetic_trees(tmp_path_factory):
    """A folder with train.trees, dev.trees and test.trees from the synthetic grammar, of up to 16 words."""
    from itertools import islice

    from zsp_jax.treebanks.synthetic import generate

    folder = tmp_path_factory.mktemp("synthetic_trees")
    trees = (f"{tree.brackets()}\n" for tree in generate() if 8 < len(list(tree.words())) <= 16)
    for split, count in (("train", 150), ("dev", 20), ("test", 30)):
        (folder / f"{split}.trees").write_text("".join(islice(trees, count)))
    return folder


@pytest.fixture(scope="session")
def tiny_probe(tiny_bert, synthetic_trees):
    """The path of a labelled preset that has learnt the synthetic grammar."""
    from zsp_jax.cli.main import main

    train, dev, path = (str(synthetic_trees / name) for name in ("train.trees", "dev.trees", "probe.json"))
    options = ["--model", str(tiny_bert), "--layers", "1", "--score", "cohesion", "--dev", dev]
    assert main(["select", train, "--method", "probe", *options, "-o", path]) == 0
    return path
