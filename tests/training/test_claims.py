"""Who may write to a run's folder, and who may reach its coordinator. Buckets and clusters are mocks."""

import jax
import pytest
from jax._src.clusters import ClusterEnv

from zsp_jax.errors import ZspError
from zsp_jax.files.buckets import locate
from zsp_jax.training import devices
from zsp_jax.training.guards import lock_run
from zsp_jax.training.storage import lease

DESCRIPTION = {"identity": {"data": "lines"}, "settings": {}}


def claim(run):
    return lock_run(run, DESCRIPTION)


def test_a_live_run_in_a_bucket_is_left_alone_and_a_killed_one_is_resumed(bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.1)
    run = locate(f"{bucket}/run")
    with claim(run) as check:
        with pytest.raises(ZspError, match="another run is writing"), claim(run):
            pass
        check()
        left_by_a_kill = (run / ".lease").read_text()
    assert not (run / ".lease").exists()
    (run / ".lease").write_text(left_by_a_kill)
    with claim(run):
        assert (run / ".lease").read_text() != left_by_a_kill


def test_a_detected_coordinator_listens_on_its_own_address_alone(monkeypatch):
    asked = {}
    for name in ("JAX_COORDINATOR_ADDRESS", "JAX_COORDINATOR_BIND_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(
        ClusterEnv, "auto_detect_unset_distributed_params", lambda *_: ("127.0.0.1:9", 2, 0, None)
    )
    monkeypatch.setattr(jax.distributed, "initialize", lambda **options: asked.update(options))
    devices.join_cluster()
    assert asked["coordinator_bind_address"] == asked["coordinator_address"] == "127.0.0.1:9"
