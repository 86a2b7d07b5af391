"""A node, over Ansible's connection to it."""

import contextlib
import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.executor.interpreter_discovery import discover_interpreter
from ansible.plugins.action import ActionBase

from ...module_utils.contract.layout import LOADER
from ...module_utils.errors import NixlopsError
from ...module_utils.piped import REPLY
from . import redial
from .remote import Remote, Unreachable

_DISCOVERED = "discovered_interpreter_python"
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
        return self._checked(result)

    def _checked(self, result: dict[str, Any]) -> dict[str, Any]:
        if result.get("failed"):
            parts = (result.get("msg"), str(result.get("module_stderr", ""))[-300:])
            raise NixlopsError(" ".join(" ".join(map(str, parts)).split()))
        if self._action._task.delegate_to:
            result.pop("ansible_facts", None)  # they would be taken for those of the play's host
        return result

    def _python(self) -> tuple[str, dict[str, Any]]:
        """The one that a module would get, and what a module's result would say of it."""
        variables = self._task_vars
        setting = constants.config.get_config_value("INTERPRETER_PYTHON", variables=variables)
        wanted = str(self._action._templar.template(setting) or "auto").strip()
        facts = variables.setdefault("ansible_facts", {})
        if not wanted.startswith("auto"):
            return wanted, {}
        if _DISCOVERED not in facts:
            facts[_DISCOVERED] = discover_interpreter(self._action, "python", wanted, variables)
        return str(facts[_DISCOVERED]), {"ansible_facts": {_DISCOVERED: facts[_DISCOVERED]}}

    def piped(self, name: str, arguments: dict[str, Any], code: str) -> dict[str, Any]:
        """Where Ansible would pipe the module. If nothing answers, the module tells why."""
        others = {key: value for key, value in arguments.items() if value is not code}
        request = json.dumps([name, others, bool(self._action._task.check_mode)])
        with self._connected():
            if self._action._task.delegate_to or not self._action._is_pipelining_enabled("new"):
                return super().piped(name, arguments, code)
            settings = self._action._compute_environment_string()
            python, discovered = self._python()
        command = f"{settings} {python} -I -c {shlex.quote(LOADER)} piped"
        _, start, rest = self._shell(command, f"{code}\n{request}\n")["stdout"].partition(REPLY)
        try:
            reply, _ = json.JSONDecoder().raw_decode(start + rest)
        except ValueError:
            return super().piped(name, arguments, code) | discovered
        return self._checked(reply["piped"] | discovered)

    def _shell(self, command: str, text: str) -> Mapping[str, Any]:
        with self._connected():
            result: Mapping[str, Any] = self._action._low_level_execute_command(
                command, in_data=text.encode()
            )
        return result

    def execute(self, command: list[str], line: str) -> Mapping[str, Any]:
        return self._shell(shlex.join(command), line)

    def send_file(self, path: str) -> str:
        """Copy a file to where this task's modules can read it, and return its path there."""
        action = self._action
        with self._connected():
            folder = action._connection._shell.tmpdir or action._make_tmp_path()
            remote = f"{folder.rstrip('/')}/{Path(path).name}"
            action._transfer_file(path, remote)
            action._fixup_perms2((folder, remote))
        return remote
