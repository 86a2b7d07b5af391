"""The toolkit's code on files in a folder, with no daemon and no other program."""

from ansible_collections.nixlops.bench.plugins.module_utils.facts.machine import Machine
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit import configure
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit.runtime import Wanted


class Bare(Machine):
    def __init__(self, root):
        super().__init__({"PATH": str(root / "bin")}, root)

    def which(self, program):
        path = self.root / "bin" / program
        return str(path) if path.exists() else None


def load(runtime, path):
    return configure.RUNTIMES[runtime](Bare(path.parent), str(path))


def apply(runtime, path, check_mode=False, **wanted):
    return configure.reconcile(load(runtime, path), Wanted(**wanted), False, check_mode, True)
