"""CRI-O's crio.conf and its drop-ins."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .files import TomlFile
from .runtime import NAME, PROGRAM, Reading, Runtime, Wanted, model_names
from .toml_reader import Key, lookup

_RUNTIMES = ("crio", "runtime", "runtimes")
_DEFAULT = ("crio", "runtime", "default_runtime")
_DROP_IN = "99-nvidia.toml"


def _files_under(folder: Path) -> set[Path]:
    """Path.rglob would pass over a folder that this user may not read."""
    try:
        paths = list(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return set()
    folders = (path for path in paths if path.is_dir() and not path.is_symlink())
    return set(filter(Path.is_file, paths)).union(*map(_files_under, folders))


class Crio(Runtime):
    """`path` is the main file or a drop-in. Without one, a new entry gets a drop-in of its own."""

    unit = "crio"
    daemon = "crio"
    stock_path = f"etc/crio/crio.conf.d/{_DROP_IN}"
    path_flags = ()

    def _own_paths(self) -> tuple[Path, Path]:
        stock = (self.machine.root / self.stock_path).parent
        main = self.service.path(("--config", "-c")) or stock.with_suffix("")
        return main, self.service.path(("--config-dir", "-d")) or stock

    def _default_path(self) -> Path:
        return self._own_paths()[1] / _DROP_IN

    def _belongs_to(self, own: Path) -> bool:
        main, folder = self._own_paths()
        return (
            self.path.resolve() == main.resolve() or self.path.parent.resolve() == folder.resolve()
        )

    def _load(self) -> None:
        main, folder = self._own_paths()
        if not self.is_daemons_file:
            is_drop_in = self.path.parent.suffix == ".d"
            main = self.path.parent.with_suffix("") if is_drop_in else self.path
            folder = main.with_name(f"{main.name}.d")
        drop_ins = _files_under(folder)
        is_main = self.path.resolve() == main.resolve()
        target = main if is_main else folder / self.path.name
        paths = [main, *sorted(drop_ins if is_main else drop_ins | {target})]
        self._chain = self.files = [TomlFile(path) for path in paths]
        self._target = self._chain[paths.index(target)]

    def _last_with(self, key: Key) -> TomlFile | None:
        """A later file replaces a runtime's entry whole."""
        return next((f for f in reversed(self._chain) if lookup(f.data, key) is not None), None)

    def _value(self, key: Key) -> Any:
        file = self._last_with(key)
        return lookup(file.data, key) if file else None

    def _entry(self, name: str) -> dict[str, Any]:
        entry = self._value((*_RUNTIMES, name))
        return entry if isinstance(entry, dict) else {}

    def reading(self) -> Reading:
        tables = (lookup(file.data, _RUNTIMES) for file in self._chain)
        names = (name for table in tables if isinstance(table, dict) for name in table)
        return Reading(
            runtimes=list(dict.fromkeys(names)),
            default=self._value(_DEFAULT),
            program=self._entry(NAME).get("runtime_path") or None,
            cdi=True,  # CRI-O has no switch for it
        )

    def merge(self, wanted: Wanted) -> None:
        key, present = (*_RUNTIMES, NAME), self._entry(NAME)
        default = self._value(_DEFAULT)
        model = next(filter(None, map(self._entry, model_names(default))), {})
        entry = {**(present or {**model, "runtime_type": "oci"})}
        entry["runtime_path"] = wanted.runtime_path or present.get("runtime_path") or PROGRAM
        owner = self._last_with(key) or self._target
        if wanted.set_as_default and default != NAME:
            chooser = self._last_with(_DEFAULT) or owner
            max(chooser, owner, key=self._chain.index).set(_DEFAULT, NAME)
        owner.set(key, entry)

    def validate(self, wanted: Wanted, scratch: Path) -> None:
        main, folder = scratch / "crio.conf", scratch / "crio.conf.d"
        folder.mkdir()
        for number, file in enumerate(self._chain):
            (folder / f"{number:04}" if number else main).write_text(file.text, encoding="utf-8")
        self._refuse(self._run(self.binary, f"--config={main}", f"--config-dir={folder}", "config"))

    def health(self) -> set[str] | None:
        """Its unit becomes active only once CRI-O says that it is ready."""
        return set() if self.service.running else None
