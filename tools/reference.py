"""Write docs/reference.md, and the roles' defaults and READMEs, from the argument specs."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import role_files
from markdown_parts import option_table, page, purpose, table, variable_table
from role_files import COLLECTION

ROOT = Path(__file__).resolve().parents[1]
INTRODUCTION = """\
# Reference

`make docs` writes this page from the argument specs. `ansible-doc nixlops.bench.MODULE` and
`ansible-doc -t role nixlops.bench.ROLE` show the same, with examples and return values.

## Variables

Set them in the inventory, or with `-e`. Choices take any letter case. Lists and mappings may be
JSON or YAML strings, as `-e name=value` and INI files make them.

Variables marked "Per host" may differ between hosts. A node whose launcher, steps, suite, options,
pairs, thresholds, baseline, engine, runtime, deadline or etcd endpoint differs from the first
node's fails preflight. A near miss of a variable's name is refused. Any other unknown name that
begins with `nixlops_` gets a warning, which the verdict repeats."""
# In the page's order. A section starts at this variable, and follows its spec up to the next one.
HEADINGS = {
    "nixlops_launcher": "Every run",
    "nixlops_expected_gb_s": "Verdict",
    "nixlops_checks": "Preflight",
    "nixlops_toolkit_manage": "Toolkit",
    "nixlops_steps": "Images",
    "nixlops_start_timeout": "Containers",
    "nixlops_kubeconfig": "Kubernetes",
    "nixlops_slurm_login": "Slurm",
    "nixlops_kv_model": "KV cache",
    "nixlops_elastic_plans": "Elastic tests",
    "nixlops_kind_name": "kind",
    "nixlops_gpu_stack": "Device plugin and GPU Operator",
    "nixlops_fake_gpu_state": "Fake GPUs",
}


def modules() -> dict[str, Any]:
    """As ansible-doc shows them, with their fragments."""
    names = [f"{COLLECTION}.{path.stem}" for path in sorted(ROOT.glob("plugins/modules/*.py"))]
    command = [Path(sys.executable).with_name("ansible-doc"), "--json", *names]
    env = os.environ | {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "playbooks/collections")}
    found = json.loads(subprocess.check_output(command, env=env, stdin=subprocess.DEVNULL))
    return {name.removeprefix(f"{COLLECTION}."): found[name]["doc"] for name in names}


def variables_by_heading(specs: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    grouped: dict[str, dict[str, Any]] = {heading: {} for heading in HEADINGS.values()}
    for role, spec in specs.items():
        heading = None
        for name, option in spec.get("options", {}).items():
            heading = HEADINGS.get(name, heading)
            if heading is None:
                sys.exit(f"{name}, the first variable of {role}, needs an entry in HEADINGS")
            grouped[heading][name] = option
    return grouped


def sections() -> Iterator[str]:
    specs = role_files.specs(ROOT)
    yield INTRODUCTION
    for heading, options in variables_by_heading(specs).items():
        yield from (f"### {heading}", variable_table(options))
    rows = ((f"`{name}`", purpose(spec)) for name, spec in specs.items())
    yield from ("## Roles", table(("Role", "Purpose"), rows), "## Modules")
    for name, doc in modules().items():
        yield from (f"### {name}", purpose(doc), option_table(doc["options"]))


def generated() -> dict[Path, str]:
    return {ROOT / "docs/reference.md": page(sections()), **dict(role_files.generated(ROOT))}


if __name__ == "__main__":
    for path, text in generated().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
