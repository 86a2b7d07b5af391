"""One task of a playbook, for one node: its settings, its run, the terminal and the node."""

import copy
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ...module_utils.contract.schedule import Plan
from ...module_utils.errors import NixlopsError
from ..model.traits import Traits
from ..plan import inheritance
from ..plan.inheritance import Inheritance
from ..settings import misspelt, written
from ..settings.groups import Settings
from ..settings.variables import VARIABLES
from ..store.files import read_json
from ..store.folder import RunFolder
from .play import Play, plain
from .remote import Remote

GROUP = "nixl_nodes"
NO_NODES = (
    f"the inventory has no nodes: put your hosts into the group {GROUP}, "
    "or name another in nixlops_group"
)
_OWN_TAGS = ("preflight", "toolkit", "image", "render", "deploy", "collect", "cleanup")
_STAND_IN = "_nixlops_stands_in"  # marks the host that _inventory.yml adds to an empty group
_OVERRIDES = "_nixlops_overrides"  # what a playbook of ours must set, even against -e


class Task:
    def __init__(self, play: Play, launchers: Mapping[str, Traits]) -> None:
        self.play, self._launchers = play, launchers
        self.remote: Remote = play.connection
        self.check_mode, self.say, self.warn = play.check_mode, play.say, play.warn
        self.result: dict[str, Any] = {"changed": False}
        registered = play.variables.get("_nixlops_run", {})
        # The result of the task that opened or found the run earlier in this playbook.
        self.opened: Mapping[str, Any] = registered if "path" in registered else {}
        inherited = read_json(self.run.inheritance_file) if self.opened.get("inherits") else None
        self._turn_to(str(play.variables["inventory_hostname"]), inherited)

    def _turn_to(self, node: str, earlier: Inheritance | None) -> None:
        self.node, self._own = node, self.play.variables_of(node)
        if _OVERRIDES in self._own:
            self._own = self._own | self.play.templated(self._own)[_OVERRIDES]
        self.inherit(earlier)

    def on(self, node: str) -> "Task":
        """This task with the variables of another node."""
        other = copy.copy(self)
        other._turn_to(node, self.inheritance)
        return other

    def open(self, run: RunFolder, **told: Any) -> None:
        """Tell the playbook which run its further tasks act on, and how."""
        info = run.info
        self.run, self.traits = run, self._launchers[info["launcher"]]
        self.opened = {
            **told,
            **({"login": info["login"]} if "login" in info else {}),
            "path": str(run.path),
            "inherits": run.inheritance_file.exists(),
            "once": self.traits.once,
            "renders": self.traits.in_pods,
            "acquires": bool(self.traits.unseen),
        }
        self.result.update(self.opened)

    def is_set(self, name: str) -> bool:
        """By the user, for this run."""
        own = self._own.get(name, VARIABLES[name])
        return name in self.play.extra_variables or bool(own != VARIABLES[name])

    def inherit(self, earlier: Inheritance | None) -> None:
        """Look at the variables anew, with those of an earlier run in their order."""
        # A template may name any default, though Ansible shows only those of the play's roles.
        self.inheritance, self._written = earlier, VARIABLES | self._own
        if earlier:
            fallback = earlier["fallback"] | earlier["by_node"].get(self.node, {})
            extra = self.play.extra_variables
            self._written |= {
                **{name: value for name, value in fallback.items() if not self.is_set(name)},
                **{name: value for name, value in earlier["given"].items() if name not in extra},
            }
        self.variables = self.play.templated(self._written)
        self.settings = Settings(self.variables, self._launchers)

    def bequest(self) -> tuple[dict[str, Any], list[str]]:
        """The extra variables that a later run inherits, and those that it must be given again."""
        extra = self.play.extra_variables
        own = {name: plain(extra[name]) for name in inheritance.INHERITED if name in extra}
        templates = {name for name, value in own.items() if value != self.variables[name]}
        earlier = self.inheritance["given"] if self.inheritance else {}
        return inheritance.to_store(earlier | own, templates | self.settings.tests.hiding)

    def check_variables(self, nodes: Iterable[str] = ()) -> list[str]:
        """Refuse what would be lost without a word: here, and in the variables of these nodes."""
        self.play.check_inventory()
        written.check_extra_variables(self.play.extra_variables)
        names = dict.fromkeys(self._own)
        for node in nodes:
            names.update(dict.fromkeys(self.play.variables_of(node)))
        warnings = misspelt.check(names, self.is_set)
        for warning in warnings:  # Ansible shows each once, however many tasks give it
            self.warn(warning)
        return warnings

    def render(self, template: str, **further: Any) -> str:
        return self.play.render(template, self._written | further)

    def group(self, name: str = GROUP) -> list[str]:
        return list(map(str, self.play.variables["groups"].get(name, [])))

    @cached_property
    def play_hosts(self) -> list[str]:
        return self.play.hosts

    @property
    def stands_in(self) -> bool:
        """Whether the inventory has no nodes, and this is the controller in their place."""
        return _STAND_IN in self._own

    @property
    def failure_note(self) -> Path | None:
        """Where a step that would fail all hosts leaves that to the role `nixlops_full`."""
        note = self.variables.get("_nixlops_failure_note")
        return Path(note) if note else None

    def comes_to(self, role: str, tag: str) -> bool:
        """Given this play's roles and tags."""
        roles, only, skipped = (
            set(self.play.variables.get(f"ansible_{name}", ()))
            for name in ("play_role_names", "run_tags", "skip_tags")
        )
        of_user = self.play.tags.difference(_OWN_TAGS)  # on the role, or on the play
        is_tagged = not only.isdisjoint({"all", tag, *of_user}) and tag not in skipped
        return is_tagged and not roles.isdisjoint({f"nixlops.bench.{role}", role})

    @property
    def only_checks(self) -> bool:
        """Whether this play is a preflight, and makes no image, manifest or measurement."""
        makers = {"benchmark": "deploy", "manifests": "render", "image": "image"}
        return not any(self.comes_to(f"nixlops_{role}", tag) for role, tag in makers.items())

    @property
    def will_measure(self) -> bool:
        is_planned = self.comes_to("nixlops_benchmark", "deploy") and self.selects("deploy")
        return is_planned and not self.check_mode

    def selects(self, step: str) -> bool:
        return step in self.settings.launch.steps

    @property
    def deploys(self) -> bool:
        """Under --check no container starts, so there is no plan to go on with."""
        unplanned = self.check_mode and self.traits.unseen
        return self.selects("deploy") and not (unplanned or self.run.halted)

    @cached_property
    def run(self) -> RunFolder:
        if not self.opened:
            raise NixlopsError("no run is open; the role nixlops_preflight must come first")
        return RunFolder(Path(self.opened["path"]))

    @cached_property
    def traits(self) -> Traits:
        """Of the run's launcher, whatever the variables say now."""
        return self._launchers[self.run.info["launcher"]]

    @cached_property
    def plan(self) -> Plan:
        plan = self.run.plan
        if plan is None:
            raise NixlopsError(f"{self.run.path} has no plan")
        return plan

    def module(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        return self._noted(self.remote.module(name, arguments))

    def piped(self, name: str, code: str, /, **arguments: Any) -> dict[str, Any]:
        return self._noted(self.remote.piped(name, arguments, code))

    def _noted(self, result: dict[str, Any]) -> dict[str, Any]:
        if "ansible_facts" in result:
            self.result["ansible_facts"] = result["ansible_facts"]  # the discovered Python
        if result.get("diff"):
            self.result.setdefault("diff", []).extend(result["diff"])
        self.result["changed"] |= bool(result.get("changed"))
        return result
