import json
from types import SimpleNamespace

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.kind import gpus, nodes
from ansible_collections.nixlops.bench.plugins.module_utils.kind.config import Config, with_workers
from ansible_collections.nixlops.bench.plugins.module_utils.kind.devices import REQUESTS, requests
from ansible_collections.nixlops.bench.plugins.plugin_utils.lab.kind import layout
from ansible_collections.nixlops.bench.plugins.plugin_utils.lab.kind.steps import provide_cluster
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.text_files import read_text
from support.gpu_node import uuid
from support.plans import settings

from nixlops import NixlopsError


def machine(count):
    return [{"index": n, "uuid": uuid(n), "name": "H100", "minor": count - n} for n in range(count)]


def planned(written, count=4, workers=2):
    config = layout.to_config(layout.read("v", written), workers, machine(count))
    mounts = layout.mounts_by_node("c", config)
    return layout.owners(mounts, machine(count)), [requests(paths) for paths in mounts.values()][1:]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (" All", [["all"]]),
        ("each", [["0"], ["1"], ["2"], ["3"]]),
        ("even", [["0", "1"], ["2", "3"]]),
        ("[[0, 1], 2, []]", [["0", "1"], ["2"], []]),
        (["0, 01", "none", uuid(3).lower()], [["0", "1"], [], [uuid(3)]]),
        ({"workers": [{"devices": 0}, {}, {"devices": [2, 1]}]}, [["0"], [], ["1", "2"]]),
    ],
)
def test_layouts(written, expected):
    assert planned(written)[1] == expected


@pytest.mark.parametrize(
    ("written", "given", "told"),
    [
        (["all", 1], {}, "GPU 1 is given to c-worker and again to c-worker2"),
        ([[1, uuid(1)]], {}, "GPU 1 is given to c-worker and again to c-worker"),
        ([4], {}, "there is no GPU '4'"),
        ([-1], {}, "there is no GPU '-1'"),
        (["../../../etc"], {}, "is no index or UUID"),
        (["0:1"], {}, "MIG device"),
        (["MIG-1234"], {}, "MIG device"),
        ([{"device": 1}], {}, "has 'device'"),
        ("even", {"workers": 5}, "cannot be split over 5"),
        ("even", {"workers": 0}, "cannot be split over 0"),
        ("each", {"count": 0}, "no NVIDIA GPU"),
        ("0,1", {}, "list the GPUs of each worker"),
        ([], {}, "list the GPUs of each worker"),
    ],
)
def test_mistakes_are_named(written, given, told):
    with pytest.raises(NixlopsError, match=told):
        planned(written, **given)


def test_left_over_and_shared_gpus_are_remarked():
    given_out, _ = planned("even", count=5)
    other = {"name": "other", "devices": {"w": [uuid(1), "4"]}}
    assert list(layout.remarks(given_out, machine(5), [other])) == [
        "GPU 4 of this machine is left over, and goes to no node.",
        "The kind cluster other has GPU 1 too.",
    ]


@pytest.mark.parametrize("path", ["/dev", "/dev/", "//dev", "/", "/x/../dev"])
def test_the_hosts_dev_is_never_pruned(path):
    with pytest.raises(NixlopsError, match="mounts /dev"):
        layout.owners({"a": [f"{REQUESTS}/0"], "b": [path]}, machine(2))
    asked = []
    node = nodes.Node(container("b", "worker", [path]))
    node.run = lambda *command: asked.append(command) or "nvidia1 nvidia2"
    with pytest.raises(NixlopsError, match="host's /dev"):
        gpus.isolate(node, machine(2), 1, check_mode=False)
    assert asked == [("ls", "/dev")]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("nodes:\n{{- range $gpu := until numGPUs }}", "Go template"),
        ("kind: Cluster\nnodes: [", "line 2"),
        ("kind: Pod", "kind: Cluster"),
        ("", "kind: Cluster"),
        ("kind: Cluster\nnodes: [worker]", "nodes must be"),
        ("kind: Cluster\nnodes: [{extraMounts: 1}]", "extraMounts must be"),
    ],
)
def test_a_bad_template_is_refused(text, told):
    with pytest.raises(NixlopsError, match=told):
        layout.check_template(text)
        layout.read_config(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "f").write_bytes("kind: Cluster\r\n# é\r\n".encode(encoding))
    assert read_text(tmp_path / "f") == "kind: Cluster\n# é\n"


def container(name, role, paths):
    labels = {"io.x-k8s.kind.role": role, "io.x-k8s.kind.cluster": "c2"}
    mounts = [{"Destination": path} for path in paths]
    return SimpleNamespace(name=name, labels=labels, attrs={"Mounts": mounts}, status="running")


def created(config):
    """As Docker lists them: by name, as text."""
    document = json.loads(json.dumps(config.for_kind()))
    named = zip(layout.mounts_by_node("c2", document).items(), document["nodes"], strict=True)
    made = [container(name, entry["role"], paths) for (name, paths), entry in named]
    made.append(container("c2-external-load-balancer", "external-load-balancer", []))
    listed = SimpleNamespace(list=lambda **_: sorted(made, key=lambda c: c.name))
    return nodes.by_cluster(SimpleNamespace(containers=listed))["c2"]


def test_twelve_workers_pair_with_their_own_entries():
    config = Config(layout.to_config("each", 0, machine(12)), 0)
    found = created(config)
    assert [node.requests for node in found] == [[], *([str(n)] for n in range(12))]
    assert nodes.are_ours(found) and list(config.differences(found)) == []
    swapped = with_workers([[str(n)] for n in (*range(9), 10, 9, 11)])
    assert list(Config(swapped, 0).differences(found)) == ["GPU 9 in c2-worker10"]


def test_any_other_change_of_the_config_shows():
    plain, labelled = Config(None, 1), Config({**with_workers([[]]), "featureGates": {}}, 0)
    assert [node.mounts for node in created(plain)] == [["/etc/nixlops-kind"]] * 2
    assert list(plain.differences(created(plain))) == []
    assert list(labelled.differences(created(plain))) == ["another config"]
    assert list(plain.differences(created(labelled))) == ["another config"]


@pytest.mark.parametrize("name", ["kind_image", "kind_registry_image", "toolkit_verify_image"])
def test_an_image_with_a_login_is_refused_before_docker_is_asked(name):
    step = SimpleNamespace(settings=settings(**{name: "me:hunter2@example.com/image"}), result={})
    with pytest.raises(NixlopsError, match=f"^nixlops_{name}: holds a login$"):
        provide_cluster(step)
