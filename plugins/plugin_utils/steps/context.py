"""What a step sees of Ansible: variables, the run folder, the terminal and its node."""

import json
import shlex
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ...module_utils.errors import NixlopsError
from ...module_utils.schedule import Plan
from ..plan.settings import Settings, Variables
from ..run_folder import RunFolder

GROUP = "nixl_nodes"
# Without these, ssh waits for hours on a node that drops off the network.
_KEEP_ALIVE = " -o ServerAliveInterval=10 -o ServerAliveCountMax=3"


class Unreachable(NixlopsError):
    pass


def _plain(value: Any) -> Any:
    """Without Ansible's tags, and with vaulted strings decrypted."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    return next(kind for kind in (int, float, str) if kind is str or isinstance(value, kind))(value)


class _Templated(Mapping[str, Any]):
    def __init__(self, action: ActionBase, task_vars: dict[str, Any]) -> None:
        self._action = action
        self._task_vars = task_vars

    def __getitem__(self, name: str) -> Any:
        try:
            return _plain(self._action._templar.template(self._task_vars[name]))
        except AnsibleError as error:
            raise NixlopsError(f"{name}: {error}") from error

    def __iter__(self) -> Iterator[str]:
        return iter(self._task_vars)

    def __len__(self) -> int:
        return len(self._task_vars)


class Step:
    def __init__(self, action: ActionBase, task_vars: dict[str, Any]) -> None:
        self._action = action
        self._task_vars = task_vars
        self.templated = _Templated(action, task_vars)
        self.variables = Variables(self.templated)
        self.check_mode = bool(action._task.check_mode)
        self.node = str(task_vars["inventory_hostname"])
        self.inventory = [str(name) for name in task_vars["groups"].get(GROUP, [])]
        self.play_hosts = [str(name) for name in task_vars["ansible_play_hosts_all"]]
        self.result: dict[str, Any] = {"changed": False}

    @cached_property
    def settings(self) -> Settings:
        return Settings(self.templated)

    @property
    def opened(self) -> Mapping[str, Any]:
        """The result of the step that opened or found the run earlier in this playbook."""
        registered: Mapping[str, Any] = self._task_vars.get("_nixlops_run", {})
        return registered if "path" in registered else {}

    @cached_property
    def run(self) -> RunFolder:
        if not self.opened:
            raise NixlopsError("no run is open; the role nixlops_preflight must come first")
        return RunFolder(Path(self.opened["path"]))

    @cached_property
    def plan(self) -> Plan:
        plan = self.run.plan
        if plan is None:
            raise NixlopsError(f"{self.run.path} has no plan")
        return plan

    def say(self, text: str) -> None:
        Display().display(text)

    def warn(self, text: str) -> None:
        Display().warning(text)

    def _keep_connection_alive(self) -> None:
        connection = self._action._connection
        if connection.transport == "ssh":
            # ssh takes the first value of an option, so the user's own still win.
            arguments = connection.get_option("ssh_common_args") or ""
            if _KEEP_ALIVE not in arguments:
                connection.set_option("ssh_common_args", arguments + _KEEP_ALIVE)

    def _unreachable(self, error: Exception) -> Unreachable:
        self._action._connection._shell.tmpdir = None  # or Ansible would try to remove it
        return Unreachable(f"unreachable: {' '.join(str(error).split())}")

    def module(self, name: str, **arguments: Any) -> dict[str, Any]:
        self._keep_connection_alive()
        try:
            result: dict[str, Any] = self._action._execute_module(
                module_name=f"nixlops.bench.{name}",
                module_args={key: value for key, value in arguments.items() if value is not None},
                task_vars=self._task_vars,
            )
        except AnsibleConnectionFailure as error:
            raise self._unreachable(error) from error
        except AnsibleError as error:
            raise NixlopsError(str(error)) from error
        if "ansible_facts" in result:
            self.result["ansible_facts"] = result["ansible_facts"]  # the discovered Python
        if result.get("failed"):
            parts = (result.get("msg"), str(result.get("module_stderr", ""))[-300:])
            raise NixlopsError(" ".join(" ".join(map(str, parts)).split()))
        self.result["changed"] |= bool(result.get("changed"))
        return result

    def command(self, command: list[str], request: Any) -> str:
        """Run a command on the node with JSON on its standard input, and return its output."""
        self._keep_connection_alive()
        try:
            result = self._action._low_level_execute_command(
                shlex.join(command), in_data=json.dumps(request).encode()
            )
        except AnsibleConnectionFailure as error:
            raise self._unreachable(error) from error
        except AnsibleError as error:
            raise NixlopsError(str(error)) from error
        if result["rc"] != 0:
            last_words = result["stderr"].strip().splitlines()[-1:]
            raise NixlopsError(
                f"lost contact with the worker: {''.join(last_words) or result['rc']}"
            )
        return str(result["stdout"])
