"""The command at a terminal of 80 columns."""

import os
import re
import sys
from pathlib import Path

import pexpect

COMMAND = str(Path(sys.executable).with_name("nixlops"))
_STEERING = re.compile(r"(\x1b\[[\d;?]*[a-zA-Z]|\r|\n)")


class Terminal(pexpect.spawn):
    def __init__(self, *arguments):
        self._written = []
        super().__init__(
            "env",
            ["--default-signal=HUP,INT", COMMAND, *arguments],
            env={**os.environ, "TERM": "xterm", "COLUMNS": "80"},
            encoding="utf-8",
            dimensions=(24, 80),
            timeout=180,
        )

    def read_nonblocking(self, *arguments, **named):
        self._written.append(super().read_nonblocking(*arguments, **named))
        return self._written[-1]

    @property
    def written(self):
        return "".join(self._written)

    def end(self):
        """The exit status."""
        self.expect(pexpect.EOF)
        self.close()
        return self.exitstatus

    @property
    def screen(self):
        """The lines that are left, after the cursor has moved up and erased some."""
        lines, row = [""], 0
        for piece in _STEERING.split(self.written):
            if piece == "\n":
                row += 1
                lines += [""] * (row == len(lines))
            elif piece == "\x1b[1A":
                row -= 1
            elif piece == "\x1b[2K":
                lines[row] = ""
            elif not _STEERING.match(piece):
                lines[row] += piece
        return "\n".join(lines).rstrip().splitlines()
