"""Create or delete a kind cluster."""

from __future__ import annotations

DOCUMENTATION = r"""
module: kind_cluster
short_description: Create or delete a kind cluster
description:
  - Creates the cluster and waits until its nodes and DNS are ready. Idempotent. A cluster that
    differs from the request, or that this module did not make, is an error and is left alone.
  - Starts nodes that are stopped. Where O(config) gives GPUs to nodes, each is left its own alone,
    also after a restart, and gets the GPU label; the cluster gets the runtime class C(nvidia).
    The toolkit inside the nodes is left to C(kind.yml).
  - kind comes from PATH, else from its release. Needs the Docker SDK.
author: The nixlops project
extends_documentation_fragment:
  - nixlops.bench.attributes
  - nixlops.bench.options.cache_dir
  - nixlops.bench.options.docker_host
  - nixlops.bench.options.smi_timeout
options:
  cache_dir:
    default: ~/.cache/nixlops
  config:
    description: A kind config, which takes the place of O(workers).
    type: dict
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
  retain:
    description: Whether to keep the nodes of a cluster that kind has failed to create.
    type: bool
    default: false
  state:
    description: Whether the cluster and its registry should exist. V(purged) deletes every cluster
      that this module has made.
    type: str
    choices: [present, absent, purged]
    default: present
  trial_image:
    description: Without O(image), the image in which to see that Docker passes GPUs by a mount.
    type: str
    default: ubuntu:24.04
  wait:
    description: Seconds to wait for the nodes and DNS; 0 does not wait.
    type: int
    default: 300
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

RETURN = r"""
gpu_nodes:
  description: The names of the nodes that have GPUs.
  returned: success
  type: list
deleted:
  description: The names of the clusters.
  returned: with V(purged)
  type: list
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.containers import engine
from ..module_utils.kind.cluster import Cluster, purge
from ..module_utils.module import finish

ARGUMENTS = {
    "cache_dir": {"type": "path", "default": "~/.cache/nixlops"},
    "config": {"type": "dict"},
    "docker_host": {"type": "str"},
    "image": {"type": "str"},
    "kubeconfig": {"type": "path"},
    "name": {"type": "str", "default": "nixlops"},
    "registry_image": {"type": "str", "default": "registry:2"},
    "registry_port": {"type": "int"},
    "retain": {"type": "bool", "default": False},
    "smi_timeout": {"type": "int", "default": 30},
    "state": {"type": "str", "choices": ["present", "absent", "purged"], "default": "present"},
    "trial_image": {"type": "str", "default": "ubuntu:24.04"},
    "wait": {"type": "int", "default": 300},
    "workers": {"type": "int", "default": 3},
}


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    with engine.connect(params["docker_host"]) as client:
        if params["state"] == "purged":
            deleted = purge(client, params, check_mode)
            return {"changed": bool(deleted), "deleted": deleted, "gpu_nodes": []}
        cluster = Cluster(client, params)
        if params["state"] == "absent":
            return {"changed": cluster.remove(check_mode), "gpu_nodes": []}
        changed = cluster.provide(check_mode)
        return {"changed": changed, "gpu_nodes": [n.name for n in cluster.nodes() if n.requests]}


def main() -> None:
    finish(AnsibleModule(ARGUMENTS, supports_check_mode=True), reconcile)


if __name__ == "__main__":
    main()
