"""Check an existing etcd, or delete one run's keys from it."""

from __future__ import annotations

DOCUMENTATION = r"""
module: etcd_endpoint
short_description: Check an existing etcd, or delete one run's keys from it
description:
  - Fails unless etcd answers a read. Never touches a key outside the run. Idempotent.
author: The nixlops project
extends_documentation_fragment: [nixlops.bench.attributes, nixlops.bench.options.run]
options:
  ca_file:
    description: The CA certificate for TLS. The system's are used if absent.
    type: path
  cert_file:
    description: The client certificate.
    type: path
  endpoints:
    description: Client URLs; the first that answers is used.
    type: list
    elements: str
    required: true
  key_file:
    description: The client certificate's key.
    type: path
  state:
    description: With V(clean), the run's keys are deleted.
    type: str
    choices: [healthy, clean]
    default: healthy
"""

EXAMPLES = r"""
- name: Check etcd
  nixlops.bench.etcd_endpoint:
    endpoints: [https://etcd.example.com:2379]
    run: 0123456789ab
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.etcd.endpoint import reconcile
from ..module_utils.module import finish

ARGUMENTS = {
    "ca_file": {"type": "path"},
    "cert_file": {"type": "path"},
    "endpoints": {"type": "list", "elements": "str", "required": True},
    "key_file": {"type": "path", "no_log": False},
    "run": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["healthy", "clean"], "default": "healthy"},
}


def main() -> None:
    finish(AnsibleModule(ARGUMENTS, supports_check_mode=True), reconcile)


if __name__ == "__main__":
    main()
