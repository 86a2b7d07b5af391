"""The environment in which engines run, and the nixlbench that it offers."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from .. import commands


class NixlbenchFacts(TypedDict):
    path: str | None  # None if there is none; with `error` as well, it is there but broken
    error: str | None
    sha256: str | None
    flags: dict[str, str]  # name to help text
    cuda: str | None  # the major version that it is linked against


def environment(install_dir: str | None, extra: Mapping[str, str]) -> dict[str, str]:
    env = {**os.environ, **extra}
    if install_dir:
        prefix = Path(install_dir).expanduser()
        names = (f"lib/{platform.machine()}-linux-gnu", "lib64", "lib")
        libraries = [prefix / name for name in names if (prefix / name).is_dir()]
        plugins = [folder / "plugins" for folder in libraries if (folder / "plugins").is_dir()]
        searched = {"PATH": [prefix / "bin"], "LD_LIBRARY_PATH": libraries + plugins}
        for name, folders in searched.items():
            env[name] = os.pathsep.join(filter(None, [*map(str, folders), env.get(name)]))
        if plugins and "NIXL_PLUGIN_DIR" not in extra:
            env["NIXL_PLUGIN_DIR"] = str(plugins[0])
    return env


def read_help(text: str) -> dict[str, str]:
    """The flags in gflags' help, without those of gflags and Abseil themselves."""
    flags = {}
    for section in re.split(r"^\s*Flags from ", text, flags=re.MULTILINE)[1:]:
        source = section.split("\n", 1)[0]
        if not re.search(r"(gflags[^/]*|absl/.*)\.cc:", source):
            for entry in re.split(r"^ {4}-", section, flags=re.MULTILINE)[1:]:
                name, _, description = " ".join(entry.split()).partition(" ")
                flags[name] = description
    return flags


def inspect_nixlbench(wanted: str | None, env: Mapping[str, str]) -> NixlbenchFacts:
    found = shutil.which(str(Path(wanted or "nixlbench").expanduser()), path=env.get("PATH"))
    if not found:
        missing = f"{wanted} is not an executable file" if wanted else "nixlbench is not on PATH"
        return NixlbenchFacts(path=None, error=missing, sha256=None, flags={}, cuda=None)
    path = Path(found).absolute()
    finished = commands.run([str(path), "--help"], 30, env)  # exits 1 even when all is well
    flags = read_help(finished.stdout)
    if "total_buffer_size" not in flags:
        error = f"{path} --help does not list nixlbench's flags: {finished.summary}"
        return NixlbenchFacts(path=str(path), error=error, sha256=None, flags={}, cuda=None)
    content = path.read_bytes()
    linked = re.search(rb"libcudart\.so\.(\d+)", content)
    digest, cuda = hashlib.sha256(content).hexdigest(), linked[1].decode() if linked else None
    return NixlbenchFacts(path=str(path), error=None, sha256=digest, flags=flags, cuda=cuda)
