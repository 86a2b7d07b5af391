"""Write docs/reference.md from what ansible-doc says of the collection's roles and modules."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/reference.md"
COLLECTION = "nixlops.bench"
INTRODUCTION = """\
# Reference

`make docs` writes this page from the argument specs. `ansible-doc nixlops.bench.MODULE` and
`ansible-doc -t role nixlops.bench.ROLE` show the same, with examples and return values.

## Variables

Set them in the inventory, or with `-e`. Choices take any letter case. Lists and mappings may be
JSON or YAML strings, as `-e name=value` and INI files make them.

Variables marked "Per host" may differ between hosts. A node whose launcher, steps, suite, options,
pairs, thresholds, baseline, engine, runtime, deadline or etcd endpoint differs from the first
node's fails preflight. A misspelt name is ignored, with a warning that names the nearest real one;
the verdict repeats it."""


def ansible_doc(kind: str, folder: str, pattern: str) -> dict[str, Any]:
    names = [f"{COLLECTION}.{path.stem}" for path in sorted((ROOT / folder).glob(pattern))]
    command = [Path(sys.executable).with_name("ansible-doc"), "--json", f"--type={kind}", *names]
    env = os.environ | {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "playbooks/collections")}
    found = json.loads(subprocess.check_output(command, env=env, stdin=subprocess.DEVNULL))
    return {name.removeprefix(f"{COLLECTION}."): found[name] for name in names}


def prose(description: str | list[str]) -> str:
    text = description if isinstance(description, str) else " ".join(description)
    return re.sub(r"\b(?:RV|[CEMOV])\(([^()]*)\)", r"`\1`", text)


def default(option: Mapping[str, Any]) -> str:
    if option.get("default") is None:
        return "required" if option.get("required") else ""
    value = option["default"]
    shown = value if isinstance(value, str) else yaml.safe_dump(value, default_flow_style=True)
    return f"`{shown.splitlines()[0]}`" if shown else ""


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    cells = [[cell.replace("|", r"\|") for cell in row] for row in (header, *rows)]
    first, *lines = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([first, "|---" * len(cells[0]) + "|", *lines])


def option_table(kind: str, options: Mapping[str, Any]) -> str:
    def meaning(option: Mapping[str, Any]) -> str:
        choices = ", ".join(f"`{choice}`" for choice in option.get("choices", ()))
        return prose(option["description"]) + (f" One of {choices}." if choices else "")

    rows = ((f"`{name}`", default(option), meaning(option)) for name, option in options.items())
    return table((kind, "Default", "Meaning"), rows)


def sections() -> Iterator[str]:
    roles = ansible_doc("role", "roles", "*")
    specs = {name: role["entry_points"]["main"] for name, role in roles.items()}
    yield INTRODUCTION
    for part in (ROOT / "roles/nixlops/defaults/main.yml").read_text().split("\n## ")[1:]:
        heading, _, defaults = part.partition("\n")
        options = {name: specs["nixlops"]["options"][name] for name in yaml.safe_load(defaults)}
        yield from (f"### {heading}", option_table("Variable", options))
    rows = (
        (f"`{name}`", f"{spec['short_description']}. {prose(spec['description'])}")
        for name, spec in specs.items()
    )
    yield from ("## Roles", table(("Role", "Purpose"), rows), "## Modules")
    for name, module in ansible_doc("module", "plugins/modules", "*.py").items():
        doc = module["doc"]
        yield from (f"### {name}", f"{doc['short_description']}. {prose(doc['description'])}")
        yield option_table("Option", doc["options"])


def page() -> str:
    return "\n\n".join(sections()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
