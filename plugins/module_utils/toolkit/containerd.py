"""containerd's config.toml, in versions 1 to 4, with the files that it imports."""

from __future__ import annotations

import contextlib
import json
import re
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import NixlopsError
from . import containerd_imports as imports
from . import toml_editor
from .files import TomlFile, Unreadable, aside
from .runtime import NAME, PROGRAM, Reading, Runtime, Wanted, model_names, satisfies
from .toml_reader import Document, lookup

_PLUGINS = {1: "cri", 2: "io.containerd.grpc.v1.cri", 3: "io.containerd.cri.v1.runtime"}
_RUNTIMES = ("containerd", "runtimes")
_DEFAULT = ("containerd", "default_runtime_name")
_CGROUPS = ("options", "SystemdCgroup")
_ADDRESSES = (("plugins", "io.containerd.server.v1.grpc", "address"), ("grpc", "address"))
_TRIAL = "nixlops-trial.toml"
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


def _runc_uses_systemd(cri: dict[str, Any]) -> bool:
    return lookup(cri, (*_RUNTIMES, "runc", *_CGROUPS)) is True


class Containerd(Runtime):
    unit = "containerd"
    daemon = "containerd"
    stock_path = "etc/containerd/config.toml"
    path_flags = ("--config", "-config", "-c")

    def _load(self) -> None:
        self._main = TomlFile(self.path)
        self._chain = self.files = imports.chain(self._main, self._glob_base)
        self.version = self._version(self._main, 1 if self._main.data else 2)
        self._refuse_what_depends_on_the_release()

    def _glob_base(self, file: TomlFile) -> Path:
        return file.path.parent if self.globs_beside_file else self.service.folder

    def _newer_import(self, files: list[TomlFile]) -> str | None:
        """Most releases stop on one, or drop the tables of the other version."""
        stated = [(f, version) for f in files if (version := self._version(f, 0))]
        for file, version in stated[1:]:
            root, root_version = stated[0]
            if version > root_version:
                return (
                    f"the drop-in {file.path} has version {version}, "
                    f"but {root.path} has version {root_version}"
                )
        return None

    def _refuse_what_depends_on_the_release(self) -> None:
        """Where no binary can judge it: none is there, or only a later one would load the file."""
        meant = imports.chain(self._main, lambda file: file.path.parent)
        is_judged = self.binary and {f.path for f in meant} <= {f.path for f in self._chain}
        if not is_judged and (newer := self._newer_import(meant)):
            raise NixlopsError(f"{newer}, which stops most releases that load it; use one version")
        if self.binary:
            return
        in_old_releases = {f.path for f in imports.chain(self._main, lambda _: self.service.folder)}
        for file in self._with_cri():
            if file.path not in in_old_releases:
                raise Unreadable(
                    f"only some releases of containerd load {file.path}, and none is installed "
                    "to ask; install it, or make the pattern that imports that file absolute"
                )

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
        self._refuse(finished, is_copy=path != self.path)
        dump = Document(finished.stdout).data
        return _table(dump, _plugin(dump.get("version", 2)))

    def _try_import(self, pattern: str) -> dict[str, Any]:
        """What the binary makes of a main file and an import that set one key each."""
        header = f"[{toml_editor.show_key(_plugin(2))}]"
        with tempfile.TemporaryDirectory(prefix="nixlops-") as scratch:
            main = Path(scratch, "main.toml")
            main.write_text(
                f'version = 2\nimports = ["{pattern}"]\n{header}\nenable_selinux = true\n'
            )
            main.with_name(_TRIAL).write_text(f"version = 2\n{header}\ndisable_apparmor = true\n")
            return self._dumped_cri(main)

    @cached_property
    def merges_tables(self) -> bool:
        """Older releases let an import replace a plugin's table. The change was backported."""
        return not self.binary or self._try_import(_TRIAL).get("enable_selinux") is True

    @cached_property
    def globs_beside_file(self) -> bool:
        """Before 1.6.29 and 1.7.16, a relative pattern starts at the daemon's working folder."""
        return not self.binary or self._try_import(f"{_TRIAL}*").get("disable_apparmor") is True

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
        disabled = {
            name for file in self._chain for name in imports.strings(file, "disabled_plugins")
        }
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

    def _copy(self, scratch: Path) -> Path:
        copies = {file.path: scratch / f"{n}.toml" for n, file in enumerate(self._chain)}
        for file in self._chain:
            text = file.text
            if "imports" in file.data:
                paths = imports.imported_by(file, self._glob_base)
                named = [str(copies[path]) for path in paths if path in copies]
                text = toml_editor.set_key(text, ("imports",), named)
            copies[file.path].write_text(text, encoding="utf-8")
        return copies[self.path]

    def _require_unloaded_backups(self) -> None:
        """A backup that containerd imports would undo the change."""
        patterns = [p for file in self._chain for p in imports.named_by(file, self._glob_base)]
        for backup in (
            aside(file.path, file.backup_folder) for file in self._chain if file.changed
        ):
            for pattern in patterns:
                if imports.matches(str(pattern), str(backup)):
                    raise NixlopsError(
                        f"the import {pattern} would load the backup {backup}; end it in .toml"
                    )

    def _require_applied(self, loaded: dict[str, Any], wanted: Wanted, agrees: bool = True) -> None:
        if self.unused:
            return
        reading, release = _reading(loaded), self.machine.version_of(str(self.binary))
        keeps_driver = lookup(loaded, (*_RUNTIMES, NAME, *_CGROUPS)) is not None
        if not (agrees and satisfies(reading, wanted)) or (
            _runc_uses_systemd(loaded) and not keeps_driver
        ):
            raise NixlopsError(
                f"containerd {release} does not apply the settings in {self.path}; "
                "bring it and its imports to that release's config version"
            )
        has_old_default = lookup(loaded, ("containerd", "default_runtime", "runtime_type"))
        if reading["default"] not in reading["runtimes"] and not has_old_default:
            raise NixlopsError(
                f"{self.path} has no entry for the default runtime {reading['default']!r}, "
                f"so containerd {release} would start without its CRI plugin"
            )

    @contextlib.contextmanager
    def _naming_newer_import(self) -> Iterator[None]:
        """containerd's own errors do not say which file it is."""
        try:
            yield
        except NixlopsError as error:
            if newer := self._newer_import(self._chain):
                raise type(error)(f"{newer}: {error}") from error
            raise

    def validate(self, wanted: Wanted, scratch: Path) -> None:
        if not any(file.changed for file in self._chain):
            self.confirm(wanted)
            return
        self._require_unloaded_backups()
        with self._naming_newer_import():
            # If containerd reads runc's entry otherwise, the copy of it would be wrong.
            agrees = _runc_uses_systemd(self._dumped_cri(self.path)) == _runc_uses_systemd(
                self.cri()
            )
            self._require_applied(self._dumped_cri(self._copy(scratch)), wanted, agrees)

    def confirm(self, wanted: Wanted) -> None:
        with self._naming_newer_import():
            self._require_applied(self._dumped_cri(self.path), wanted)

    def client(self) -> list[str]:
        given = self.service.option(("--address", "-address", "-a"))
        named = (lookup(file.data, key) for file in reversed(self._chain) for key in _ADDRESSES)
        address = given or next(filter(None, named), "/run/containerd/containerd.sock")
        return ["ctr", f"--address={address}"]

    def _cri_plugins(self) -> dict[str, str] | None:
        """With the status of each. containerd starts happily without one that has failed."""
        finished = self._run(*self.client(), "plugins", "list")
        rows = re.findall(r"^(\S+)[ \t]+(\S+)[ \t].*?(\w+)[ \t]*$", finished.stdout, re.M)
        plugins = {f"{kind}.{name}": status for kind, name, status in rows if "cri" in kind + name}
        return plugins if finished.code == 0 else None

    def health(self) -> set[str] | None:
        if not self.machine.which("ctr"):
            return set() if self.service.running else None
        plugins = self._cri_plugins()
        return None if plugins is None else {name for name in plugins if plugins[name] == "ok"}

    def fault(self) -> str | None:
        plugins = self._cri_plugins()
        if plugins is None:
            raise Unreadable("ctr is missing, or containerd does not answer this user")
        failed = ", ".join(name for name, status in plugins.items() if status == "error")
        return f"containerd runs without its CRI plugin: {failed} has failed" if failed else None
