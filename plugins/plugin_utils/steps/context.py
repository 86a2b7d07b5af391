"""What a step sees of Ansible: variables, the run folder, the terminal and its node."""

import contextlib
import copy
import json
import shlex
import threading
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.template import trust_as_template
from ansible.utils.display import Display

from ...module_utils.errors import NixlopsError
from ...module_utils.schedule import Plan
from ..images.options import ImageOptions
from ..plan import misspelt
from ..plan.settings import Settings, Variables
from ..run_folder import RunFolder
from ..toolkit.options import ToolkitOptions

GROUP = "nixl_nodes"
STAND_IN = "_nixlops_stands_in"  # marks the host that _inventory.yml adds to an empty group
KIND_NODE = "_nixlops_kind_node"  # the container of a host that kind.yml adds
_BUILDS_FAKE_GPUS = "_nixlops_builds_fake_gpus"  # tells the image role which image is meant
# What a playbook of ours must set, even against -e.
_OVERRIDES = "_nixlops_overrides"
NO_NODES = f"the inventory has no nodes: put your hosts into the group {GROUP}"
_TEMPLATING = threading.RLock()  # Ansible does not expect threads
# Without these, ssh waits for hours on a node that drops off the network.
_KEEP_ALIVE = " -o ServerAliveInterval=10 -o ServerAliveCountMax=3"


class Unreachable(NixlopsError):
    pass


def private_dir() -> Path:
    """A folder of this user alone, which Ansible removes when the playbook ends."""
    return Path(constants.DEFAULT_LOCAL_TMP)  # type: ignore[attr-defined]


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
        self._templar = action._templar.copy_with_new_env(available_variables=task_vars)
        self._task_vars = task_vars

    def __getitem__(self, name: str) -> Any:
        try:
            with _TEMPLATING:
                return _plain(self._templar.template(self._task_vars[name]))
        except AnsibleError as error:
            raise NixlopsError(f"{name}: {error}") from error

    def __iter__(self) -> Iterator[str]:
        return iter(self._task_vars)

    def __len__(self) -> int:
        return len(self._task_vars)


class Step:
    def __init__(self, action: ActionBase, task_vars: dict[str, Any]) -> None:
        if _OVERRIDES in task_vars:
            task_vars = {**task_vars, **_Templated(action, task_vars)[_OVERRIDES]}
        self._action = action
        self._task_vars = task_vars
        self.templated = _Templated(action, task_vars)
        self.variables = Variables(self.templated)
        self.check_mode = bool(action._task.check_mode)
        self.node = str(task_vars["inventory_hostname"])
        self.inventory = self.group(GROUP)
        self.play_hosts = [str(name) for name in task_vars["ansible_play_hosts_all"]]
        self.result: dict[str, Any] = {"changed": False}

    @cached_property
    def settings(self) -> Settings:
        return Settings(self.templated)

    @property
    def builds_fake_gpus(self) -> bool:
        return _BUILDS_FAKE_GPUS in self._task_vars

    @cached_property
    def image_options(self) -> ImageOptions:
        return ImageOptions(self.settings, self.builds_fake_gpus)

    @cached_property
    def toolkit(self) -> ToolkitOptions:
        return ToolkitOptions(self.variables)

    @property
    def toolkit_follows(self) -> bool:
        """Whether this play will come to the toolkit phase, given its roles and tags."""
        roles, only, skipped = (
            set(self._task_vars.get(f"ansible_{name}", ()))
            for name in ("play_role_names", "run_tags", "skip_tags")
        )
        is_tagged = not only.isdisjoint({"all", "toolkit"}) and "toolkit" not in skipped
        return is_tagged and not roles.isdisjoint(
            {"nixlops.bench.nixlops_toolkit", "nixlops_toolkit"}
        )

    @property
    def reaches_own_container(self) -> bool:
        """Extra variables could lead the tasks that are meant for a kind node to a real host."""
        is_ours = self._action._connection.transport == "nixlops.bench.kind_node"
        return is_ours and self.templated["ansible_host"] == self.templated[KIND_NODE]

    def group(self, name: str) -> list[str]:
        return [str(host) for host in self._task_vars["groups"].get(name, [])]

    def registered(self, name: str) -> Mapping[str, Any]:
        """An earlier task's result, or the item of this task's loop."""
        value: Mapping[str, Any] = _plain(self._task_vars[name])
        return value

    def render(self, template: str, **further: Any) -> str:
        variables = {**self._task_vars, **further}
        templar = self._action._templar.copy_with_new_env(available_variables=variables)
        try:
            return str(templar.template(trust_as_template(template)) or "")
        except AnsibleError as error:
            raise NixlopsError(" ".join(str(error).split())) from error

    def on(self, node: str) -> "Step":
        """This step with the variables of another host, if the inventory has that one."""
        task = self._action._task
        manager = task.get_variable_manager()
        host = manager._inventory.get_host(node)
        task_vars = dict(self._task_vars)
        if host is not None and node != self.node:
            task_vars = manager.get_vars(play=task.get_play(), host=host, task=task)
        other = copy.copy(self)
        for cached in ("settings", "toolkit"):
            vars(other).pop(cached, None)
        other.node, other.templated = node, _Templated(self._action, task_vars)
        other.variables = Variables(other.templated)
        return other

    def selects(self, part: str) -> bool:
        return part in self.variables.steps

    @property
    def deploys(self) -> bool:
        """Under --check no container starts, so there is no plan to go on with."""
        unplanned = self.check_mode and self.run.launcher != "host"
        return self.selects("deploy") and not (unplanned or self.run.halted)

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

    def warn_of_unknown_variables(self) -> list[str]:
        """Ansible shows each warning once, however many steps give it."""
        warnings = list(misspelt.warnings(self.templated))
        for warning in warnings:
            self.warn(warning)
        return warnings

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

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        self._tune_ssh()
        try:
            yield
        except AnsibleConnectionFailure as error:
            self._action._connection._shell.tmpdir = None  # or Ansible would try to remove it
            raise Unreachable(f"unreachable: {' '.join(str(error).split())}") from error
        except AnsibleError as error:
            raise NixlopsError(str(error)) from error

    def module(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        with self._connected():
            result: dict[str, Any] = self._action._execute_module(
                module_name=f"nixlops.bench.{name}",
                module_args={key: value for key, value in arguments.items() if value is not None},
                task_vars=self._task_vars,
            )
        if "ansible_facts" in result and not self._action._task.delegate_to:
            self.result["ansible_facts"] = result["ansible_facts"]  # the discovered Python
        if result.get("failed"):
            parts = (result.get("msg"), str(result.get("module_stderr", ""))[-300:])
            raise NixlopsError(" ".join(" ".join(map(str, parts)).split()))
        if result.get("diff"):
            self.result.setdefault("diff", []).extend(result["diff"])
        self.result["changed"] |= bool(result.get("changed"))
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

    def _execute(self, command: list[str], line: str) -> Mapping[str, Any]:
        with self._connected():
            result: Mapping[str, Any] = self._action._low_level_execute_command(
                shlex.join(command), in_data=line.encode()
            )
        return result

    def command(self, command: list[str], request: Any) -> str:
        """Run a command on the node with JSON on its standard input, and return its output."""
        result = self._execute(command, json.dumps(request) + "\n")
        if result["rc"] != 0:
            last_words = result["stderr"].strip().splitlines()[-1:]
            raise NixlopsError(
                f"lost contact with the worker: {''.join(last_words) or result['rc']}"
            )
        return str(result["stdout"])
