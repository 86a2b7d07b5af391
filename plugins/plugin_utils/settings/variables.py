"""The names and defaults of all variables, and how a group of them becomes a dataclass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import yaml

Value = TypeVar("Value")
PREFIX = "nixlops_"
_ROLES = Path(__file__).resolve().parents[3] / "roles"
VARIABLES: dict[str, Any] = {
    name: default
    for file in sorted(_ROLES.glob("*/defaults/main.yml"))
    for name, default in yaml.load(
        file.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    ).items()
}


@dataclass(frozen=True)
class Variables:
    """As they were written. One that is not given has its default."""

    given: Mapping[str, Any]
    prefix: str = PREFIX

    def raw(self, name: str) -> tuple[str, Any]:
        return self.prefix + name, self.given.get(self.prefix + name, VARIABLES[PREFIX + name])


def variable(parse: Callable[..., Value], *arguments: Any, name: str | None = None) -> Value:
    """A field that `parse(variable, written, *arguments)` gives. `name` is without the prefix."""
    declared: Any = field(metadata={"parse": parse, "arguments": arguments, "name": name})
    return declared  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Group:
    """Each field is the variable of its name, behind `infix`."""

    infix: ClassVar[str] = ""

    @classmethod
    def read(cls, variables: Variables, **others: Any) -> Self:
        for entry in fields(cls):
            if how := entry.metadata:
                raw = variables.raw(how["name"] or cls.infix + entry.name)
                others[entry.name] = how["parse"](*raw, *how["arguments"])
        return cls(**others)
