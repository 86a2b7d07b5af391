"""Find a Python for the probe, and give it NIXL's wheel without torch."""

from __future__ import annotations

import json
import os
import platform
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from .. import commands
from ..cache import fill_once
from ..contract.masking import Secrets
from ..errors import NixlopsError

_MINIMUM_PYTHON = [3, 10]
_NEWEST_PYTHON = [3, 14]  # for which the default version of the wheel is built
_CUDA_RUNTIMES = {"nixl-cu12": "nvidia-cuda-runtime-cu12", "nixl-cu13": "nvidia-cuda-runtime==13.*"}
_DESCRIBE = """
import importlib.util, json, sys
wheels, files, names = {}, [], ("nixl", "nixl-cu12", "nixl-cu13")
has_any = any(importlib.util.find_spec(name.replace("-", "_")) for name in names)
for name in names if has_any else ():
    import importlib.metadata as metadata  # slow
    try:
        wheels[name] = metadata.version(name)
        files += metadata.files(name) or []
    except metadata.PackageNotFoundError:
        pass
is_own_build = bool(wheels) and not any(file.name.startswith("libibverbs") for file in files)
print(json.dumps([sys.version_info[:2], wheels, is_own_build]))
"""
# Distributions package pip apart from Python, but ensurepip often carries a copy.
PIP = """
import glob, importlib.util, os, runpy, sys
if not importlib.util.find_spec("pip"):
    bundled = importlib.util.find_spec("ensurepip")
    if bundled:
        sys.path += glob.glob(os.path.join(os.path.dirname(bundled.origin), "_bundled/pip-*"))
    sys.path += glob.glob("/usr/share/python*-wheels/pip-*")
if not importlib.util.find_spec("pip"):
    sys.exit(sys.executable + " has no pip")
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""
# They may hold a password, which the process list would show.
_READ_ARGUMENTS = "import json, os, sys; sys.argv[2:2] = json.loads(os.environ['NIXLOPS_PIP_ARGS'])"


class Interpreter(TypedDict):
    python: str | None
    version: list[int]
    wheel: str | None  # the NIXL wheel that it already has, as "nixl-cu12 1.5.1"
    uses_system_verbs: bool  # a published wheel has its own libibverbs, which drives only mlx5
    error: str | None


def wheel_name(driver: str | None) -> str:
    """CUDA 13 needs driver 580. Without a GPU either wheel works."""
    major = re.match(r"\d+", driver or "")
    return "nixl-cu13" if major and int(major[0]) >= 580 else "nixl-cu12"


def packages(wheel: str, version: str) -> list[str]:
    """For `--no-deps`: the wheel declares torch, gigabytes that the probe does not use."""
    return [f"{wheel}=={version}", "numpy", _CUDA_RUNTIMES[wheel]]


def _unusable(error: str) -> Interpreter:
    return Interpreter(python=None, version=[], wheel=None, uses_system_verbs=False, error=error)


def _describe(python: str, env: Mapping[str, str]) -> Interpreter:
    finished = commands.run([python, "-c", _DESCRIBE], 30, env)
    try:
        version, wheels, is_own_build = json.loads(finished.stdout.splitlines()[-1])
    except (ValueError, IndexError, TypeError):
        return _unusable(finished.summary)
    wheel = next((f"{name} {number}" for name, number in wheels.items()), None)
    return Interpreter(
        python=python, version=version, wheel=wheel, uses_system_verbs=is_own_build, error=None
    )


def find_interpreter(wanted: str | None, env: Mapping[str, str]) -> Interpreter:
    if wanted:
        named = str(Path(wanted).expanduser())
        python = shutil.which(named, path=env.get("PATH")) or named
        found = _describe(str(Path(python).absolute()), env)
        if not (found["error"] or found["wheel"]):
            found["error"] = f"{wanted} (nixlops_probe_python) has no NIXL wheel installed"
        return found
    minors = range(_NEWEST_PYTHON[1], _MINIMUM_PYTHON[1] - 1, -1)
    others = (shutil.which(f"python3.{minor}", path=env.get("PATH")) for minor in minors)
    too_new = None  # the last resort: a later nixlops_probe_version may have a wheel for it
    for python in filter(None, (sys.executable, *others)):
        found = _describe(python, env)
        if found["version"] > _NEWEST_PYTHON and not found["wheel"]:
            too_new = found
        elif found["version"] >= _MINIMUM_PYTHON:
            return found
    error = "the probe needs Python 3.10 or later; install one, or set nixlops_probe_python"
    return too_new or _unusable(error)


def entry_name(python_version: Sequence[int], wheel: str, version: str, architecture: str) -> str:
    return "{}-{}-py{}.{}-{}+cudart".format(wheel, version, *python_version[:2], architecture)


def cache_entry(cache_dir: Path, python_version: Sequence[int], wheel: str, version: str) -> Path:
    return cache_dir / entry_name(python_version, wheel, version, platform.machine())


def install(entry: Path, python: str, wheel: str, version: str, pip_args: Sequence[str]) -> bool:
    """Put the packages into a cache entry, and say whether that was needed."""

    def fill(staged: Path) -> None:
        command = [python, "-c", _READ_ARGUMENTS + PIP, "install", "--quiet", "--no-deps"]
        command += ["--only-binary=:all:", "--no-input", "--disable-pip-version-check"]
        command += ["--retries=2", "--target", str(staged), *packages(wheel, version)]
        env = {**os.environ, "NIXLOPS_PIP_ARGS": json.dumps(list(pip_args))}
        finished = commands.run(command, 900, env, cwd=staged)
        if finished.code != 0:
            said = Secrets({}).mask(finished.summary)
            raise NixlopsError(
                f"cannot install {wheel} {version} for {python}: {said}. "
                "Set nixlops_probe_pip_args for a mirror, or nixlops_probe_python; "
                "the default version is built for Python 3.10 to 3.14"
            )

    return fill_once(entry, fill)


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    release = (params["wheel"], params["version"])
    entry = cache_entry(Path(params["cache_dir"]).absolute(), params["python_version"], *release)
    if check_mode:
        return {"changed": not entry.is_dir(), "path": str(entry)}
    changed = install(entry, params["python"], *release, params["pip_args"])
    return {"changed": changed, "path": str(entry)}
