"""Whether a builder can run another architecture's programs. No base image is needed to ask."""

from __future__ import annotations

import struct
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .. import commands
from ..contract.names import GO_ARCHITECTURES
from ..errors import NixlopsError

# ELF's number of the machine, and its code for exit(0).
_EXIT = {
    "x86_64": (62, bytes.fromhex("b83c000000 31ff 0f05")),
    "aarch64": (183, struct.pack("<3I", 0xD2800BA8, 0xD2800000, 0xD4000001)),
}
_BASE_ADDRESS = 0x400000
_HEADERS_SIZE = 64 + 56


def _program(architecture: str) -> bytes:
    machine, code = _EXIT[architecture]
    size, entry = _HEADERS_SIZE + len(code), _BASE_ADDRESS + _HEADERS_SIZE
    identity = b"\x7fELF\x02\x01\x01".ljust(16, b"\0")
    header = struct.pack("<2HI3QI6H", 2, machine, 1, entry, 64, 0, 0, 64, 56, 1, 0, 0, 0)
    segment = struct.pack("<2I6Q", 1, 5, 0, _BASE_ADDRESS, _BASE_ADDRESS, size, size, 0x10000)
    return identity + header + segment + code


def check(architecture: str, env: Mapping[str, str]) -> None:
    platform = GO_ARCHITECTURES[architecture]
    with tempfile.TemporaryDirectory(prefix="nixlops-") as folder:
        Path(folder, "exit").write_bytes(_program(architecture))
        Path(folder, "exit").chmod(0o755)
        Path(folder, "Dockerfile").write_text('FROM scratch\nCOPY exit /\nRUN ["/exit"]\n')
        build = ["docker", "build", "--no-cache", "--quiet", "--output=type=cacheonly"]
        finished = commands.run([*build, f"--platform=linux/{platform}", folder], 120, env)
    if finished.code != 0:
        raise NixlopsError(
            f"cannot emulate {architecture} ({finished.summary}); add such a host to the group "
            "nixl_build_hosts, or install qemu-user-static"
        )
