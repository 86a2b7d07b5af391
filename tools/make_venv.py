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
    subprocess.run(["apt-get", "-qq", "download", "python3-pip-whl"], cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "-x", next(folder.glob("*.deb")), folder], check=True)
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
        try:
            wheel = next(Path("/usr/share/python-wheels").glob("pip-*.whl"), None)
            wheel = wheel or pip_from_package(Path(folder))
        except (OSError, subprocess.CalledProcessError):
            sys.exit("This Python has no ensurepip. Install python3-venv, and run make again.")
        subprocess.run([PYTHON, wheel / "pip", "install", "-q", "--no-index", wheel], check=True)


if __name__ == "__main__":
    main()
