import os
from importlib import metadata
from pathlib import Path

import jaxtyping
import pytest

os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# The tests' programs are tiny, so compiling is most of their time, and these flags halve it.
# XLA aborts on a flag that it does not know, so the second is given only to releases that have it.
_QUICK_COMPILING = "--xla_backend_optimization_level=1"
if metadata.version("jaxlib").startswith("0.10."):
    _QUICK_COMPILING += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _QUICK_COMPILING)
# Tests and the processes that they start share compiled programs, outside the user's own cache.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "jax"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")

# Every call into these packages has its arrays checked against the shapes in its signature.
SHAPED = [
    "parsing.charts",
    "parsing.methods",
    "parsing.members",
    "parsing.pipeline",
    "tokens.rows",
    "models.encoder",
    "models.rotary",
]
jaxtyping.install_import_hook([f"zsp_jax.{name}" for name in SHAPED], "shape_checks.check_shapes")

pytest_plugins = ["training_fixtures"]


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
