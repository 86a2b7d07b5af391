"""Helm's releases, through the program `helm`. Ours carry a label, and no other is changed."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ....module_utils import commands
from ....module_utils.errors import NixlopsError
from ...settings.gpu_stack import CHARTS, Chart, GpuStack

_OWN_LABEL = "nixlops.bench/helm=true"
_CHART_LABEL = "nixlops.bench/chart"


class Release(NamedTuple):
    name: str
    namespace: str
    chart: Chart | None  # None for any other
    is_deployed: bool


def _chart_digest(options: GpuStack) -> str:
    """Of a local chart's content, else of its name and version."""
    if not options.local:
        return hashlib.sha256(repr(options.source).encode()).hexdigest()[:32]
    digest = hashlib.sha256()
    for path in filter(Path.is_file, (options.local, *sorted(options.local.rglob("*")))):
        digest.update(repr((str(path.relative_to(options.local)), path.read_bytes())).encode())
    return digest.hexdigest()[:32]


def require() -> None:
    if not shutil.which("helm"):
        raise NixlopsError("the controller lacks helm; install release 3.13 or later")


class Helm:
    def __init__(self, env: Mapping[str, str], context: str | None, private_dir: Path) -> None:
        self._env = env
        self._context = [f"--kube-context={context}"] if context else []
        self._private_dir = private_dir

    def _run(self, *arguments: str, seconds: int = 120) -> str:
        finished = commands.run(["helm", *arguments, *self._context], seconds, self._env)
        if finished.code != 0:
            raise NixlopsError(f"helm {arguments[0]} failed: {finished.summary}")
        return finished.stdout

    def _list(self, *labels: str) -> list[Release]:
        flags = ["--all-namespaces", "--deployed", "--failed", "--pending", "--max=10000"]
        flags += [f"--selector={','.join(labels)}"] if labels else []
        return [
            Release(
                entry["name"],
                entry["namespace"],
                next((c for c in CHARTS.values() if entry["chart"].startswith(f"{c.name}-")), None),
                entry["status"] == "deployed",
            )
            for entry in json.loads(self._run("list", "--output=json", *flags))
        ]

    def ours(self) -> list[Release]:
        return self._list(_OWN_LABEL)

    def all_releases(self) -> list[Release]:
        return self._list()

    def is_current(self, release: Release, options: GpuStack, values: Mapping[str, Any]) -> bool:
        same_chart = self._list(_OWN_LABEL, f"{_CHART_LABEL}={_chart_digest(options)}")
        if not (release.is_deployed and release in same_chart):
            return False
        asked = ("get", "values", release.name, f"--namespace={release.namespace}", "--output=json")
        return bool((json.loads(self._run(*asked)) or {}) == values)

    def install(self, options: GpuStack, values: Mapping[str, Any]) -> None:
        # In a file, so that no secret shows in the process list.
        with tempfile.NamedTemporaryFile("w", dir=self._private_dir, suffix=".json") as file:
            json.dump(values, file)
            file.flush()
            flags: Sequence[str] = (
                *("--install", "--reset-values", f"--values={file.name}"),
                *(f"--namespace={options.namespace}", f"--timeout={options.seconds}s"),
                f"--labels={_OWN_LABEL},{_CHART_LABEL}={_chart_digest(options)}",
            )
            arguments = ("upgrade", *flags, options.chart.name, *options.source)
            self._run(*arguments, seconds=options.seconds + 120)

    def uninstall(self, release: Release, seconds: int) -> None:
        self._run("uninstall", release.name, f"--namespace={release.namespace}", seconds=seconds)
