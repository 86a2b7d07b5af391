"""The main job from each kind of install, with the checkout out of Ansible's sight."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import standin_nixlbench
from support.runs import ROOT, Bench, local_nodes, read_results, users_environment

BIN = Path(sys.executable).parent
PIP = [sys.executable, "-m", "pip", "--quiet"]


def run(*command, cwd=None, **env):
    own = users_environment()
    finished = subprocess.run(
        command, cwd=cwd, env=own | env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The files as they are now, in a repository of their own."""
    folder = tmp_path_factory.mktemp("install") / "any name"

    def ignored(parent, names):
        made_by_users = {"results", "dist"} if Path(parent) == ROOT else set()
        return shutil.ignore_patterns(".*", "__pycache__")(parent, names) | made_by_users

    shutil.copytree(ROOT, folder, symlinks=True, ignore=ignored)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *arguments, cwd=folder)
    run(BIN / "ansible-galaxy", "collection", "build", "--output-path", "dist", cwd=folder)
    return folder


def assert_runs(bench, site, *command, **env):
    """`-vv` shows which files the tasks came from."""
    settings = json.dumps(bench.variables, default=str)
    output = run(*command, "-e", settings, cwd=bench.folder, **env)
    collection = site / "ansible_collections/nixlops/bench"
    assert f"task path: {collection}/roles/nixlops_benchmark" in output
    assert str(ROOT / "playbooks") not in output
    assert not (collection / "playbooks/collections").exists()
    assert (collection / "monitoring/alerts.yml").exists()
    assert [test["status"] for test in read_results(bench.latest)["tests"]] == ["pass"] * 2


SITE_PLAYBOOK = """
- hosts: compute
  gather_facts: false
  vars: {nixlops_expected_gb_s: "{{ vault_rate }}"}
  tasks:
    - block:
        - import_role: {name: nixlops.bench.nixlops_full}
      rescue:
        - copy: {content: "{{ nixlops_outcome | to_json }}", dest: "{{ inventory_hostname }}.json"}
          when: inventory_hostname in nixlops_outcome.bad_nodes
"""
VAULTED = ["-i", "hall1.ini", "-i", "hall2.yml", "--vault-password-file", "password"]


def set_up_site(folder, work_dir):
    """The group `compute` is in two inventory files. Node c sends at half the vaulted rate."""
    (folder / "group_vars/compute").mkdir(parents=True)
    shared = local_nodes()["nixl_nodes"]["vars"] | {
        "nixlops_gpus": "none",
        "nixlops_work_dir": str(work_dir),
        "nixlops_nixlbench_path": str(standin_nixlbench.install(folder)),
        "nixlops_suite": [{"start_block_size": "1MiB", "max_block_size": "1MiB", "num_iter": 16}],
        "nixlops_env": {"STANDIN_SECONDS": "{{ pace | default(0.01) }}", "KEY": "{{ vault_key }}"},
    }
    files = {
        "hall1.ini": "[compute]\na\nb\n",
        "hall2.yml": "compute: {hosts: {c: {pace: 0.02}}}",
        "group_vars/compute/main.yml": yaml.safe_dump(shared),
        "group_vars/compute/vault.yml": "{vault_rate: 1.9, vault_key: out-of-the-vault}",
        "password": "open sesame",
        "site.yml": SITE_PLAYBOOK,
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    run(BIN / "ansible-vault", "encrypt", *VAULTED[-2:], "group_vars/compute/vault.yml", cwd=folder)


def assert_serves_a_site(folder, work_dir, site, **env):
    set_up_site(folder, work_dir)
    output = run(BIN / "ansible-playbook", "-vv", *VAULTED, "site.yml", cwd=folder, **env)
    assert f"task path: {site}/ansible_collections/nixlops/bench/roles/nixlops_full" in output
    assert [path.name for path in folder.glob("?.json")] == ["c.json"]
    outcome = json.loads((folder / "c.json").read_text())
    assert (outcome["status"], outcome["bad_nodes"]) == ("fail", ["c"])
    assert outcome["findings"] == read_results(Path(outcome["path"]))["findings"]
    assert "expected rate (1.9 GB/s)" in outcome["findings"][0]["message"]
    assert "out-of-the-vault" not in output + Bench(folder).stored_text()


def files_of(site):
    collection = site / "ansible_collections/nixlops/bench"
    files = [*collection.rglob("*"), *site.glob("nixlops/**/*")]
    return {
        path.relative_to(site): path.read_bytes()
        for path in files
        if path.is_file() and path.name not in ("FILES.json", "MANIFEST.json")
    }


def test_with_pip_from_a_wheel_or_from_git(bench, clone, tmp_path, work_dir):
    site, from_git = tmp_path / "site", tmp_path / "from-git"
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, clone)
    [wheel] = tmp_path.glob("nixlops-*.whl")
    for target, package in {site: wheel, from_git: f"git+{clone.as_uri()}"}.items():
        run(*PIP, "install", "--no-deps", "--no-compile", "--target", target, package)
    assert files_of(from_git) == files_of(site) and (from_git / "bin/nixlops").exists()
    assert (site / "ansible_collections/nixlops/bench/galaxy.yml").exists()
    command = ["sh", "-c", 'exec "$@" 2>&1', "sh", site / "bin/nixlops", "run", "--verbose"]
    assert_runs(bench, site, *command, PYTHONPATH=str(site), ANSIBLE_VERBOSITY="2")
    assert_serves_a_site(tmp_path / "ours", work_dir, site, PYTHONPATH=str(site))


def test_with_ansible_galaxy_offline_from_an_archive_or_from_git(bench, clone, tmp_path, work_dir):
    site, from_git = tmp_path / "collections", tmp_path / "from-git"
    [archive] = clone.glob("dist/*.tar.gz")
    env = {"ANSIBLE_COLLECTIONS_SCAN_SYS_PATH": "false"}
    for target, wanted in {from_git: f"git+{clone.as_uri()}", site: archive}.items():
        env["ANSIBLE_COLLECTIONS_PATH"] = str(target)
        run(BIN / "ansible-galaxy", "collection", "install", "--offline", wanted, **env)
    assert files_of(from_git) == files_of(site)
    inventory = site / "ansible_collections/nixlops/bench/inventories/local"
    command = [BIN / "ansible-playbook", "-vv", "-i", inventory, "nixlops.bench.full"]
    assert_runs(bench, site, *command, **env)
    assert_serves_a_site(tmp_path / "ours", work_dir, site, **env)


def test_the_execution_environment_gets_the_collection_and_its_packages(clone, tmp_path):
    """The steps of the image's build that need no container."""
    build, site = tmp_path / "context/_build", tmp_path / "collections"
    run(BIN / "ansible-builder", "create", "--context", build.parent, cwd=clone)
    install = ["install", "--offline", "-r", "requirements.yml", "--collections-path", site]
    run(BIN / "ansible-galaxy", "collection", *install, "--force", cwd=build)
    found = run(sys.executable, build / "scripts/introspect.py", "introspect", site)
    needs = yaml.safe_load(found[found.index("---") :])
    packages = ["docker>=7", "huggingface-hub>=1", "kubernetes>=31", "prometheus-client>=0.20"]
    assert [line.split()[0] for line in needs["python"]] == packages
    assert needs["system"][0].startswith("openssh-clients [platform:rpm]")
