"""What the fake GPU image is built from."""

import io
import tarfile
from pathlib import Path

# constraints.txt has the same versions, for the tests.
PACKAGES = ("grpcio==1.86.1", "prometheus-client==0.27.0", "protobuf==7.37.1")


def pack() -> bytes:
    """The same bytes for the same code, wherever it lies."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for path in sorted(Path(__file__).with_name("fake_gpu").glob("*.py")):
            code, member = path.read_bytes(), tarfile.TarInfo(f"fake_gpu/{path.name}")
            member.size = len(code)
            archive.addfile(member, io.BytesIO(code))
    return content.getvalue()
