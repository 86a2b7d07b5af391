"""Run `ansible-test sanity` where only pip's index is in reach. Arguments replace the tests."""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata, resources
from pathlib import Path
from types import SimpleNamespace

from ansible_test._internal.python_requirements import get_venv_packages

ROOT = Path(__file__).resolve().parents[1]
CORE = metadata.version("ansible-core")
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# ansible-test keeps a virtual environment for each test under its home.
HOME = Path(sys.prefix) / f"sanity-{CORE}"
TESTS = [
    *("action-plugin-docs", "compile", "empty-init", "import", "line-endings"),
    *("no-illegal-filenames", "runtime-metadata", "use-argspec-type-path", "validate-modules"),
]
AUTHOR = "author: The nixlops project"
# It takes the place of get-pip.py, which ansible-test would fetch from a host of its own.
BOOTSTRAP = """\
import sysconfig, zipfile
zipfile.ZipFile({wheel!r}).extractall(sysconfig.get_path("purelib"))
"""


def provide_packages(tests: list[str]) -> None:
    """ansible-test hides the environment from pip, so the packages are downloaded for it."""
    wheels = HOME / "wheels"
    version = get_venv_packages(SimpleNamespace(version=PYTHON))["pip"]
    lists = resources.files("ansible_test") / "_data/requirements"
    wanted = {f"pip=={version}"}
    for file in lists.iterdir():
        if file.name.endswith(".txt") and file.name.split(".")[1] in tests:
            wanted.update(line for line in file.read_text().splitlines() if line[:1].isalpha())
    record = HOME / "downloaded.txt"
    if record.exists() and wanted <= set(record.read_text().splitlines()):
        return
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", f"--dest={wheels}"]
    subprocess.run([*download, *wanted], check=True)
    wheel = str(next(wheels.glob(f"pip-{version}-*.whl")))
    bootstrap = f".ansible/test/cache/get_pip_{version.replace('.', '_')}.py"
    settings = f"[global]\nno-index = true\nfind-links = {wheels.as_uri()}\n"
    for path, text in {
        HOME / bootstrap: BOOTSTRAP.format(wheel=wheel),
        HOME / ".config/pip/pip.conf": settings,
        record: "\n".join(wanted),
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def copy_collection(copy: Path) -> None:
    """ansible-test wants a real folder of the collection's name, and no link that loops."""
    skipped = shutil.ignore_patterns("__pycache__", "collections")
    for folder in ("meta", "playbooks", "plugins", "roles"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=skipped)
    shutil.copy(ROOT / "galaxy.yml", copy)
    (copy / "tests/sanity").mkdir(parents=True)
    shutil.copy(ROOT / "tests/config.yml", copy / "tests")
    ignored = ""
    for plugin in (*copy.glob("plugins/modules/*.py"), *copy.glob("plugins/connection/*.py")):
        # Authors must have a GitHub handle. To waive that would waive the whole schema.
        plugin.write_text(plugin.read_text().replace(AUTHOR, f"{AUTHOR} (!UNKNOWN)"))
        # The licence is Apache-2.0.
        ignored += f"{plugin.relative_to(copy)} validate-modules:missing-gplv3-license\n"
    release = ".".join(CORE.split(".")[:2])
    (copy / f"tests/sanity/ignore-{release}.txt").write_text(ignored)


def main() -> int:
    tests = sys.argv[1:] or TESTS
    provide_packages(tests)
    command = [Path(sys.executable).with_name("ansible-test"), "sanity", "--local"]
    command += [f"--python={PYTHON}", *(f"--test={test}" for test in tests)]
    # `import` reaches these through the plugins. File by file it is slow, and lacks the SDKs.
    command += ["--exclude=plugins/module_utils/", "--exclude=plugins/plugin_utils/"]
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "ansible_collections/nixlops/bench")
        copy_collection(copy)
        env = os.environ | {"HOME": str(HOME)}
        return subprocess.run(command, cwd=copy, env=env, stdin=subprocess.DEVNULL).returncode


if __name__ == "__main__":
    sys.exit(main())
