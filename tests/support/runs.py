"""Run the playbooks as a user does, and look at what they leave."""

import contextlib
import functools
import hashlib
import importlib.metadata
import json
import os
import re
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import jsonschema
import yaml

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = json.loads((ROOT / "schemas/results.schema.json").read_text())
NIXLBENCH = os.environ.get("NIXLBENCH_BIN")
ENGINE = "nixlbench" if NIXLBENCH else "probe"
LOCAL = ROOT / "inventories/local"
ANSIBLE_CONFIG = str(Path(__file__).with_name("ansible.cfg"))
SMALL = {"max_block_size": "64KiB", "num_iter": 4}
# A test that ends, one that runs until a fault ends it, and one that each node runs by itself.
AROUND_A_FAULT = [
    {"start_block_size": "4MiB"},
    {"start_block_size": "4MiB", "num_iter": 10**6},
    {"start_block_size": "4MiB", "backend": "POSIX"},
]


def read_results(folder):
    results = json.loads((folder / "results.json").read_text())
    jsonschema.validate(results, SCHEMA)
    return results


def read_token(folder):
    return json.loads((folder / "run.json").read_text())["token"]


def local_nodes(*names, **variables):
    """An inventory whose nodes are all this machine."""
    local = yaml.safe_load((LOCAL / "hosts.yml").read_text())["nixl_nodes"]["hosts"]["localhost"]
    shared = {**local, "ansible_python_interpreter": sys.executable, **variables}
    return {"nixl_nodes": {"hosts": {name: {} for name in names}, "vars": shared}}


def users_environment():
    """Without the settings that molecule gives Ansible."""
    own = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    return own | {"ANSIBLE_CONFIG": ANSIBLE_CONFIG}


@functools.cache
def sharing_packed_modules():
    """For callbacks/packed_modules.py, while warm_start.py acts. An edit gives a new folder."""
    if not (compiled := Path(sysconfig.get_path("purelib"), "compiled")).exists():
        return {}
    digest = hashlib.sha256(importlib.metadata.version("ansible-core").encode())
    for path in sorted(ROOT.glob("plugins/module*/**/*.py")):
        digest.update(bytes(path) + path.read_bytes())
    return {
        "ANSIBLE_CALLBACK_PLUGINS": str(Path(__file__).with_name("callbacks")),
        "TEST_PACKED_MODULES": str(compiled / digest.hexdigest()),
    }


def wait_until(condition, seconds=120):
    """A condition that is costly, such as a call of kubectl, is asked less often."""
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if value := condition():
            return value
        assert asked < deadline, "the awaited condition never held"
        time.sleep(min(0.1 + 6 * (time.monotonic() - asked), 2))


def processes_of(token):
    """The ids of all processes that carry a run's label."""
    found = []
    for environ in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"NIXLOPS_OWNER=nixlops-{token}".encode() in environ.read_bytes():
                found.append(int(environ.parent.name))
    return found


class Bench:
    """A user's folder: playbooks run from it, so `results` appears in it."""

    def __init__(self, folder, inventory=LOCAL, **variables):
        self.folder = folder
        self.inventory = inventory
        self.variables = {"nixlops_gpus": "none", **variables}
        self.latest = folder / "results/latest"

    def start(self, playbook="full", *arguments, **settings):
        sources = self.inventory if isinstance(self.inventory, list) else [self.inventory]
        if isinstance(self.inventory, dict):
            sources = [self.folder / "hosts.yml"]
            sources[0].write_text(yaml.safe_dump(self.inventory, sort_keys=False))
        variables = self.variables | {f"nixlops_{name}": value for name, value in settings.items()}
        (self.folder / "variables.json").write_text(json.dumps(variables, default=str))
        command = [Path(sys.executable).with_name("ansible-playbook")]
        command += [f"--inventory={source}" for source in sources]
        file = playbook if isinstance(playbook, Path) else ROOT / f"playbooks/{playbook}.yml"
        command += [file, "-e", "@variables.json", *arguments]
        with (self.folder / "output.txt").open("w") as output:
            return subprocess.Popen(
                command,
                cwd=self.folder,
                # Tests read the output as it comes, and Ansible does not flush it.
                env=users_environment() | sharing_packed_modules() | {"PYTHONUNBUFFERED": "1"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def play(self, playbook="full", *arguments, **settings):
        return self.start(playbook, *arguments, **settings).wait(900)

    def passes(self, playbook="full", *arguments, **settings):
        assert self.play(playbook, *arguments, **settings) == 0, self.output

    def fails(self, playbook="full", *arguments, **settings):
        assert self.play(playbook, *arguments, **settings) != 0, self.output

    @property
    def output(self):
        return (self.folder / "output.txt").read_text()

    @property
    def changed(self):
        """Whether any host has, by the recap."""
        counts = re.findall(r" ok=\d+ +changed=(\d+)", self.output.rpartition("PLAY RECAP")[2])
        assert counts, self.output
        return any(map(int, counts))

    @property
    def results(self):
        return read_results(self.latest)

    @property
    def statuses(self):
        return {(t["initiator"], t["target"]): t["status"] for t in self.results["tests"]}

    @property
    def token(self):
        return read_token(self.latest)

    @property
    def told(self):
        """All findings and reasons of the results, as one text."""
        findings = [finding["message"] for finding in self.results["findings"]]
        return "\n".join(findings + [r for test in self.results["tests"] for r in test["reasons"]])

    @property
    def checks(self):
        return json.loads((self.latest / "checks.json").read_text())

    def level(self, check, node):
        return [c["level"] for c in self.checks if (c["id"], c["node"]) == (check, node)][-1]

    def await_test(self):
        wait_until(lambda: any(self.latest.glob("logs/*/attempt1/rank0.json")), 300)

    def await_finished_test(self):
        """One node announces a round, and its peer's records may still be on their way."""

        def is_filed(rank):
            files = self.latest.glob(f"logs/*/attempt1/rank{rank}.json")
            return any("exit_code" in json.loads(file.read_text()) for file in files)

        wait_until(lambda: is_filed(0) and is_filed(1), 300)

    def await_round(self, number):
        wait_until(lambda: f"round {number} of" in self.output, 300)

    def stored_text(self):
        files = (path for path in self.latest.resolve().rglob("*") if path.is_file())
        return "".join(path.read_text() for path in files)
