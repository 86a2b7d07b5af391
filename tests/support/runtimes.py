"""The toolkit's code on files in a folder, with no daemon and no other program."""

from ansible_collections.nixlops.bench.plugins.module_utils.gpu.machine import Machine
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit import configure
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit.runtime import Wanted


class Bare(Machine):
    def __init__(self, root, **versions):
        super().__init__({"PATH": str(root / "bin")}, root)
        self._versions = versions

    def which(self, program):
        path = self.root / "bin" / program
        return str(path) if path.exists() else None

    def version_of(self, program):
        return self._versions.get(program)


def load(runtime, path, **versions):
    return configure.RUNTIMES[runtime](Bare(path.parent, **versions), str(path))


def apply(runtime, path, check_mode=False, versions=None, **wanted):
    loaded = load(runtime, path, **(versions or {}))
    return configure.reconcile(loaded, Wanted(**wanted), False, check_mode, True)
