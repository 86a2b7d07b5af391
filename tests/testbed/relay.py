"""ssh's ProxyCommand, since the controller itself is not on the hosts' bridge."""

import contextlib
import os
import socket
import sys
import threading


def copy(read, write):
    with contextlib.suppress(OSError):
        while data := read(1 << 16):
            write(data)
    os._exit(0)


def main(address):
    try:
        connection = socket.create_connection((address, 22), 8)
    except OSError as error:
        sys.exit(f"{address}: {error}")
    connection.settimeout(None)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    output = os.fdopen(1, "wb")
    threading.Thread(target=copy, args=(lambda n: os.read(0, n), connection.sendall)).start()
    copy(connection.recv, lambda data: (output.write(data), output.flush()))


if __name__ == "__main__":
    main(sys.argv[1])
