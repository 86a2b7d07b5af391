"""Reach the node of a kind cluster through `docker exec`."""

DOCUMENTATION = r"""
name: kind_node
short_description: Reach the node of a kind cluster
description:
  - Runs tasks as root in a container, through C(docker exec). C(kind.yml) uses it to run the
    toolkit role in its workers.
author: The nixlops project
extends_documentation_fragment: connection_pipelining
options:
  container:
    description: The container's name.
    type: str
    required: true
    vars:
      - name: ansible_host
  docker_host:
    description: The engine to use, as in E(DOCKER_HOST).
    type: str
    vars:
      - name: nixlops_docker_host
"""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Self

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.connection import ConnectionBase

from ..module_utils.containers import engine


class Connection(ConnectionBase):
    transport = "nixlops.bench.kind_node"
    has_pipelining = True

    def _connect(self) -> Self:
        self._connected = True
        return self

    def _run(self, command: list[str], given: bytes | None) -> tuple[int, bytes, bytes]:
        option: Callable[[str], str] = self.get_option
        try:
            finished = subprocess.run(
                ["docker", "exec", "--interactive", "--", option("container"), *command],
                input=given or b"",
                capture_output=True,
                env=engine.environment(option("docker_host")),
            )
        except OSError as error:
            raise AnsibleConnectionFailure(f"cannot run docker: {error}") from error
        return finished.returncode, finished.stdout, finished.stderr

    def _copy(self, operand: str, given: bytes | None) -> bytes:
        code, content, errors = self._run(["dd", "status=none", operand], given)
        if code:
            raise AnsibleError(f"cannot copy the file: {errors.decode(errors='replace')}")
        return content

    def exec_command(
        self, cmd: str, in_data: bytes | None = None, sudoable: bool = True
    ) -> tuple[int, bytes, bytes]:
        return self._run(["/bin/sh", "-c", cmd], in_data)

    def put_file(self, in_path: str, out_path: str) -> None:
        self._copy(f"of={out_path}", Path(in_path).read_bytes())

    def fetch_file(self, in_path: str, out_path: str) -> None:
        Path(out_path).write_bytes(self._copy(f"if={in_path}", None))

    def close(self) -> None:
        self._connected = False
