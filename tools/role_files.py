"""The files of a role that follow from its argument spec."""

import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import markdown_parts
import yaml

COLLECTION = "nixlops.bench"
SHARED = "nixlops"
_NOTICE = "`make docs` writes this file from meta/argument_specs.yml."
_SHARED_USE = "Set them in the inventory, or with `-e`. A play need not list this role."


def specs(root: Path) -> dict[str, Any]:
    """By role. ansible-doc would sort the variables by name."""
    return {
        file.parents[1].name: spec
        for file in sorted(root.glob("roles/*/meta/argument_specs.yml"))
        for spec in yaml.safe_load(file.read_text())["argument_specs"].values()
    }


def _defaults(role: str, spec: Mapping[str, Any]) -> str:
    lines = ["---", f"# {_NOTICE}"]
    for name, option in spec["options"].items():
        # Only inside a sequence does PyYAML write any value on one line, with no end marker.
        value = yaml.safe_dump([option.get("default")], default_flow_style=True, width=1000)
        waiver = "  # noqa: var-naming[no-role-prefix]" if name == role else ""
        lines.append(f"{name}: {value.strip()[1:-1]}{waiver}")
    return "\n".join(lines) + "\n"


def _readme(role: str, spec: Mapping[str, Any]) -> Iterator[str]:
    yield from (f"# {COLLECTION}.{role}", f"<!-- {_NOTICE} -->")
    yield textwrap.fill(markdown_parts.purpose(spec), 100, break_on_hyphens=False)
    if role == SHARED:
        yield _SHARED_USE
    else:
        yield "List it in a play, or use one of the [playbooks](../../docs/running.md):"
        yield f"```yaml\nroles:\n  - {COLLECTION}.{role}\n```"
        if "options" in spec:
            yield markdown_parts.variable_table(spec["options"])
    yield "The [reference](../../docs/reference.md#variables) has the shared variables."


def generated(root: Path) -> Iterator[tuple[Path, str]]:
    for role, spec in specs(root).items():
        yield root / "roles" / role / "README.md", markdown_parts.page(_readme(role, spec))
        if "options" in spec:
            yield root / "roles" / role / "defaults/main.yml", _defaults(role, spec)
