"""Open a ticket, and run its commands as they are printed."""

import re
import subprocess
import tarfile
import time

_FIGURE = re.compile(r"bytes: (\S+) GB/s|^\d+ +\d+ +([\d.]+) ", re.MULTILINE)


def unpacked(path):
    """Each file's text, by its name under the archive's folder."""
    with tarfile.open(path) as archive:
        return {m.name.partition("/")[2]: archive.extractfile(m).read().decode() for m in archive}


def commands(text):
    """The node and the command of each end, in their order."""
    return re.findall(r"^(?:First|Then), on ([^\s,:]+).*\n\n    (.+)$", text, re.MULTILINE)


def reproduce(text, start, is_first_ready=lambda: True):
    """`start(node, command)` gives the arguments of a process. Returns GB/s, and all output."""
    ends = []
    try:
        for node, command in commands(text):
            while ends and ends[0].poll() is None and not is_first_ready():
                time.sleep(0.1)
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
            ends.append(subprocess.Popen(start(node, command), **pipes, stderr=subprocess.STDOUT))
        said = [end.communicate(timeout=180)[0].decode() for end in ends]
    finally:
        for end in ends:
            end.terminate()
    assert ends[0].returncode == 0, said
    [figure] = _FIGURE.findall(said[0])
    return float("".join(figure)), "".join(said)
