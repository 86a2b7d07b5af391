"""Create or delete a kind cluster."""

from __future__ import annotations

DOCUMENTATION = r"""
module: kind_cluster
short_description: Create or delete a kind cluster
description:
  - Creates the cluster and waits until its nodes and DNS are ready. Idempotent. A cluster that
    differs from the request, or that this module did not make, is an error and is left alone.
  - kind comes from PATH, else from its release. Needs the Docker SDK.
author: The nixlops project
extends_documentation_fragment: nixlops.bench.attributes
options:
  cache_dir:
    description: The folder that keeps a downloaded kind between runs.
    type: path
    default: ~/.cache/nixlops
  docker_host:
    description: The engine to use, as in E(DOCKER_HOST).
    type: str
  image:
    description: The node image. By default kind's own.
    type: str
  kubeconfig:
    description: The file that gets the cluster's context. By default kubectl's.
    type: path
  name:
    description: The cluster's name.
    type: str
    default: nixlops
  registry_image:
    description: That registry's image.
    type: str
    default: registry:2
  registry_port:
    description: Run a registry on this port of localhost, from which the nodes can pull.
    type: int
  state:
    description: Whether the cluster and its registry should exist.
    type: str
    choices: [present, absent]
    default: present
  workers:
    description: The number of worker nodes.
    type: int
    default: 3
"""

EXAMPLES = r"""
- name: Create a cluster with a registry
  nixlops.bench.kind_cluster:
    registry_port: 5001
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.containers import engine
from ..module_utils.containers.kind import Cluster
from ..module_utils.module import finish

ARGUMENTS = {
    "cache_dir": {"type": "path", "default": "~/.cache/nixlops"},
    "docker_host": {"type": "str"},
    "image": {"type": "str"},
    "kubeconfig": {"type": "path"},
    "name": {"type": "str", "default": "nixlops"},
    "registry_image": {"type": "str", "default": "registry:2"},
    "registry_port": {"type": "int"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "workers": {"type": "int", "default": 3},
}


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    with engine.connect(params["docker_host"]) as client:
        cluster = Cluster(client, params)
        act = cluster.provide if params["state"] == "present" else cluster.remove
        return {"changed": act(check_mode)}


def main() -> None:
    finish(AnsibleModule(ARGUMENTS, supports_check_mode=True), reconcile)


if __name__ == "__main__":
    main()
