"""Create .venv with pip in it, without root, also where the distribution leaves ensurepip out."""

import importlib.util
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

VENV = Path(".venv")
PYTHON = str(VENV / "bin/python")


def has_pip() -> bool:
    command = [PYTHON, "-m", "pip", "--version"]
    return Path(PYTHON).exists() and subprocess.run(command, capture_output=True).returncode == 0


def pip_from_package(folder: Path) -> Path:
    """Debian and Ubuntu keep pip's wheel in a package, which any user may download and unpack."""
    # Nothing is installed yet, and the collection's node code needs only the standard library.
    sys.path.insert(0, "playbooks/collections")
    from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
    from ansible_collections.nixlops.bench.plugins.module_utils.etcd.binary import unpack_debs

    try:
        unpack_debs(["python3-pip-whl"], folder / "package")
    except NixlopsError as error:
        sys.exit(
            f"This Python has no ensurepip, and pip cannot be downloaded ({error}). "
            "Install python3-venv, and run make again."
        )
    return next(folder.rglob("pip-*.whl"))


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("nixlops needs Python 3.11 or later; name one with: make PYTHON=python3.11")
    if has_pip():
        return
    bundled = importlib.util.find_spec("ensurepip") is not None
    venv.create(VENV, symlinks=True, with_pip=bundled)
    if bundled:
        return
    with tempfile.TemporaryDirectory() as folder:
        wheel = next(Path("/usr/share/python-wheels").glob("pip-*.whl"), None)
        wheel = wheel or pip_from_package(Path(folder))
        subprocess.run([PYTHON, wheel / "pip", "install", "-q", "--no-index", wheel], check=True)


if __name__ == "__main__":
    main()
