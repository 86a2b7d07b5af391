"""What a step sees of Ansible: variables, the run folder, the terminal and its node."""

import contextlib
import copy
import json
import shlex
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.inventory.manager import IGNORED
from ansible.plugins.action import ActionBase
from ansible.template import trust_as_template
from ansible.utils.display import Display
from ansible.utils.path import unfrackpath

from ...module_utils.contract.schedule import Plan
from ...module_utils.errors import NixlopsError
from ..plan import inheritance
from ..plan.inheritance import Inheritance
from ..settings import misspelt, paths, written
from ..settings.groups import Settings, Variables
from ..settings.images import ImageOptions
from ..settings.toolkit import ToolkitOptions
from ..settings.variables import VARIABLES
from ..store.files import read_json
from ..store.folder import RunFolder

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
        self._own_vars = task_vars
        self.check_mode = bool(action._task.check_mode)
        self.node = str(task_vars["inventory_hostname"])
        opened = task_vars.get("_nixlops_run", {})
        file = RunFolder(Path(opened["path"])).inheritance_file if opened.get("inherits") else None
        self.inherit(read_json(file) if file else None)
        self.inventory = self.group(GROUP)
        self.play_hosts = [str(name) for name in task_vars["ansible_play_hosts_all"]]
        self.result: dict[str, Any] = {"changed": False}

    @property
    def extra_variables(self) -> Mapping[str, Any]:
        """Those of `-e`, as they were written."""
        extra: Mapping[str, Any] = self._action._task.get_variable_manager().extra_vars
        return extra

    def is_set(self, name: str) -> bool:
        """By the user, for this run."""
        own = self._own_vars.get(name, VARIABLES[name])
        return name in self.extra_variables or bool(own != VARIABLES[name])

    def inherit(self, earlier: Inheritance | None) -> None:
        """Look at the variables anew, with those of an earlier run in their order."""
        self.inheritance, self._task_vars = earlier, self._own_vars
        if earlier:
            fallback = earlier["fallback"] | earlier["by_node"].get(self.node, {})
            self._task_vars = {
                **self._own_vars,
                **{name: value for name, value in fallback.items() if not self.is_set(name)},
                **{n: v for n, v in earlier["given"].items() if n not in self.extra_variables},
            }
        for cached in ("settings", "toolkit", "image_options"):
            vars(self).pop(cached, None)
        self.templated = _Templated(self._action, self._task_vars)
        self.variables = Variables(self.templated)

    def bequest(self) -> tuple[dict[str, Any], list[str]]:
        """The extra variables that a later run inherits, and those that it must be given again."""
        own = {
            name: _plain(self.extra_variables[name])
            for name in inheritance.INHERITED
            if name in self.extra_variables
        }
        templates = [name for name, value in own.items() if value != self.templated[name]]
        earlier = self.inheritance["given"] if self.inheritance else {}
        return inheritance.to_store(earlier | own, templates, self.settings)

    @cached_property
    def output_dir(self) -> Path:
        return paths.expanded(self.variables.required("output_dir")).absolute()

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

    def _comes_to(self, role: str, tag: str) -> bool:
        """Given this play's roles and tags."""
        roles, only, skipped = (
            set(self._task_vars.get(f"ansible_{name}", ()))
            for name in ("play_role_names", "run_tags", "skip_tags")
        )
        is_tagged = not only.isdisjoint({"all", tag}) and tag not in skipped
        return is_tagged and not roles.isdisjoint({f"nixlops.bench.{role}", role})

    @property
    def toolkit_follows(self) -> bool:
        return self._comes_to("nixlops_toolkit", "toolkit")

    @property
    def only_checks(self) -> bool:
        """Whether this play is a preflight, and makes no image, manifest or measurement."""
        makers = {"benchmark": "deploy", "manifests": "render", "image": "image"}
        return not any(self._comes_to(f"nixlops_{role}", tag) for role, tag in makers.items())

    @property
    def will_measure(self) -> bool:
        is_planned = self._comes_to("nixlops_benchmark", "deploy") and self.selects("deploy")
        return is_planned and not self.check_mode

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

    def _vars_of(self, node: str) -> dict[str, Any]:
        task = self._action._task
        manager = task.get_variable_manager()
        host = manager._inventory.get_host(node)
        if host is None or node == self.node:
            return dict(self._own_vars)
        return dict(manager.get_vars(play=task.get_play(), host=host, task=task))

    def on(self, node: str) -> "Step":
        """This step with the variables of another host, if the inventory has that one."""
        other = copy.copy(self)
        other.node, other._own_vars = node, self._vars_of(node)
        other.inherit(self.inheritance)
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

    def check_variables(self, nodes: Iterable[str] = ()) -> list[str]:
        """Refuse what would be lost without a word: here, and in the variables of these nodes."""
        inventory = self._action._task.get_variable_manager()._inventory
        sources = [s if "," in s else unfrackpath(s, follow=False) for s in inventory._sources if s]
        parsed = inventory._inventory.processed_sources
        written.check_inventory(sources, set(parsed), inventory.hosts, IGNORED)
        written.check_extra_variables(self.extra_variables)
        names = dict.fromkeys(self._own_vars)
        for node in nodes:
            names.update(dict.fromkeys(self._vars_of(node)))
        warnings = misspelt.check(names, self.is_set)
        for warning in warnings:  # Ansible shows each once, however many steps give it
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

    def _explained(self, error: AnsibleConnectionFailure) -> AnsibleConnectionFailure:
        """Ansible drops what ssh said if that hung up on its input, so ask again with none."""
        if isinstance(error.__cause__, BrokenPipeError):
            try:
                self._action._low_level_execute_command("true", sudoable=False)
            except AnsibleConnectionFailure as with_cause:
                return with_cause
        return error

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        self._tune_ssh()
        try:
            yield
        except AnsibleConnectionFailure as error:
            self._action._connection._shell.tmpdir = None  # or Ansible would try to remove it
            words = str(self._explained(error)).split()
            raise Unreachable(f"unreachable: {' '.join(words)}") from error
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
