import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.lab.gpu_stack import (
    install,
    listing_pods,
)
from support.plans import settings

from nixlops import NixlopsError

GPU = "nvidia.com/gpu"
PRESENT = {"nvidia.com/gpu.present": "true"}


def options(**given):
    return settings(**{f"gpu_stack{name}": value for name, value in given.items()}).gpu_stack


def node(name, labels, offered="0", provider=""):
    metadata = {"name": name, "labels": labels}
    status = {"allocatable": {GPU: offered}}
    return {"metadata": metadata, "status": status, "spec": {"providerID": provider}}


def test_the_default_charts_are_pinned():
    assert options().source[1:] == ["--version=0.20.0", "nvidia-device-plugin"]
    assert options(**{"": "Operator"}).source[1:] == ["--version=v26.7.0", "gpu-operator"]


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"": "plugin"}, "device-plugin, operator"),
        ({"_chart": "--post-renderer=x"}, "there is nothing at"),
        ({"_repository": "https://u:secret@charts.example.com"}, "holds a login"),
        ({"_chart": "oci://example.com/c", "_repository": "https://example.com"}, "not both"),
        ({"_image": "u:secret@example.com/image"}, "holds a login"),
        ({"_namespace": "GPU stack"}, "no valid name"),
        ({"_values": "a=b"}, "must be a mapping"),
    ],
)
def test_mistakes_are_named(given, told):
    with pytest.raises(NixlopsError, match=told) as raised:
        options(**given)
    assert "secret" not in str(raised.value)


def test_the_users_values_win_and_only_kind_loses_the_operators_driver():
    kind, metal = [node("a", {}, provider="kind://docker/c/a")], [node("a", {})]
    operator = options(**{"": "operator", "_values": {"driver": {"version": "1"}, "mig": None}})
    assert install.chart_values(operator, metal, "nvidia") == operator.chart_values
    on_kind = install.chart_values(operator, kind, "nvidia")
    assert (on_kind["driver"], on_kind["mig"]) == ({"enabled": False, "version": "1"}, None)
    assert install.chart_values(options(), metal, "nvidia") == {"runtimeClassName": "nvidia"}
    assert install.chart_values(options(), metal, None) == {}


def test_no_gpu_node_is_not_done_and_neither_is_one_that_offers_nothing():
    def awaited(*nodes):
        return [item.what for item in install.awaited_nodes(nodes, GPU)]

    assert "none offers" in awaited(node("cpu", {}))[0]
    assert "none offers" in awaited(node("fake", {"nixlops.bench/fake-gpus": "true"}, "2"))[0]
    assert awaited(node("a", PRESENT, "8"), node("b", PRESENT)) == [f"b offers no {GPU}"]
    assert awaited(node("a", PRESENT, "8"), node("cpu", {})) == []


@pytest.mark.parametrize(
    ("claimed", "slices", "is_shared", "level"),
    [(1, 0, False, "pass"), (2, 0, False, "fail"), (2, 2, False, "pass"), (1, 2, True, "pass")],
)
def test_a_pod_must_list_what_it_claimed(claimed, slices, is_shared, level):
    output = "GPU 0: H100 (UUID: GPU-1)\n" + "  MIG 1g.10gb  Device  0: (UUID: MIG-1)\n" * slices
    assert listing_pods.judge("a", claimed, output, is_shared).level == level
    assert listing_pods.judge("a", claimed, "No devices were found", is_shared).level == "fail"


@pytest.mark.parametrize(
    ("state", "reason", "is_awaited"),
    [
        ("ready", "Reconciled", False),
        ("ready", "NoGPUNodes", True),
        ("notReady", None, True),
        ("ignored", None, False),
    ],
)
def test_an_operator_without_gpus_is_not_ready(state, reason, is_awaited):
    policy = {"status": {"state": state, "conditions": [{"type": "Ready", "reason": reason}]}}
    assert bool(list(install.awaited_policies([policy]))) == is_awaited
