"""Weights too large for a device, on four CPU devices that are said to be small."""

import json
import os
import subprocess
import sys

import pytest
from family_models import write_model

SCRIPT = """
import json, sys
import jax
import numpy as np
from zsp_jax.models import sharding
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.models.local_devices import local_mesh
from zsp_jax.models.runner import EncoderRunner
from zsp_jax.tokens.rows import Rows

def attention(params, output):
    return output.attention[-1]

whole = load_model(sys.argv[1])
sharding.device_memory = lambda: 10_000
sharded = load_model(sys.argv[1])
leaves = jax.tree.leaves(sharded.params)
on_one_device = sum(leaf.addressable_shards[0].data.nbytes for leaf in leaves)
seen = {"share": on_one_device / sum(leaf.nbytes for leaf in leaves)}

ids = np.random.default_rng(0).integers(100, size=(4, 8), dtype=np.int32)
rows = Rows(ids, np.indices(ids.shape)[1], np.ones_like(ids))
expected = EncoderRunner(whole.config, {"encoder": whole.params}).run(attention, local_mesh(False), rows)
runner = EncoderRunner(sharded.config, {"encoder": sharded.params})
for spread in (True, False):
    found = runner.run(attention, local_mesh(spread), rows)
    seen[len(found.devices())] = float(abs(np.asarray(found) - np.asarray(expected)).max())
print(json.dumps(seen))
"""


@pytest.mark.slow
def test_sharded_weights_give_the_same_attention(tmp_path):
    write_model("qwen3", tmp_path)
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
    seen = json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path], env=environment))
    assert seen["share"] < 0.27
    assert seen["4"] < 1e-5 and seen["1"] < 1e-5
