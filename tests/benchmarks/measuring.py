"""Time a command in a process of its own."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(*command):
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        usage = os.wait4(process.pid, 0)[2]
    return Cost(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6)


def of_python(program, *arguments):
    return cost_of(sys.executable, "-I", "-S", "-c", program, *arguments)


def of_analysis(source, output_dir):
    nixlops = Path(sys.executable).with_name("nixlops")
    return cost_of(nixlops, "analyze", source, "--output-dir", output_dir)
