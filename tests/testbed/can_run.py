"""Exit 77, loudly, if this machine lacks a privilege or kernel feature that a scenario needs."""

import os
import subprocess
import sys

NAMESPACES = ["unshare", "--net", "--pid", "--mount", "--uts", "--ipc", "--fork", "true"]

if sys.argv[1] == "ssh" and (os.geteuid() or subprocess.run(NAMESPACES).returncode):
    print("\n*** SKIPPED: scenario ssh needs root, to make namespaces for its hosts ***\n")
    sys.exit(77)
