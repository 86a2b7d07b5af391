"""A node, over Ansible's connection to it."""

import contextlib
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase

from ...module_utils.errors import NixlopsError
from . import redial
from .remote import Remote, Unreachable

# Without these, ssh waits for hours on a node that drops off the network.
_KEEP_ALIVE = " -o ServerAliveInterval=10 -o ServerAliveCountMax=3"


class Connection(Remote):
    def __init__(self, action: ActionBase, task_vars: dict[str, Any]) -> None:
        self._action, self._task_vars = action, task_vars

    def _tune_ssh(self) -> None:
        connection = self._action._connection
        if connection.transport == "ssh":
            # One round trip for a module instead of five. Only sudo can object to that.
            is_unset = connection.get_option_and_origin("pipelining")[1] == "default"
            if is_unset and not connection.become:
                connection.set_option("pipelining", True)
            # ssh takes the first value of an option, so the user's own still win.
            arguments = connection.get_option("ssh_common_args") or ""
            if _KEEP_ALIVE not in arguments:
                connection.set_option("ssh_common_args", arguments + _KEEP_ALIVE)
            redial.install(connection)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        self._tune_ssh()
        try:
            yield
        except AnsibleConnectionFailure as error:
            self._action._connection._shell.tmpdir = None  # or Ansible would try to remove it
            words = str(error).split()
            raise Unreachable(f"unreachable: {' '.join(words)}") from error
        except AnsibleError as error:
            raise NixlopsError(str(error)) from error

    def module(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        with self._connected():
            result: dict[str, Any] = self._action._execute_module(
                module_name=f"nixlops.bench.{name}",
                module_args={key: value for key, value in arguments.items() if value is not None},
                task_vars=self._task_vars,
            )
        if result.get("failed"):
            parts = (result.get("msg"), str(result.get("module_stderr", ""))[-300:])
            raise NixlopsError(" ".join(" ".join(map(str, parts)).split()))
        if self._action._task.delegate_to:
            result.pop("ansible_facts", None)  # they would be taken for those of the play's host
        return result

    def execute(self, command: list[str], line: str) -> Mapping[str, Any]:
        with self._connected():
            result: Mapping[str, Any] = self._action._low_level_execute_command(
                shlex.join(command), in_data=line.encode()
            )
        return result

    def send_file(self, path: str) -> str:
        """Copy a file to where this task's modules can read it, and return its path there."""
        action = self._action
        with self._connected():
            folder = action._connection._shell.tmpdir or action._make_tmp_path()
            remote = f"{folder.rstrip('/')}/{Path(path).name}"
            action._transfer_file(path, remote)
            action._fixup_perms2((folder, remote))
        return remote
