"""Pass a request to the relay. This starts for each of them, so it imports little."""

import os
import socket
import sys

SOCKET = "relay.sock"


def main() -> None:
    """The request is a line of standard input, and the answer is printed."""
    os.chdir(os.path.dirname(sys.argv[0]))  # noqa: PTH120
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(SOCKET)
            connection.sendall(sys.stdin.buffer.readline())
            # The leading line break ends whatever a login script has printed.
            sys.stdout.buffer.write(b"\n" + connection.makefile("rb").readline())
        except OSError as error:
            sys.exit(f"the relay has ended: {error.strerror}")
