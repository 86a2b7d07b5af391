"""What a task sees of its playbook. The tests have another, which needs no Ansible."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.inventory.manager import IGNORED
from ansible.plugins.action import ActionBase
from ansible.template import trust_as_template
from ansible.utils.display import Display
from ansible.utils.path import unfrackpath

from ...module_utils.errors import NixlopsError
from ..settings import written
from ..store import caller
from .connection import Connection

_TEMPLATING = threading.RLock()  # Ansible does not expect threads


def plain(value: Any) -> Any:
    """Without Ansible's tags, and with vaulted strings decrypted."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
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
                return plain(self._templar.template(self._task_vars[name]))
        except AnsibleError as error:
            raise NixlopsError(f"{name}: {error}") from error

    def __iter__(self) -> Iterator[str]:
        return iter(self._task_vars)

    def __len__(self) -> int:
        return len(self._task_vars)


class Play:
    def __init__(self, action: ActionBase, task_vars: dict[str, Any]) -> None:
        self._action = action
        self._manager = action._task.get_variable_manager()
        self.variables = task_vars  # as they were written
        self.extra_variables: Mapping[str, Any] = self._manager.extra_vars
        self.check_mode = bool(action._task.check_mode)
        self.connection = Connection(action, task_vars)
        self.transport = str(action._connection.transport)
        play = action._task.get_play()
        self.is_serial = bool(play.serial)
        self._is_in_step = str(play.strategy).rpartition(".")[2] not in ("free", "host_pinned")
        self.tags = set(map(str, action._task.tags))  # with those that it inherits
        # Of this user alone. Ansible removes it when the playbook ends.
        self.private_dir = Path(constants.DEFAULT_LOCAL_TMP)  # type: ignore[attr-defined]

    def check_in_step(self) -> None:
        if not self._is_in_step:
            advice = "give the play strategy: linear"
            raise NixlopsError(f"the nodes must take each step together; {advice}")

    def variables_of(self, node: str) -> dict[str, Any]:
        """Our own host's, unless the inventory has that one."""
        task, host = self._action._task, self._manager._inventory.get_host(node)
        if host is None or node == self.variables["inventory_hostname"]:
            return self.variables
        return dict(self._manager.get_vars(play=task.get_play(), host=host, task=task))

    @property
    def hosts(self) -> list[str]:
        """Of this batch, also those that have failed."""
        batch = {host.name for host in self._manager._inventory.get_hosts()}
        return [str(name) for name in self.variables["ansible_play_hosts_all"] if name in batch]

    @property
    def unlimited_hosts(self) -> list[str]:
        """What the play would have without `--limit` and `serial`."""
        patterns = self._action._task.get_play().hosts
        hosts = self._manager._inventory.get_hosts(
            patterns, ignore_limits=True, ignore_restrictions=True
        )
        return [str(host.name) for host in hosts]

    def values_of(self, name: str) -> Iterator[Any]:
        """What any group gives this variable, as its first host has it."""
        firsts = (members[0] for members in self.variables["groups"].values() if members)
        for host in dict.fromkeys([self.variables["inventory_hostname"], *firsts]):
            # A group that has nothing to do with us may have a vault that we cannot open.
            with contextlib.suppress(AnsibleError):
                if name in (own := self.variables_of(host)):
                    yield self.templated(own)[name]

    def templated(self, variables: dict[str, Any]) -> Mapping[str, Any]:
        return _Templated(self._action, variables)

    def render(self, template: str, variables: dict[str, Any]) -> str:
        templar = self._action._templar.copy_with_new_env(available_variables=variables)
        try:
            return str(templar.template(trust_as_template(template)) or "")
        except AnsibleError as error:
            raise NixlopsError(" ".join(str(error).split())) from error

    def check_inventory(self) -> None:
        inventory = self._manager._inventory
        sources = [s if "," in s else unfrackpath(s, follow=False) for s in inventory._sources if s]
        parsed = inventory._inventory.processed_sources
        written.check_inventory(sources, set(parsed), inventory.hosts, IGNORED)

    def say(self, text: str) -> None:
        Display().display(text)
        caller.tell(self.extra_variables, text)

    def warn(self, text: str) -> None:
        Display().warning(text)
