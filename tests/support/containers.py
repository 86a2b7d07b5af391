"""What the scenarios with Docker engines share. They run inside the testbed's network."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from . import standin_nixlbench

TESTBED = Path(os.environ["NIXLOPS_TESTBED"])  # set on the way in, so that nothing runs outside
INVENTORY = TESTBED / "hosts.yml"
SCENARIO_RUN = TESTBED / "results/latest"
# The buffer fits the limit, and the engine around it does not.
TOO_LITTLE_MEMORY = 160 << 20
BIG_BUFFER = {"suite": [{"start_block_size": "142MiB", "max_block_size": "142MiB"}]}


def login():
    """The variables for the registry that wants a password."""
    return json.loads((TESTBED / "login.json").read_text())


def read(path):
    return json.loads(path.read_text())


def run(*command, stdin=None):
    finished = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def docker(*arguments, host="main", stdin=None):
    return run("docker", f"--host=unix://{TESTBED}/sockets/{host}.sock", *arguments, stdin=stdin)


def assert_secret(bench, password):
    """Not in the clear, and not as JSON or a shell would quote it."""
    assert password.split()[0] not in bench.output + bench.stored_text()


def standin_release(folder, version="1.4.0", before=""):
    """A source tree laid out as NIXL's. Its nixlbench first runs the shell code in `before`."""
    shutil.copytree(Path(__file__).with_name("standin_release"), folder)
    (folder / "meson.build").write_text(f"project('nixl', 'CPP', version: '{version}')\n")
    (folder / "standin").mkdir()
    script = standin_nixlbench.install(folder / "standin", "python3", "/usr/local/nixlbench/bin")
    script.write_text(script.read_text().replace("exec", f"{before}\nexec", 1))
    return folder
