"""Planning a run, and lowering its step for devices that are not here."""

import json
import os
import re
from dataclasses import replace

import jax
import numpy as np
import pytest
from training_samples import CONFIG, write_config

from zsp_jax.cli.main import main
from zsp_jax.errors import ZspError
from zsp_jax.pretraining import dry_run as planning
from zsp_jax.pretraining.run import Pretraining
from zsp_jax.pretraining.topology import Topology, estimated_cycles
from zsp_jax.training import Shards
from zsp_jax.training.stepping import lower_step


def estimate(cycles):
    return f'backend_config={{"flag_configs":[],"window_config":{{"estimated_cycles":"{cycles}"}}}}'


# Written after the TPU compiler's text: 4 microbatches of 12 blocks, a call, and two plain fusions.
HLO = f"""HloModule jit_step, is_scheduled=true

%fused.1 (p: f32[8]) -> f32[8] {{
  ROOT %inner = f32[8]{{0}} add(%p, %p), {estimate(999_999)}
}}

%block (p: (s32[], f32[8])) -> (s32[], f32[8]) {{
  %fusion.1 = f32[8]{{0:T(256)}} fusion(%x), kind=kLoop, calls=%fused.1, {estimate(100)}
}}

%more_blocks (p: (s32[], f32[8])) -> pred[] {{
  %constant.7 = s32[]{{:T(128)}} constant(12)
  ROOT %lt = pred[]{{:T(512)}} compare(%i, %constant.7), direction=LT
}}

%microbatch (p: (s32[], f32[8])) -> (s32[], f32[8]) {{
  %while.1 = (s32[], f32[8]) while(%t), condition=%more_blocks, body=%block
  %fusion.2 = f32[8]{{0}} fusion(%x), kind=kLoop, calls=%fused.1, {estimate(7)}
}}

ENTRY %main.9 (a: f32[8]) -> f32[8] {{
  %while.2 = (s32[], f32[8]) while(%t), condition=%more_blocks, body=%microbatch, \
backend_config={{"known_trip_count":{{"n":"4"}}}}
  %call.1 = (s32[], f32[8]) call(%t), to_apply=%block
  ROOT %fusion.3 = f32[8]{{0}} fusion(%a), kind=kLoop, calls=%fused.1, {estimate(5)}
}}
"""
CYCLES = 4 * (12 * 100 + 7) + 100 + 5


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr("os.environ", dict(os.environ))


def test_the_plan_for_a_pod_is_what_its_hosts_would_make(corpus, tmp_path, capsys):
    config = write_config(tmp_path / "config.toml", batch_size=64, steps=12)
    command = ["pretrain", "--data", str(corpus), "--config", str(config), "--dry-run", "--json"]
    assert main([*command, "--topology", "v5e:4x4"]) == 0
    plan = json.loads(capsys.readouterr().out)

    opened = Pretraining(
        corpus, replace(CONFIG, batch_size=64, steps=12), shards=Shards(1, 0, 16), platform="tpu"
    )
    real = np.array([opened.stream.batch_at(step).rows.segments > 0 for step in range(12)])
    assert real.shape == (12, 16, 1, plan["rows"], 128) and plan["programs"] == 1
    assert plan["padding"] == pytest.approx(1 - real.mean())
    assert plan["real_tokens_per_device"] == pytest.approx(real.sum() / 12 / 16)
    assert "too small" in plan["advice"][0] and "4 host" in plan["devices"]
    assert [plan[name] for name in ("estimated_cycles", "estimated_mfu", "memory_bytes")] == [None] * 3
    weights = 4 * sum(plan["parameters"].values())
    shares = {mode: size / weights for mode, size in plan["state_bytes"].items()}
    assert shares == pytest.approx({"none": 3, "optimizer": 1 + 2 / 16, "full": 3 / 16}, rel=0.05)
    assert os.environ["TPU_SKIP_MDS_QUERY"] == "1"


def test_estimates_follow_from_the_compilers_text(corpus, monkeypatch):
    """A CPU stands in for the chips. It compiles the real step, but its text has no estimates."""
    monkeypatch.setattr(Topology, "compiler_devices", lambda self: jax.devices())
    monkeypatch.setattr(jax.stages.Compiled, "as_text", lambda self: HLO)
    config = replace(CONFIG, layers=1, dropout=0, attention_dropout=0, tag_weight=0, batch_size=300)
    plan = planning.dry_run(corpus, config, Topology.parse("v5e:1x1"))
    assert plan.estimated_cycles == CYCLES and plan.memory_bytes > 12 * sum(plan.parameters.values())
    flops = Pretraining(corpus, config).work_at(0).flops
    assert plan.estimated_mfu == pytest.approx(flops / (CYCLES / 1.5e9) / 197e12)
    assert "estimated duration" in str(plan)


def test_a_text_without_estimates_is_not_taken_for_a_fast_step():
    with pytest.raises(ZspError, match="no estimate"):
        estimated_cycles(HLO.replace("estimated_cycles", "other"))


@pytest.mark.parametrize("name", ["v5e", "v5e:4x4x4", "v9:2x2", "v5e:0x4", "v5e:3x3", "v5e:9999x9996"])
def test_an_impossible_topology_is_refused(name):
    with pytest.raises(ZspError, match="`topology`"):
        Topology.parse(name)


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_the_step_lowers_for_accelerators_with_bfloat16_products_in_rows_of_128(corpus, platform):
    config = replace(CONFIG, dtype="bfloat16", remat=platform == "cuda")
    task = Pretraining(corpus, config, platform="tpu" if platform == "tpu" else "gpu").task
    text = lower_step(task, jax.devices(), platform).as_text()
    factors = re.findall(r"dot_general.*: \(tensor<(\S+)>, tensor<(\S+)>\)", text)
    assert len(factors) > 10 and all(a.endswith("xbf16") and b.endswith("xbf16") for a, b in factors)
    assert "x128x128xbf16" in text and ("stablehlo.while" in text) == (platform == "tpu")
