"""Run the roles' steps in this process, over a fake play. A run takes milliseconds.

    bench = InProcess(tmp_path, {"a": {}, "b": {"nixlops_gpus": 8}})  # hosts, to their variables
    error = bench.play("preflight", suite="ci")  # the failed task's message, or None

`play` takes a playbook's name and, like `Bench`, the extra variables without their prefix; and
`results`, `statuses`, `told`, `checks`, `output` and the rest are those of `Bench`. With the
launcher `host`, modules really run on this machine, as far as a Slurm agent has them. Add
`launcher="fake"` and the fixture of `fake_launcher.py` for made-up nodes and figures.

There is no Ansible here: no templates, no inventory files, and no task's `when`.
"""

import importlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.module_utils.slurm import agent
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.registry import TRAITS
from ansible_collections.nixlops.bench.plugins.plugin_utils.task.remote import Remote
from ansible_collections.nixlops.bench.plugins.plugin_utils.task.task import Task

from .runs import Bench

_ON_CONTROLLER, _ON_NODES = (
    importlib.import_module(
        f"ansible_collections.nixlops.bench.plugins.action.{name}"
    ).ActionModule.steps
    for name in ("run_step", "node_step")
)
_ROLES = {
    "preflight": ("open", "inspect", "plan"),
    "manifests": ("render",),
    "containers": ("choose_image", "pull_image", "start_container", "plan_containers"),
    "probe": ("install_probe",),
    "etcd": ("provide_etcd",),
    "benchmark": ("launch", "start_worker", "follow", "plan_retests"),
    "collect": ("find", "fetch", "plan_retests"),
    "cleanup": ("find_leftovers", "remove_worker", "remove_etcd"),
    "verdict": ("find", "verdict"),
}
_PLAYBOOKS = {
    "preflight": ("preflight", "verdict"),
    "deploy": ("preflight", "containers", "probe", "etcd", "benchmark", "verdict"),
    "collect": ("collect", "verdict"),
    "cleanup": ("cleanup",),
    "full": tuple(_ROLES),
}


class ThisMachine(Remote):
    def module(self, name, arguments):
        return agent._MODULES[name](agent.parameters(arguments), False)

    def execute(self, command, line):
        done = subprocess.run(command, input=line, capture_output=True, text=True, check=False)
        return {"rc": done.returncode, "stdout": done.stdout, "stderr": done.stderr}


class FakePlay:
    """Has what `task/play.py` has."""

    transport = "local"
    connection = ThisMachine()
    is_serial, tags = False, frozenset()

    def __init__(self, hosts, node, extra, common, private_dir, check_mode=False):
        self._hosts, self._common, self.said = hosts, common, []
        self.extra_variables, self.private_dir, self.check_mode = extra, private_dir, check_mode
        self.variables = self.variables_of(node)
        self.say = self.warn = self.said.append

    def check_in_step(self):
        pass

    @property
    def hosts(self):
        return self._common["ansible_play_hosts_all"]

    @property
    def unlimited_hosts(self):
        return self.hosts

    def variables_of(self, node):
        own = {**self._hosts.get(node, {}), "inventory_hostname": node}
        return {**self._common, **own, **self.extra_variables}

    def templated(self, variables):
        return variables

    def check_inventory(self):
        pass


class InProcess(Bench):
    def __init__(self, folder, hosts=("a", "b"), **variables):
        """`variables` are those of all hosts, by their full names."""
        super().__init__(folder, nixlops_output_dir=folder / "results", **variables)
        self.hosts = hosts if isinstance(hosts, dict) else {name: {} for name in hosts}
        self.groups = {}  # beside nixl_nodes
        self.steps = []  # that the last playbook has taken
        self.connect = lambda host: ThisMachine()  # gives the `Remote` of a host's tasks
        self._said = []

    @property
    def output(self):
        return "\n".join(self._said)

    def _take(self, step, node):
        play = FakePlay(self.hosts, node, *self._arguments)
        play.connection = self.connect(node)
        task = Task(play, TRAITS)
        try:
            (_ON_CONTROLLER | _ON_NODES)[step](task)
        finally:
            self._said += play.said
        return task.result

    def _step(self, step, common):
        run, nodes = common.get("_nixlops_run", {}), common["ansible_play_hosts_all"]
        if step in _ROLES["containers"] and not run["acquires"]:
            return
        if step == self._stops_before:
            raise NixlopsError(f"stopped before {step}")
        self.steps.append(step)
        for node in nodes if step in _ON_NODES and not run["once"] else nodes[:1]:
            result = self._take(step, node)
        if "path" in result:
            common["_nixlops_run"] = result
        if result.get("planned"):
            for further in ("retest", "follow", "plan_retests"):
                self._step(further, common)

    def play(self, playbook="full", limit=None, check_mode=False, stop_before=None, **settings):
        """`stop_before` names a step, and stands for a controller that is killed there."""
        roles = _PLAYBOOKS[playbook]
        common = {
            **self.variables,
            "groups": {"nixl_nodes": list(self.hosts), **self.groups},
            "ansible_play_hosts_all": list(limit or self.hosts),
            "ansible_play_role_names": [f"nixlops_{role}" for role in roles],
            "ansible_run_tags": ["all"],
        }
        extra = {f"nixlops_{name}": value for name, value in settings.items()}
        private_dir = Path(tempfile.mkdtemp(dir=self.folder))
        self._arguments = (extra, common, private_dir, check_mode)
        self._stops_before, self.steps, self._said = stop_before, [], []
        steps = [step for role in roles for step in _ROLES[role]]
        try:
            for step in steps + ["confirm_clean"] * (playbook == "cleanup"):
                self._step(step, common)
        except NixlopsError as error:
            self._said.append(str(error))
            return str(error)
        finally:
            shutil.rmtree(private_dir)
        return None

    def passes(self, playbook="full", **settings):
        assert self.play(playbook, **settings) is None, self.output

    def fails(self, playbook="full", **settings):
        """Returns the message."""
        message = self.play(playbook, **settings)
        assert message, self.output
        return message
