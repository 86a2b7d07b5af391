"""A stand-in for nixlbench v1.4.0 that moves no data, for faults that the real one has by chance.

It meets its peer as the real one does, and misbehaves as STANDIN says:
hangup, slow_setup (both only on ASIO), corrupt, crash, short_table or hang.
It waits as long as the file that STANDIN_HOLD names is there.
With STANDIN_SECONDS, a row takes so long for each block of its batch, and the target stays for it.
"""

import itertools
import json
import os
import shutil
import socket
import sys
import time
from pathlib import Path


def install(folder, python=sys.executable, seen_as=None):
    """Write an executable `nixlbench` into the folder, which needs nothing but Python."""
    from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.flags import (
        AFTER_1_4,
        FLAGS,
    )

    flags = {name: flag.default for name, flag in FLAGS.items() if flag.since < AFTER_1_4}
    (folder / "flags.json").write_text(json.dumps(flags))
    shutil.copy(__file__, folder / "standin.py")
    path, place = folder / "nixlbench", seen_as or folder
    path.write_text(f'#!/bin/sh\nexec "{python}" -u "{place}/standin.py" "{place}" "$@"\n')
    path.chmod(0o755)
    return path


def abort(what):
    print("terminate called after throwing an instance of 'std::runtime_error'", file=sys.stderr)
    print(f"  what():  {what}", file=sys.stderr)
    os.abort()


def meet_by_asio(options):
    """Returns its rank, and the connection."""
    address = (options["asio_address"], int(options["asio_port"]))
    try:
        server = socket.create_server(address)
    except OSError:
        connection = socket.create_connection(address)
        connection.sendall(b"!")
        return 1, connection
    with server:
        only_connection = server.accept()[0]
    if only_connection.recv(1) != b"!":
        abort("ASIO Read head failed: End of file")
    return 0, only_connection


def meet_in_group(folder, options):
    try:
        (folder / options["benchmark_group"]).mkdir()
        rank = 0
    except FileExistsError:
        rank = 1
    print(f"ETCD Runtime: Registered as rank {rank} item {rank + 1} of 2")
    return rank, None


def doublings(options, axis):
    start, maximum = (int(options[f"{end}_{axis}_size"]) for end in ("start", "max"))
    return [start << shift for shift in range((maximum // start).bit_length())]


def print_table(options, drop_last, seconds):
    print("NIXLBench Configuration")
    for name, value in options.items():
        print(f"{f'Label (--{name}=X)':60}: {value}")
    print("Block Size (B)      Batch Size     B/W (GB/Sec)   Avg Lat. (us)")
    points = list(itertools.product(doublings(options, "block"), doublings(options, "batch")))
    for block, batch in points[: len(points) - drop_last]:
        time.sleep(seconds * batch)
        gb_s = block * int(options["num_iter"]) / (0.9 * seconds) / 1e9 if seconds else 1
        print(f"{block:<20}{batch:<15}{gb_s:<15.6f}1.0")


def main(folder, arguments):
    flags = json.loads((folder / "flags.json").read_text())
    if "--help" in arguments:
        print("  Flags from utils.cpp:", *(f"    -{name} (a flag)" for name in flags), sep="\n")
        sys.exit(1)
    options = flags | dict(argument[2:].split("=", 1) for argument in arguments)
    while (hold := os.environ.get("STANDIN_HOLD")) and Path(hold).exists():
        time.sleep(0.05)
    fault = os.environ.get("STANDIN")
    asio = options["runtime_type"] == "ASIO"
    rank, connection, seconds = 0, None, float(os.environ.get("STANDIN_SECONDS", "0"))
    if options["backend"] == "UCX":
        rank, connection = meet_by_asio(options) if asio else meet_in_group(folder, options)
    print(f"Init nixl worker, dev all rank {rank}, type {('initiator', 'target')[rank]}")
    print("echo:", os.environ.get("STANDIN_TOKEN"), os.environ.get("NIXL_STANDIN_TEXT"))
    given = Path(options["config_file"]).read_text() if options["config_file"] else ""
    keys = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    if report := os.environ.get("NIXL_STANDIN_REPORT"):
        Path(report).write_text(json.dumps([arguments, keys, given]))
    if fault == "slow_setup" and asio:
        abort(("ASIO Receive timeout", "ASIO Read head failed: End of file")[rank])
    if rank == 0:
        print_table(options, fault == "short_table", seconds)
        if seconds and connection:
            connection.sendall(b"!")
        sys.exit(139 if fault == "crash" else 0)
    if seconds and connection and not connection.recv(1):
        abort("ASIO Read head failed: End of file")
    if fault == "hang":
        time.sleep(600)
    if fault == "corrupt":
        print("Consistency check failed for iov 0:0", file=sys.stderr)
    if fault in ("hangup", "corrupt", "crash") and asio:
        abort("ASIO Read head failed: End of file")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
