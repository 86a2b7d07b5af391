"""Generate the CDI spec of the node's GPUs, and replace one that is out of date."""

from __future__ import annotations

import tempfile
from pathlib import Path

from .. import commands
from ..errors import NixlopsError
from ..facts import cdi
from ..facts.machine import Machine
from .files import ConfigFile
from .service import Service

_KIND = "nvidia.com/gpu"
_SECONDS = 300


def _new_path(machine: Machine) -> Path:
    """Where the toolkit keeps its own spec current, a copy in /etc would only go stale."""
    folder = "var/run/cdi" if Service(machine, "nvidia-cdi-refresh").exists else "etc/cdi"
    return machine.root / folder / "nvidia.yaml"


def _generate(machine: Machine, output: Path) -> cdi.Spec:
    finished = commands.run(
        ["nvidia-ctk", "cdi", "generate", f"--output={output}"], _SECONDS, machine.env
    )
    spec = cdi.read_spec(machine, output) if finished.code == 0 else None
    if spec is None:
        raise NixlopsError(f"nvidia-ctk cdi generate made no spec: {finished.summary}")
    return spec


def regenerated(machine: Machine, path: str | None, create: bool) -> list[ConfigFile]:
    """A spec that names the right devices and no missing file stays, since it may be tailored."""
    found = [cdi.read_spec(machine, Path(path))] if path else list(cdi.specs(machine))
    present = {Path(spec["path"]): spec for spec in found if spec and spec["kind"] == _KIND}
    targets = list(present) or ([Path(path or _new_path(machine))] if create else [])
    files = []
    for target in targets:
        if target.suffix not in (".yaml", ".json"):
            raise NixlopsError(f"{target} must end in .yaml or .json, or runtimes ignore it")
        if target not in present and target.exists() and target.stat().st_size:
            raise NixlopsError(f"{target} is there, and is no spec of kind {_KIND}")
        file, old = ConfigFile(target), present.get(target)
        with tempfile.TemporaryDirectory(prefix="nixlops-") as scratch:
            output = Path(scratch, f"nvidia{target.suffix}")
            new = _generate(machine, output)
            if not old or old["missing"] or old["uuids"] not in ([], new["uuids"]):
                file.text = output.read_text(encoding="utf-8")
        files.append(file)
    return files
