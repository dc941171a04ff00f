import re
import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "train" / "attention_to_trees.py"


@pytest.mark.slow
def test_attention_learns_the_trees(tiny_bert, synthetic_trees, tmp_path, monkeypatch, capsys):
    trees = [str(synthetic_trees / name) for name in ("train.trees", "dev.trees")]
    flags = [
        "--model",
        str(tiny_bert),
        "--layer",
        "1",
        "--learning-rate",
        "0.02",
        "-o",
        str(tmp_path / "run"),
    ]
    monkeypatch.setattr("sys.argv", [str(EXAMPLE), *trees, *flags])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    before, after = map(float, re.findall(r"dev F1 (\S+)", capsys.readouterr().out))
    assert after > before + 10
