"""Rendering needs no cluster, no Docker and no root."""

import socket

import pytest
import yaml


@pytest.fixture
def offline(bench, direct):
    direct.hosts = {"localhost": {}}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        bench.variables |= {
            "nixlops_launcher": "kubernetes",
            "nixlops_kubeconfig": "/nowhere",
            "nixlops_registry": f"127.0.0.1:{closed.getsockname()[1]}/team",
            "nixlops_steps": "render",
        }
        yield direct


def pods(bench, architecture):
    text = (bench.latest / f"manifests/nixlbench-{architecture}.yaml").read_text()
    return [
        item["spec"]["template"]["spec"]
        for item in yaml.safe_load_all(text)
        if item["kind"] == "Job"
    ]


def test_a_file_for_each_architecture_from_the_default_inventory(bench, offline):
    bench.passes(engine="auto", architectures="both", gpus="auto", node_selector="rack=7")
    assert "by name, not by digest" in bench.output
    for architecture, label in {"x86_64": "amd64", "aarch64": "arm64"}.items():
        first, _ = pods(bench, architecture)
        assert first["nodeSelector"] == {"rack": "7", "kubernetes.io/arch": label}
        [container] = first["containers"]
        assert container["image"].endswith("/team/nixlbench:v1.4.0")
        assert container["resources"]["limits"]["nvidia.com/gpu"] == "1"
        assert "UCX_NET_DEVICES" not in container["env"][0]["value"]


def test_named_nodes_keep_their_own_variables(bench, offline):
    hosts = {
        name: {"nixlops_env": {"UCX_NET_DEVICES": f"of-{name}"}} for name in ("gpu01", "gpu02")
    }
    bench.inventory, offline.hosts = {"nixl_nodes": {"hosts": hosts}}, hosts
    bench.passes(architectures="x86_64")
    for name, pod in zip(hosts, pods(offline, "x86_64"), strict=True):
        assert name in str(pod["affinity"])
        assert f'"UCX_NET_DEVICES": "of-{name}"' in pod["containers"][0]["env"][0]["value"]
    hosts["gpu02"]["nixlops_pod_resources"] = {"cpu": 2}
    offline.fails()
    assert "gpu02: all pods are alike" in offline.told


def test_no_secret_is_rendered(offline):
    offline.fails(env={"HF_TOKEN": "hf_abcdefgh"})
    assert "a file cannot hold HF_TOKEN, which may be secret" in offline.told
    assert "hf_abcdefgh" not in offline.output + offline.stored_text()


def test_deploying_needs_the_cluster(offline):
    offline.fails(steps="render,deploy")
    assert "connection: there is no kubeconfig at /nowhere" in offline.told
