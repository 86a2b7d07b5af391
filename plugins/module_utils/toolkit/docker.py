"""Docker's daemon.json."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from ..errors import NixlopsError, about
from ..versions import numbers
from .files import ConfigFile
from .runtime import NAME, PROGRAM, Reading, Runtime, Wanted

_STRINGS_AND_BRACES = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?|[{}]|NaN|Infinity')


def _refuse_what_python_accepts(text: str) -> None:
    """Of a repeated key, Python keeps the last and Docker merges both."""
    open_objects: list[set[str]] = []
    for token in _STRINGS_AND_BRACES.finditer(text):
        line = text.count("\n", 0, token.start()) + 1
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif not token[1]:
            raise NixlopsError(f"line {line}: {token[0]} is not JSON")
        elif token[2]:
            key = json.loads(token[1])
            if key in open_objects[-1]:
                raise NixlopsError(f"line {line}: the key {token[1]} is there twice")
            open_objects[-1].add(key)


def parse(text: str) -> dict[str, Any]:
    try:
        data = json.loads(text if text.strip() else "{}")
    except json.JSONDecodeError as error:
        raise NixlopsError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    _refuse_what_python_accepts(text)
    if not isinstance(data, dict):
        raise NixlopsError("line 1: expected a JSON object")
    return data


def _section(data: dict[str, Any], name: str) -> dict[str, Any]:
    if data.get(name) is None:
        data[name] = {}
    section = data[name]
    if not isinstance(section, dict):
        raise NixlopsError(f"{name} is not a JSON object")
    return section


def _add_entry(data: dict[str, Any], path: str | None) -> None:
    entry = _section(_section(data, "runtimes"), NAME)
    if not (entry.get("path") or entry.get("runtimeType")):
        entry.update(path=Path(PROGRAM).name)
        if "runtimeArgs" not in entry:
            entry.setdefault("args", [])
    if path:
        entry["path"] = path


def merged(text: str, wanted: Wanted, with_entry: bool) -> str:
    data = parse(text)
    if with_entry:
        _add_entry(data, wanted.runtime_path)
    if wanted.set_as_default:
        data["default-runtime"] = NAME
    if wanted.cdi:
        _section(data, "features")["cdi"] = True
    if json.dumps(data) == json.dumps(parse(text)):
        return text
    indent = re.search(r'^([ \t]+)"', text, re.M)
    written = json.dumps(data, indent=indent[1] if indent else 4, ensure_ascii=False) + "\n"
    return written.replace("\n", "\r\n") if "\r\n" in text else written


def _reading(runtimes: dict[str, Any], default: str | None, cdi: bool) -> Reading:
    entry = _section(dict(runtimes), NAME)
    program = entry.get("path") or entry.get("runtimeType")
    return Reading(runtimes=list(runtimes), default=default, program=program, cdi=cdi)


class Docker(Runtime):
    unit = "docker"
    daemon = "dockerd"
    stock_path = "etc/docker/daemon.json"
    path_flags = ("--config-file",)
    reloads = True

    def _load(self) -> None:
        self._file = ConfigFile(self.path)
        self.files = [self._file]
        # A unit may give the runtime as a flag, and Docker then refuses it in the file.
        flags = " ".join(self.service.started_with if self.is_daemons_file else [])
        added = re.search(rf"--add-runtime[= ]{NAME}=(\S+)", flags)
        self._by_flag = {NAME: {"path": added[1]}} if added else {}
        self.reading()

    def reading(self) -> Reading:
        with about(str(self._file.path)):
            data = parse(self._file.text)
            cdi = _section(data, "features").get("cdi") is True
            runtimes = {**_section(data, "runtimes"), **self._by_flag}
            return _reading(runtimes, data.get("default-runtime"), cdi)

    def merge(self, wanted: Wanted) -> None:
        with about(str(self._file.path)):
            with_entry = bool(wanted.runtime_path) or not self._by_flag
            self._file.text = merged(self._file.text, wanted, with_entry)

    def validate(self, wanted: Wanted, scratch: Path) -> None:
        version = numbers(self.machine.version_of(str(self.binary)) or "")
        if wanted.cdi and () < version < (25,):
            raise NixlopsError(f"CDI needs Docker 25, and this is Docker {version[0]}")
        if version >= (23,):  # the first with --validate
            candidate = scratch / "daemon.json"
            candidate.write_text(self._file.text, encoding="utf-8", errors="backslashreplace")
            # With the daemon's own flags, since it refuses a setting that is given both ways.
            own = self.service.command if self.is_daemons_file else []
            flags = own[1:] if own and Path(own[0]).name == self.daemon else []
            self._refuse(self._run(self.binary, *flags, "--validate", f"--config-file={candidate}"))

    def client(self) -> list[str]:
        """The command that reaches this daemon, whatever DOCKER_HOST and the context say."""
        sockets = re.findall(r"unix://[^\s\"]+", " ".join([*self.service.command, self._file.text]))
        return ["docker", f"--host={next(iter(sockets), 'unix:///var/run/docker.sock')}"]

    def _info(self) -> dict[str, Any] | None:
        finished = self._run(*self.client(), "info", "--format={{json .}}")
        try:
            info: dict[str, Any] = json.loads(finished.stdout)
        except ValueError:
            return None
        return info if info.get("ServerVersion") else None

    def live(self) -> Reading | None:
        info = self._info()
        if info is None:
            return None
        return _reading(info["Runtimes"], info["DefaultRuntime"], bool(info.get("CDISpecDirs")))

    def health(self) -> set[str] | None:
        return {"API"} if self._info() else None
