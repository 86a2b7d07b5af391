"""containerd's config.toml, in versions 1 to 3, with the files that it imports."""

from __future__ import annotations

import glob
import json
import os
import re
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import NixlopsError
from . import toml_editor
from .files import TomlFile
from .runtime import NAME, PROGRAM, Reading, Runtime, Wanted, model_names, satisfies
from .toml_reader import Document, lookup

_PLUGINS = {1: "cri", 2: "io.containerd.grpc.v1.cri", 3: "io.containerd.cri.v1.runtime"}
_RUNTIMES = ("containerd", "runtimes")
_DEFAULT = ("containerd", "default_runtime_name")
_CGROUPS = ("options", "SystemdCgroup")
_SHIM = {"runtime_type": "io.containerd.runc.v2"}


def _plugin(version: int) -> tuple[str, str]:
    return "plugins", _PLUGINS[min(max(version, 1), 3)]


def _deep_merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = (name for name in over if isinstance(base.get(name), dict))
    merged = {n: _deep_merge(base[n], over[n]) for n in both if isinstance(over[n], dict)}
    return {**base, **over, **merged}


def _table(data: Any, key: tuple[str, ...]) -> dict[str, Any]:
    found = lookup(data, key)
    return found if isinstance(found, dict) else {}


def _reading(cri: dict[str, Any]) -> Reading:
    return Reading(
        runtimes=list(_table(cri, _RUNTIMES)),
        default=lookup(cri, _DEFAULT),
        program=lookup(cri, (*_RUNTIMES, NAME, "options", "BinaryName")) or None,
        cdi=cri.get("enable_cdi") is True,
    )


def _strings(file: TomlFile, name: str) -> list[str]:
    found = file.data.get(name, [])
    if not (isinstance(found, list) and all(isinstance(item, str) for item in found)):
        raise NixlopsError(f"{file.path}: {name} is not a list of strings")
    return found


def _imports(file: TomlFile) -> list[Path]:
    paths = []
    for name in _strings(file, "imports"):
        path = os.path.normpath(file.path.parent / name)
        if "*" in name:
            paths += sorted(glob.glob(path))  # noqa: PTH207 - the pattern is absolute
        elif Path(path).exists():
            paths.append(path)
        else:
            raise NixlopsError(f"{file.path} imports {path}, which is not there")
    return list(map(Path, paths))


class Containerd(Runtime):
    unit = "containerd"
    daemon = "containerd"
    stock_path = "etc/containerd/config.toml"
    path_flags = ("--config", "-config", "-c")

    def _load(self) -> None:
        """In containerd's own order: level by level, and each file once."""
        self._main = TomlFile(self.path)
        self._chain = self.files = [self._main]
        for file in self._chain:
            for path in _imports(file):
                if all(path != known.path for known in self._chain):
                    self._chain.append(TomlFile(path))
        self.version = self._version(self._main, 1 if self._main.data else 2)

    def _version(self, file: TomlFile, absent: int) -> int:
        version = file.data.get("version", absent)
        if type(version) is not int:
            raise NixlopsError(f"{file.path}: version is not a number")
        return version

    def _plugin_of(self, file: TomlFile) -> tuple[str, str]:
        return _plugin(self._version(file, self.version))

    def _with_cri(self) -> list[TomlFile]:
        return [
            file for file in self._chain if lookup(file.data, self._plugin_of(file)) is not None
        ]

    def _dumped_cri(self, path: Path) -> dict[str, Any]:
        finished = self._run(self.binary, "--config", path, "config", "dump")
        self._refuse(finished)
        dump = Document(finished.stdout).data
        return _table(dump, _plugin(dump.get("version", 2)))

    @cached_property
    def merges_tables(self) -> bool:
        """Older releases let an import replace a plugin's table. The change was backported."""
        if not self.binary:
            return True
        header = f"[{toml_editor.show_key(_plugin(2))}]"
        with tempfile.TemporaryDirectory(prefix="nixlops-") as scratch:
            main = Path(scratch, "main.toml")
            main.write_text(f'version = 2\nimports = ["b.toml"]\n{header}\nenable_selinux = true\n')
            main.with_name("b.toml").write_text(f"version = 2\n{header}\nenable_cdi = true\n")
            return self._dumped_cri(main).get("enable_selinux") is True

    def cri(self) -> dict[str, Any]:
        """The plugin's table in effect."""
        files, table = self._with_cri(), dict[str, Any]()
        for file in files if len(files) < 2 or self.merges_tables else files[-1:]:
            table = _deep_merge(table, _table(file.data, self._plugin_of(file)))
        return table

    def reading(self) -> Reading:
        return _reading(self.cri())

    @property
    def unused(self) -> str | None:
        disabled = {name for file in self._chain for name in _strings(file, "disabled_plugins")}
        is_off = disabled.intersection(_PLUGINS.values())
        return "its CRI plugin is disabled, and nothing else reads runtimes" if is_off else None

    def _entry(self, runtimes: dict[str, Any], model: dict[str, Any], path: str | None) -> Any:
        """An entry that is there only gains what it lacks."""
        entry = _table(runtimes, (NAME,))
        program = path or lookup(entry, ("options", "BinaryName")) or PROGRAM
        entry = _deep_merge(_SHIM, entry or model)
        options = {"BinaryName": program}
        if self.version == 1 and (path or NAME not in runtimes):
            options["Runtime"] = program  # the name that the shim of version 1 reads
        # With another cgroup driver than the kubelet's, pods crash-loop.
        cgroups = lookup(model, _CGROUPS)
        inherited = {"options": {"SystemdCgroup": True}} if cgroups else {}
        return _deep_merge(_deep_merge(inherited, entry), {"options": options})

    def merge(self, wanted: Wanted) -> None:
        """Edits the last file that has the plugin's table, since nothing overrides that one."""
        cri, owner = self.cri(), (self._with_cri() or [self._main])[-1]
        runtimes = _table(cri, _RUNTIMES)
        names = model_names(lookup(cri, _DEFAULT))
        model = next(filter(None, (_table(runtimes, (name,)) for name in names)), {})
        entries = {NAME: self._entry(runtimes, model, wanted.runtime_path)}
        changes: dict[str, Any] = {"containerd": {"runtimes": entries}}
        if wanted.set_as_default:
            changes["containerd"]["default_runtime_name"] = NAME
        if wanted.cdi:
            changes["enable_cdi"] = True
        if json.dumps(_deep_merge(cri, changes)) == json.dumps(cri):
            return
        plugin = self._plugin_of(owner)
        if not _table(owner.data, (*plugin, *_RUNTIMES)):
            # containerd 1 drops its built-in runc as soon as a file names any runtime.
            entries["runc"] = _deep_merge(_SHIM, _table(runtimes, ("runc",)))
        if not self._main.data:
            self._main.set(("version",), self.version)
        owner.set(plugin, changes)

    def validate(self, wanted: Wanted, scratch: Path) -> None:
        copies = {file.path: scratch / f"{n}.toml" for n, file in enumerate(self._chain)}
        for file in self._chain:
            imports = [str(copies[path]) for path in _imports(file) if path in copies]
            has_imports = "imports" in file.data
            text = (
                toml_editor.set_key(file.text, ("imports",), imports) if has_imports else file.text
            )
            copies[file.path].write_text(text, encoding="utf-8")
        loaded = self._dumped_cri(copies[self.path])
        cgroups = (lookup(loaded, (*_RUNTIMES, name, *_CGROUPS)) for name in ("runc", NAME))
        loses_cgroups = tuple(cgroups) == (True, None)
        if not self.unused and (loses_cgroups or not satisfies(_reading(loaded), wanted)):
            raise NixlopsError(
                f"containerd {self.machine.version_of(self.daemon)} would not apply the settings "
                f"in {self.path}; bring it and its imports to that release's config version"
            )

    def client(self) -> list[str]:
        given = self.service.option(("--address", "-address", "-a"))
        named = (lookup(file.data, ("grpc", "address")) for file in reversed(self._chain))
        address = given or next(filter(None, named), "/run/containerd/containerd.sock")
        return ["ctr", f"--address={address}"]

    def health(self) -> set[str] | None:
        """containerd starts happily without a CRI plugin that has failed."""
        if not self.machine.which("ctr"):
            return set() if self.service.running else None
        finished = self._run(*self.client(), "plugins", "list")
        working = re.findall(r"^(\S+)\s+(\S+)\s.*\bok\s*$", finished.stdout, re.M)
        parts = {f"plugin {kind}.{name}" for kind, name in working if "cri" in kind + name}
        return parts if finished.code == 0 else None
