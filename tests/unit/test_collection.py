"""What is declared in two places must agree."""

import ast
import importlib
import runpy
import sys
import tomllib

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import VARIABLES
from support.runs import ROOT

PLUGINS = "ansible_collections.nixlops.bench.plugins"
ROLES = sorted(path.name for path in (ROOT / "roles").iterdir())


def options_of(role):
    spec = yaml.safe_load((ROOT / "roles" / role / "meta/argument_specs.yml").read_text())
    [entry_point] = spec["argument_specs"].values()
    return entry_point.get("options", {})


def test_each_variable_is_in_one_spec_and_has_its_default():
    specified = [item for role in ROLES for item in options_of(role).items()]
    assert [(name, option.get("default")) for name, option in specified] == [*VARIABLES.items()]


@pytest.mark.parametrize("role", [role for role in ROLES if options_of(role)])
def test_ansible_accepts_a_roles_defaults(role):
    defaults = {name: VARIABLES[name] for name in options_of(role)}
    assert ArgumentSpecValidator(options_of(role)).validate(defaults).error_messages == []


@pytest.mark.parametrize("role", [role for role in ROLES if role != "nixlops"])
def test_a_spec_that_ansible_enforces_takes_every_documented_form(role):
    """A type that is missing here, such as dict, refuses some: `{a: b}` as a string."""
    forms = {
        "bool": [True, "true", "False", "YES", "n", "on", "Off", 0, "1"],
        "int": [3, "3", " 3 "],
        "list": [["docker"], "auto", "Docker, CRI-O", "docker crio", "[docker]", '["docker"]'],
        "path": ["", "~/kind.yml.j2"],
        "str": ["", "Absent", 1.2, 20],
        "raw": ["", "5m", "{a: b}", {"a": "b"}, [[0, 1], [2]], None],
    }
    for name, option in options_of(role).items():
        validator = ArgumentSpecValidator({name: option})
        for form in forms[option["type"]]:
            assert validator.validate({name: form}).error_messages == []


def test_the_reference_and_the_roles_defaults_and_readmes_follow_the_specs(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    files = runpy.run_path(str(ROOT / "tools/reference.py"))["generated"]()
    stale = [path for path, text in files.items() if not path.exists() or path.read_text() != text]
    assert stale == [], "run `make docs`"
    page = files[ROOT / "docs/reference.md"]
    assert [name for name in VARIABLES if f"| `{name}` |" not in page] == []


def test_an_execution_environment_gets_the_sdks_that_the_wheel_needs():
    of_wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    of_collection = ("docker", "hugging", "kubernetes", "prometheus")
    sdks = [entry for entry in of_wheel if entry.startswith(of_collection)]
    assert (ROOT / "meta/ee-requirements.txt").read_text().split() == sdks


@pytest.mark.parametrize("name", [path.stem for path in ROOT.glob("plugins/action/*.py")])
def test_a_step_module_documents_the_steps_of_its_action(name):
    module = importlib.import_module(f"{PLUGINS}.modules.{name}")
    action = importlib.import_module(f"{PLUGINS}.action.{name}").ActionModule
    assert yaml.safe_load(module.DOCUMENTATION)["options"]["step"]["choices"] == list(action.steps)


def test_node_code_imports_only_the_standard_library_and_the_docker_sdk():
    imported = set()
    for path in (ROOT / "plugins/module_utils").rglob("*.py"):
        place = str(path.relative_to(ROOT / "plugins/module_utils"))
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported.update((place, alias.name.split(".")[0]) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                imported.add((place, node.module.split(".")[0]))
    foreign = {(path, name) for path, name in imported if name not in sys.stdlib_module_names}
    assert foreign == {("containers/engine.py", "docker")}
