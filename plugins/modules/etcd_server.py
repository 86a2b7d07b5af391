"""Run a private etcd."""

from __future__ import annotations

DOCUMENTATION = r"""
module: etcd_server
short_description: Run a private etcd
description:
  - Starts a single-member etcd on free ports and waits until it is healthy, or removes it with
    its data. Needs no root. Idempotent.
  - The binary comes from PATH, else from the distribution's package, else from etcd's release.
author: The nixlops project
extends_documentation_fragment: [nixlops.bench.attributes, nixlops.bench.options.cache_dir]
options:
  address:
    description: The one address on which etcd serves clients.
    type: str
    default: 127.0.0.1
  cache_dir:
    default: ~/.cache/nixlops
  lifetime:
    description: Seconds for which etcd must stay. Ten minutes later it ends by itself.
    type: int
    default: 3600
  path:
    description: The folder for its data. The name must begin with C(nixlops-).
    type: path
    required: true
  port_range:
    description: The lowest and highest port to serve on.
    type: list
    elements: int
  sha256:
    description: The checksum of the release archive.
    type: str
  state:
    description: Whether etcd should run.
    type: str
    choices: [started, absent]
    default: started
  url:
    description: Where to get the release archive.
    type: str
"""

EXAMPLES = r"""
- name: Start etcd
  nixlops.bench.etcd_server:
    path: /tmp/nixlops-example-etcd
"""

RETURN = r"""
endpoint:
  description: The client URL.
  returned: when etcd runs
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.etcd.server import reconcile
from ..module_utils.module import finish

ARGUMENTS = {
    "address": {"type": "str", "default": "127.0.0.1"},
    "cache_dir": {"type": "path", "default": "~/.cache/nixlops"},
    "lifetime": {"type": "int", "default": 3600},
    "path": {"type": "path", "required": True},
    "port_range": {"type": "list", "elements": "int"},
    "sha256": {"type": "str"},
    "state": {"type": "str", "choices": ["started", "absent"], "default": "started"},
    "url": {"type": "str"},
}


def main() -> None:
    finish(AnsibleModule(ARGUMENTS, supports_check_mode=True), reconcile)


if __name__ == "__main__":
    main()
