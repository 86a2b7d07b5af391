from unittest import mock

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.kind import control_plane

from nixlops import NixlopsError

SETTLED = "node-role.kubernetes.io/control-plane"
LAGGING = f"{SETTLED} node.kubernetes.io/not-ready"


def await_ready(monkeypatch, taints, seconds):
    monkeypatch.setattr(control_plane.time, "sleep", lambda _: None)
    node = mock.Mock(run=lambda *command: taints.pop(0) if "get" in command else "")
    control_plane.ControlPlane(node).await_ready(seconds)


def test_a_cluster_is_ready_only_once_its_nodes_have_lost_their_taint(monkeypatch):
    taints = [LAGGING, LAGGING, SETTLED]
    await_ready(monkeypatch, taints, 60)
    assert taints == []


def test_a_taint_that_stays_is_named(monkeypatch):
    with pytest.raises(NixlopsError, match=r"has the taint node\.kubernetes\.io/not-ready"):
        await_ready(monkeypatch, [LAGGING], -1)
