"""The testbed's kind cluster, through kubectl."""

import base64
import json

import yaml

from .containers import INVENTORY, TESTBED, run
from .runs import ROOT, Bench

KUBECONFIG = TESTBED / "kubeconfig"
INVENTORIES = [ROOT / "inventories/kind", INVENTORY]
NODES = ["nixlops-worker", "nixlops-worker2", "nixlops-worker3"]
KINDS = "jobs,pods,deployments,replicasets,services,configmaps,secrets,networkpolicies"


def kubectl(*arguments, stdin=None):
    return run("kubectl", f"--kubeconfig={KUBECONFIG}", *arguments, stdin=stdin)


def make_cluster(folder):
    bench = Bench(folder, INVENTORIES)
    bench.passes("kind")
    bench.passes()  # builds the image, and brings it and etcd's to the nodes
    return bench


def offered(resource="nvidia.com/gpu"):
    """The capacity and the allocatable amount of each node that has the resource."""
    nodes = json.loads(kubectl("get", "nodes", "--output=json"))["items"]
    return {
        node["metadata"]["name"]: tuple(
            int(node["status"][kind][resource]) for kind in ("capacity", "allocatable")
        )
        for node in nodes
        if node["status"]["capacity"].get(resource, "0") != "0"
    }


class Namespace:
    def __init__(self, name):
        self.name = name
        kubectl("create", "namespace", name)
        self.kubectl("wait", "--for=create", "serviceaccount/default")

    def kubectl(self, *arguments, stdin=None):
        return kubectl(f"--namespace={self.name}", *arguments, stdin=stdin)

    def get(self, kinds, *arguments):
        return json.loads(self.kubectl("get", kinds, "--output=json", *arguments))["items"]

    def run_objects(self):
        found = self.get(KINDS, "--selector=nixlops.bench/run")
        return [(item["kind"], item["metadata"]["name"]) for item in found]

    def enforce(self, level):
        kubectl(
            "label", "--overwrite", "ns", self.name, f"pod-security.kubernetes.io/enforce={level}"
        )

    def add_pull_secret(self, name, registry, password):
        auth = base64.b64encode(f"tester:{password}".encode()).decode()
        content = json.dumps({"auths": {registry: {"auth": auth}}})
        self.kubectl(
            *("create", "secret", "generic", name, "--type=kubernetes.io/dockerconfigjson"),
            f"--from-literal=.dockerconfigjson={content}",
        )

    def kubeconfig(self, account, folder):
        config = yaml.safe_load(KUBECONFIG.read_text())
        config["users"][0]["user"] = {"token": self.kubectl("create", "token", account).strip()}
        (folder / "kubeconfig").write_text(json.dumps(config))
        return folder / "kubeconfig"

    def pod_on(self, node):
        [pod] = self.get(
            "pods", "-l", "app=nixl-benchmark", f"--field-selector=spec.nodeName={node}"
        )
        return pod["metadata"]["name"]


def fault_settings(namespace, registry):
    """For each fault that shows before any test: its variables, and what must be said."""
    namespace.add_pull_secret("wrong", registry, "n0t-the-passw0rd")
    private = {"registry_insecure": True, "pull_secrets": "wrong"}
    return {
        "wrong image name": ({"image": "python:no-such-tag"}, "cannot pull its image"),
        "bad password": ({**private, "image": f"{registry}/nixl-probe:1"}, "401 Unauthorized"),
        "unschedulable": ({"pod_spec": {"nodeSelector": {"no": "match"}}}, "cannot be scheduled"),
    }
