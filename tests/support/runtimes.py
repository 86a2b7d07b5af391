"""The toolkit's code on files in a folder, with no daemon, and only the programs in its bin."""

from ansible_collections.nixlops.bench.plugins.module_utils.facts.machine import Machine
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit import configure, survey
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit.runtime import Wanted
from ansible_collections.nixlops.bench.plugins.plugin_utils.checks import toolkit

from .gpu_node import write
from .plans import settings


class Bare(Machine):
    def __init__(self, root):
        super().__init__({"PATH": str(root / "bin")}, root)

    def which(self, program):
        path = self.root / "bin" / program
        return str(path) if path.exists() else None


def program(root, name, script=""):
    write(root / "bin", {name: f"#!/bin/sh\n{script}\n"})
    (root / "bin" / name).chmod(0o755)


def checks(root, runtime, **variables):
    """By their ids, of a node whose files lie under `root`."""
    facts = survey.inspect(Bare(root), [runtime], Wanted(), {}, 5)
    return {check.id: check for check in toolkit.state(facts, settings(**variables).toolkit)}


def load(runtime, path):
    return configure.RUNTIMES[runtime](Bare(path.parent), str(path))


def apply(runtime, path, check_mode=False, **wanted):
    return configure.reconcile(load(runtime, path), Wanted(**wanted), False, check_mode, True)
