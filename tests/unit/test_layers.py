"""The structure that docs/development.md promises."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.registry import LAUNCHERS
from support.runs import ROOT


def test_an_import_from_a_higher_layer_is_refused(tmp_path):
    shutil.copytree(ROOT / "plugins", tmp_path / "plugins")
    with (tmp_path / "plugins/plugin_utils/store/sharing.py").open("a") as file:
        print("from ..phases import verdict", file=file)
    command = [Path(sys.executable).with_name("lint-imports"), "--config", ROOT / ".importlinter"]
    linted = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert linted.returncode == 1
    assert "store.sharing -> plugins.plugin_utils.phases.verdict" in " ".join(linted.stdout.split())


def compares_a_launcher(node):
    if not isinstance(node, ast.Compare | ast.Match):
        return False
    names = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
    return not names.isdisjoint(LAUNCHERS) and "launcher" in ast.unparse(node)


def test_only_the_launchers_tell_each_other_apart():
    code = [*ROOT.glob("plugins/**/*.py"), *ROOT.glob("src/**/*.py")]
    found = [
        path
        for path in code
        if "launchers" not in path.parts
        and any(map(compares_a_launcher, ast.walk(ast.parse(path.read_text()))))
    ]
    tasks = [*ROOT.glob("playbooks/*.yml"), *ROOT.glob("roles/*/tasks/*.yml")]
    found += [path for path in tasks if re.search(r"[._]launcher\b", path.read_text())]
    assert found == []
