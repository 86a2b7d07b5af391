"""A stand-in for srun with Pyxis: it logs its arguments, and runs the step on the host."""

import json
import os
import subprocess
import sys

real_srun, log, *arguments = sys.argv[1:]
if arguments == ["--help"]:
    subprocess.run([real_srun, "--help"], check=True)
    print("      --container-image=[USER@][REGISTRY#]IMAGE[:TAG]|PATH\n    [pyxis]")
else:
    with open(log, "a") as file:  # noqa: PTH123
        file.write(json.dumps(arguments) + "\n")
    plain = [word for word in arguments if not word.startswith(("--container", "--no-container"))]
    os.execv(real_srun, [real_srun, *plain])
